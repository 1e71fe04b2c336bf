"""Where cells run. To add a platform, write a `Machine` and list it in `MACHINES`."""

from compatlab.errors import choose
from compatlab.machines.base import Machine
from compatlab.machines.docker import Docker
from compatlab.machines.local import Host
from compatlab.machines.qemu import Qemu
from compatlab.machines.ssh import Ssh
from compatlab.machines.wine import Wine
from compatlab.model.availability import Capability
from compatlab.toolchains.site import Site

MACHINES: dict[str, Machine] = {
    "host": Host(),
    "qemu-aarch64": Qemu("aarch64", default_cpu="cortex-a76"),
    "qemu-x86_64": Qemu("x86_64"),
    "android-aarch64": Qemu("aarch64", default_cpu="cortex-a76", android=True),
    "wine": Wine(),
    "docker": Docker(),
    "ssh": Ssh(),
}
"""By the word before the colon in a value of the `platform` axis."""


def of(platform: str) -> Machine:
    """Return the machine of a clean value of the `platform` axis."""
    return MACHINES[platform.partition(":")[0]]


def clean(platform: str) -> str:
    """Return a typed value of the `platform` axis as cell ids spell it. Raises BadInput."""
    name, _, argument = platform.partition(":")
    name = choose("platform", name, MACHINES)
    return MACHINES[name].spell(name, argument)


def capabilities(here: Site) -> list[Capability]:
    """Return a line of `compatlab doctor` for each machine."""
    lines = []
    for name, machine in MACHINES.items():
        required = f":{machine.argument}" if machine.argument and not machine.optional else ""
        lines.append(machine.capability(name + required, here))
    return lines
