"""The machine that a platform value names, and the emulator for it."""

import re
import subprocess
from typing import NamedTuple

from compatlab import host
from compatlab.errors import BadInput, choose
from compatlab.machines import linux
from compatlab.model.availability import Unavailable
from compatlab.model.status import Reason
from compatlab.packages import conda
from compatlab.packages.context import Context

ARM_CPU = "cortex-a76"
FETCHED = {"aarch64": ("qemu-execve-aarch64",)}
"""The emulators that conda-forge has."""
PACKAGE = "qemu-user-static (on Debian 13 and later, qemu-user)"


class Guest(NamedTuple):
    arch: str
    cpu: str
    android: bool
    emulator: str
    version: str
    root: str | None
    """Its system libraries, where this machine's own are of another architecture."""

    @property
    def command(self) -> list[str]:
        # Unchecked, or qemu would warn in every log of each feature that it leaves out.
        cpu = f"{self.cpu},check=off" if self.arch == "x86_64" else self.cpu
        return [self.emulator, "-cpu", cpu, "-L", self.root or "/"]


def guest(context: Context, platform: str) -> Guest:
    return context.once(("guest", platform), lambda: _find(context, platform))


def installed(arch: str) -> str | None:
    return host.which(f"qemu-{arch}-static") or host.which(f"qemu-{arch}")


def _find(context: Context, platform: str) -> Guest:
    if host.system() != "linux":
        raise Unavailable(Reason.NO_TOOL, f"{platform} needs qemu's user mode, and so Linux")
    name, _, cpu = platform.partition(":")
    kind, _, arch = name.partition("-")
    model, comma, features = (cpu or ARM_CPU).partition(",")
    emulator = installed(arch)
    if arch in FETCHED and not (emulator and model in _models(emulator)):
        prefix = conda.prefix(context, f"qemu for {arch}", FETCHED[arch])
        emulator = str(prefix / "bin" / FETCHED[arch][0])
    if emulator is None:
        raise Unavailable(Reason.NO_TOOL, f"{name} needs qemu-{arch}; install {PACKAGE}")
    try:
        model = choose("CPU", model, _models(emulator))
    except BadInput as error:
        raise Unavailable(Reason.NO_TOOL, f"qemu-{arch}: {error}") from None
    version = re.search(r"version ([0-9.]+)", host.output_of([emulator, "--version"]) or "")
    return Guest(
        arch,
        model + comma + features,
        kind == "android",
        emulator,
        f"qemu {version[1] if version else 'unknown'}",
        None if arch == host.arch() else str(linux.runtime_root(context, arch)),
    )


def _models(emulator: str) -> list[str]:
    listed = subprocess.run([emulator, "-cpu", "help"], capture_output=True, text=True).stdout
    return re.findall(r"(?m)^(?:x86)? +(\S+)", listed.partition("\n\n")[0])
