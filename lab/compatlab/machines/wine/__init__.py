"""Windows builds of Python, through Wine. It shares the host's kernel, files and agent."""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from msgspec.structs import replace

from compatlab import host, processes
from compatlab.cache import ENTRIES, PRIVATE
from compatlab.files import temporary_folder
from compatlab.machines.base import AgentOf
from compatlab.machines.local import Host
from compatlab.model.availability import Capability, Unavailable
from compatlab.model.outcome import Environment, Folder, Needs
from compatlab.model.status import Evidence, Reason
from compatlab.toolchains.prober import Probe
from compatlab.toolchains.site import Parcel, Site

_HERE = Path(__file__).parent
_INSTALL = "install wine (on Debian and Ubuntu: apt install --no-install-recommends wine wine64)"
_ONLY_X86 = "Wine runs Windows builds of Python only on Linux for x86-64"
_SET_UP = (
    ("wineboot", "--init"),
    ("winecfg", "-v", "win10"),
    # Or a debugger would start after each crash.
    (
        *("reg", "add", r"HKLM\Software\Microsoft\Windows NT\CurrentVersion\AeDebug"),
        *("/v", "Debugger", "/d", "", "/f"),
    ),
    ("cmd", "/c", "ver"),
)
_SET_UP_SECONDS = 600
_LARGEST_COPIED = 16 << 10


class Wine(Host):
    has_gpus = False

    def open(self, platform: str, here: Site, agent_of: AgentOf) -> Site:
        return _Windows(platform, here)

    def check(self, needs: Needs) -> None:
        if [axis for axis, _ in needs.toolchains] != ["python"]:
            others = " or ".join(axis for axis, _ in needs.toolchains if axis != "python")
            lacks = f"has no {others} for Windows" if others else "would run this on Linux"
            raise Unavailable(Reason.NO_TOOL, f"{needs.platform} runs only Python, and {lacks}")

    def capability(self, name: str, here: Site) -> Capability:
        try:
            program, _, banner = _installed(here)
        except Unavailable as failure:
            detail, _, remedy = failure.summary.partition("; ")
            return Capability(name, "absent", detail, remedy)
        return Capability(name, "present", f"{banner} at {program}; not Windows itself")


class _Windows(Site):
    evidence = Evidence.EMULATED

    def __init__(self, platform: str, here: Site) -> None:
        super().__init__()
        self.name, self.host = platform, here
        self.address, self.services, self.prober = here.address, here.services, here.prober
        program, server, banner = _installed(here)
        self._programs_of_wine = program, server
        sources = [(_HERE / name).read_bytes() for name in ("launcher.py", "starter.py")]
        build = (banner, host.stamp(program), host.stamp(server))
        entry = self.services.cache.obtain(
            "wine", (build, _SET_UP), f"Windows folders of {banner}", self._make_template
        )
        self._template = Folder(str(entry.path), entry.fingerprint)
        self._identity = build, sources
        self._version = banner.split()[0].removeprefix("wine-")
        facts = {key: value for key, value in here.info.facts.items() if key != "libc"}
        facts |= {"os": "windows", "os.release": (entry.path / "release.txt").read_text()}
        facts["emulator"] = f"wine {self._version}"
        self.info = replace(here.info, facts=facts, variables={}, nvidia=False)

    def deliver(self, parcel: Parcel, private: str | None = None) -> Folder:
        return self.host.deliver(parcel, private)

    def launcher(self, needs: Needs) -> tuple[str, ...]:
        python = os.path.realpath(sys.executable)
        script = (python, "-I", "-S", "-X", "utf8", str(_HERE / "launcher.py"))
        return (*script, *self._programs_of_wine, f"{self._template.path}/prefix")

    def base_environment(self, needs: Needs) -> Environment:
        from compatlab.machines.wine.launcher import CACHE, FOLDERS, PYTHON, VENV

        places = {place: f"<cell>/{name}" for name, place in FOLDERS.items()}
        places |= {PYTHON: "<cache>/conda", VENV: "<cache>/env"}
        places |= {rf"{CACHE}\{name}": f"<cache>/{name}" for name in (ENTRIES, PRIVATE)}
        folders = [Folder(place, placeholder=name) for place, name in places.items()]
        note = f"not Windows itself: a Windows build of Python ran under Wine {self._version}"
        environment = super().base_environment(needs)
        return environment.extended(
            identity=self._identity, folders=[self._template, *folders], notes=[note]
        )

    def _make_template(self, folder: Path) -> None:
        """Make the prefix that each attempt starts from, and record which Windows it presents."""
        from compatlab.machines.wine import launcher

        wine, prefix = launcher.Wine(*self._programs_of_wine), folder / "prefix"
        prefix.mkdir()
        with (
            self.services.announce("setting up Wine"),
            temporary_folder("wine") as home,
        ):
            variables = wine.variables(str(prefix), str(home))
            launcher.place_socket(str(prefix), str(home))
            try:
                *_, said = (_set_up([wine.program, *each], variables) for each in _SET_UP)
            finally:
                wine.stop(variables)
        release = re.search(r"Windows \D*(10\.[\d.]+)", said)
        if not release:
            raise Unavailable(Reason.NO_TOOL, "Wine does not present itself as Windows 10", said)
        (folder / "release.txt").write_text(f"Windows {release[1]} (Wine)")
        (prefix / ".update-timestamp").write_text("disable\n")
        (prefix / "wineserver").unlink()
        for path in list((prefix / "drive_c").rglob("*")):
            if path.is_symlink():  # Documents and the like, which led to HOME
                path.unlink()
                path.mkdir()
            elif path.is_file() and path.stat().st_size > _LARGEST_COPIED:
                path.chmod(0o444)


def _installed(here: Site) -> tuple[str, str, str]:
    """Return Wine's program, its server and its version. Raises `Unavailable`."""
    if (host.system(), host.arch()) != ("linux", "x86_64"):
        raise Unavailable(Reason.NO_TOOL, _ONLY_X86)
    program, server = host.which("wine") or host.which("wine64"), host.which("wineserver")
    if not (program and server):
        raise Unavailable(Reason.NO_TOOL, f"Wine is not installed; {_INSTALL}")
    answer = here.prober.ask(Probe([program, "--version"], variables={"WINEDEBUG": "-all"}))
    if not (answer.ok and answer.last_line.startswith("wine-")):
        summary = f"{program} does not start; {_INSTALL}"
        raise Unavailable(Reason.NO_TOOL, summary, answer.output)
    return program, server, answer.last_line


def _set_up(command: list[str], variables: dict[str, str]) -> str:
    """Return what a program of Wine prints. Its services would hold a pipe open, hence a file."""
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        try:
            done = processes.run(
                command,
                env=variables,
                cwd=variables["HOME"],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                timeout=_SET_UP_SECONDS,
            )
        except subprocess.TimeoutExpired:
            raise Unavailable(Reason.NO_TOOL, f"Wine's {command[1]} did not end") from None
        log.seek(0)
        if done.returncode != 0:
            raise Unavailable(Reason.NO_TOOL, f"Wine's {command[1]} failed", log.read())
        return log.read()
