"""Another CPU, through qemu's user mode. It shares the host's kernel, files and agent."""

import re

from msgspec.structs import replace

from compatlab import host, processes
from compatlab.errors import BadInput, choose
from compatlab.machines.base import AgentOf
from compatlab.machines.local import Host
from compatlab.machines.qemu import exec_wrapper
from compatlab.machines.qemu.exec_wrapper import ExecWrapper
from compatlab.model.availability import Capability, Unavailable
from compatlab.model.outcome import Environment, Folder, Needs
from compatlab.model.status import Evidence, Reason
from compatlab.toolchains.cc import cross
from compatlab.toolchains.guest import GLIBC, Guest, runtime_root
from compatlab.toolchains.site import Parcel, Site

_NOT_ANDROID = "not Android itself: the compiler targets Android, and its output runs on glibc"
_HOST_PROGRAMS = "this machine's own programs, such as its shell, ran natively"
_FETCHED = {"aarch64": "qemu-execve-aarch64"}
"""The emulators that conda-forge has."""
_INSTALL = "install qemu-user-static (on Debian 13 and later, qemu-user)"


class Qemu(Host):
    argument = "CPU"
    has_gpus = False

    def __init__(self, arch: str, *, default_cpu: str = "", android: bool = False) -> None:
        self._arch, self._default_cpu, self._android = arch, default_cpu, android
        self.optional = bool(default_cpu)

    def open(self, platform: str, here: Site, agent_of: AgentOf) -> Site:
        if host.system() != "linux":
            raise Unavailable(Reason.NO_TOOL, f"{platform} needs qemu's user mode, and so Linux")
        arch, (name, _, cpu) = self._arch, platform.partition(":")
        model, comma, features = (cpu or self._default_cpu).partition(",")
        emulator = installed(arch)
        if arch in _FETCHED and not (emulator and model in _models(emulator)):
            prefix = here.services.conda.prefix(f"qemu for {arch}", [_FETCHED[arch]])
            emulator = str(prefix / "bin" / _FETCHED[arch])
        if emulator is None:
            raise Unavailable(Reason.NO_TOOL, f"{name} needs qemu-{arch}; {_INSTALL}")
        try:
            cpu = choose("CPU", model, _models(emulator)) + comma + features
        except BadInput as error:
            raise Unavailable(Reason.NO_TOOL, f"qemu-{arch}: {error}") from None
        root = None if arch == host.arch() else str(runtime_root(here, arch))
        # Unchecked, or qemu would warn in every log about each feature that it leaves out.
        option = f"{cpu},check=off" if arch == "x86_64" else cpu
        command = (emulator, "-cpu", option, "-L", root or "/")
        return _Emulated(platform, here, Guest(arch, cpu, self._android, root, command))

    def capability(self, name: str, here: Site) -> Capability:
        if host.system() != "linux":
            return Capability(name, "absent", "qemu's user mode runs only on Linux")
        if emulator := installed(self._arch):
            return Capability(name, "present", emulator)
        if self._arch not in _FETCHED:
            return Capability(name, "absent", f"no qemu-{self._arch}", _INSTALL)
        cached = here.services.conda.cached([_FETCHED[self._arch]])
        return Capability(name, "present" if cached else "fetchable", "from conda-forge")


class _Emulated(Site):
    guest: Guest
    evidence = Evidence.EMULATED

    def __init__(self, platform: str, here: Site, guest: Guest) -> None:
        super().__init__()
        self.name, self.guest, self.host = platform, guest, here
        self.address, self.services, self.prober = here.address, here.services, here.prober
        banner = host.output_of([guest.emulator[0], "--version"]) or ""
        version = re.search(r"version ([0-9.]+)", banner)
        facts = here.info.facts | {"arch": guest.arch, "cpu": guest.cpu}
        facts |= {"libc": f"glibc-{GLIBC}"} if guest.root else {}
        facts["emulator"] = f"qemu {version[1] if version else 'unknown'}"
        self.info = replace(here.info, facts=facts)

    def deliver(self, parcel: Parcel, private: str | None = None) -> Folder:
        return self.host.deliver(parcel, private)

    def launcher(self, needs: Needs) -> tuple[str, ...]:
        return (self._wrapper(needs).emulate,)

    def base_environment(self, needs: Needs) -> Environment:
        wrapper = self._wrapper(needs)
        notes = [_NOT_ANDROID] if self.guest.android else []
        if self.guest.root and not needs.toolchain("python"):
            notes.append(_HOST_PROGRAMS)
        environment = super().base_environment(needs)
        environment = environment.extended(
            variables=wrapper.variables,
            measured={"cpu.features": wrapper.features} if wrapper.features else {},
            identity=self.stamp(self.guest.emulator[0]),
            folders=[wrapper.folder],
            notes=notes,
        )
        # The shell has the wrapper's library loaded, so what it starts is emulated.
        return replace(environment, through=(self.info.sh or "sh", "-c", 'exec "$@"', "sh"))

    def _wrapper(self, needs: Needs) -> ExecWrapper:
        """It is built with the cell's own compiler, which saves fetching another."""
        compiler = self.host.once(cross.find, self.guest, needs.toolchain("cc"))
        return self.host.once(exec_wrapper.build, self.guest, compiler, needs.private)


def installed(arch: str) -> str | None:
    """Return the path of the host's own emulator for an architecture."""
    return host.which(f"qemu-{arch}-static") or host.which(f"qemu-{arch}")


def _models(emulator: str) -> list[str]:
    listed = processes.run([emulator, "-cpu", "help"], capture_output=True, text=True).stdout
    return re.findall(r"(?m)^(?:x86)? +(\S+)", listed.partition("\n\n")[0])
