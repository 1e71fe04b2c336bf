"""Finds a release of Julia: on PATH, among juliaup's, or on conda-forge."""

import os
from pathlib import Path
from typing import NamedTuple

from compatlab.errors import BadInput, LabError
from compatlab.model.availability import Unavailable
from compatlab.model.semver import SEMVER, Semantic, SemVer, semver
from compatlab.model.status import Reason
from compatlab.toolchains.language import conda_spec, newest_fitting
from compatlab.toolchains.prober import Probe
from compatlab.toolchains.site import Site

OLDEST = semver("1.6")
_OF_JULIAUP = (
    "juliaup/julia-*/bin/julia",
    "juliaup/julia-*/Julia-*.app/Contents/Resources/julia/bin/julia",  # on a Mac
)
_DESCRIBE = 'println(VERSION, " ", Base.GIT_VERSION_INFO.commit, " ", Sys.BINDIR)'


class JuliaScheme(Semantic):
    example = "1.10 or 1.10.4"

    def clean(self, text: str) -> str:
        value = super().clean(text)
        if semver(value) < OLDEST:
            raise BadInput(f"the lab runs Julia from {OLDEST} on, not {value}")
        return value


class Runtime(NamedTuple):
    value: str
    folder: Path
    """Holds the real `julia`, not juliaup's launcher, which needs the user's HOME."""
    commit: str

    @property
    def version(self) -> SemVer:
        return semver(self.value)

    @property
    def own_depot(self) -> Path:
        """Where it keeps its compiled standard library."""
        return self.folder.parent / "share" / "julia"


def find(site: Site, value: str) -> Runtime:
    """`system` is the julia on PATH, or conda-forge's newest where the machine has none."""
    if value == "system":
        return _on_path(site) or _fetch(site, "Julia", "julia")
    known = {each.version: each for each in installed(site)}
    if version := newest_fitting(value, known):
        return known[version]
    tool = _fetch(site, f"Julia {value}", conda_spec("julia", value))
    if not SEMVER.matches(value, tool.value):
        raise LabError(f"conda-forge's Julia {value} says that it is {tool.value}")
    return tool


def installed(site: Site) -> list[Runtime]:
    home = Path(os.environ.get("JULIAUP_DEPOT_PATH") or Path(site.info.home, ".julia"))
    paths = sorted(path for pattern in _OF_JULIAUP for path in home.glob(pattern))
    others = [_measure(site, str(path)) for path in paths]
    return list(dict.fromkeys(filter(None, [_on_path(site), *others])))


def _on_path(site: Site) -> Runtime | None:
    return next(filter(None, (_measure(site, each) for each in site.programs("julia"))), None)


def _fetch(site: Site, label: str, spec: str) -> Runtime:
    try:
        prefix = site.services.conda.prefix(label, [spec])
    except Unavailable as failure:
        raise Unavailable(failure.reason, f"{failure.summary}; install it with juliaup") from None
    tool = _measure(site, str(prefix / "bin" / "julia"))
    if tool is None:
        raise Unavailable(Reason.NO_TOOL, f"conda-forge's {label} does not start on this machine")
    return tool


def _measure(site: Site, program: str) -> Runtime | None:
    is_real = (Path(program).resolve().parent.parent / "share" / "julia").is_dir()
    probe = Probe([program, "--startup-file=no", "--compile=min", "-e", _DESCRIBE])
    answer = site.prober.ask(probe, [program] if is_real else [])
    words = answer.last_line.split(" ", 2)
    if not (answer.ok and len(words) == 3 and SEMVER.version(words[0])):
        return None
    return Runtime(words[0], Path(words[2]), words[1])
