"""The `device` and `platform` axes, and the registers of their values."""

from typing import NamedTuple

from compatlab.errors import BadInput, choose

DEVICES = {
    "interp": "processor",
    "cpu": "processor",
    "opencl": "opencl",
    "webgpu": "webgpu",
    "cuda": "cuda",
    "metal": "metal",
}
"""Each device, and its module in `compatlab.devices`."""


class PlatformKind(NamedTuple):
    module: str
    """Its module in `compatlab.machines`."""
    argument: str = ""
    """What stands after the colon, if anything does."""
    local: bool = True
    """It shares this machine's files, so a step can move to it and keep its HOME."""
    optional: bool = False
    """The argument may be left out."""


PLATFORMS = {
    "host": PlatformKind("local"),
    "qemu-aarch64": PlatformKind("qemu", "CPU", optional=True),
    "qemu-x86_64": PlatformKind("qemu", "CPU"),
    "android-aarch64": PlatformKind("qemu", "CPU", optional=True),
    "docker": PlatformKind("docker", "IMAGE", local=False),
    "ssh": PlatformKind("ssh", "HOST", local=False),
}


def platform_kind(value: str) -> PlatformKind:
    return PLATFORMS[value.partition(":")[0]]


def clean_device(value: str) -> str:
    return choose("device", value, DEVICES)


def clean_platform(value: str) -> str:
    name, _, argument = value.partition(":")
    name = choose("platform", name, PLATFORMS)
    wanted = PLATFORMS[name].argument
    if not wanted or (PLATFORMS[name].optional and not argument):
        if argument:
            raise BadInput(f"the platform {name} takes nothing after a colon, got {value!r}")
        return name
    if not argument or argument.startswith("-") or " " in argument or not argument.isprintable():
        raise BadInput(f"{value!r} is no platform; write {name}:{wanted}")
    return f"{name}:{argument}"
