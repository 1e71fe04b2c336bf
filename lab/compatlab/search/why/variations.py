"""The changes that `why` tries beside other packages: variables, toolchains and CPUs."""

import re
from collections.abc import Iterator

from compatlab import axes, host, toolchains
from compatlab.errors import BadInput
from compatlab.machines.local import HostSite
from compatlab.packages.services import Services
from compatlab.search.why.cause import HASH_SEED
from compatlab.search.why.experiments import ABSENT, Request, Setup

_FOR_ANY_SCRIPT = (
    {HASH_SEED: "1"},
    {HASH_SEED: "2"},
    {"env.TZ": "America/Los_Angeles"},
    {"env.TZ": "Asia/Kolkata"},
    {"env.TZ": "Europe/Berlin"},
    {"env.LC_ALL": "C", "env.PYTHONUTF8": "0"},  # under C alone, Python turns UTF-8 on
)
_FOR_PACKAGES = (
    {"env.OMP_NUM_THREADS": "1", "env.OPENBLAS_NUM_THREADS": "1"},
    {"env.OMP_NUM_THREADS": "4", "env.OPENBLAS_NUM_THREADS": "4"},
)
_ON_X86 = (
    {"env.OPENBLAS_CORETYPE": "Haswell"},
    {"env.OPENBLAS_CORETYPE": "Nehalem"},
    {"env.NPY_DISABLE_CPU_FEATURES": "AVX2 FMA3 AVX512F AVX512_SKX X86_V3 X86_V4"},
)
_OLDEST_PYTHON, _NEWEST_PYTHON = 9, 14
_COMPILERS = ("clang-14", "clang-19", "gcc-14", "system")
_CPUS = ("qemu-x86_64:kvm64", "qemu-aarch64:cortex-a72")


def variations(setup: Setup, *, contained: bool) -> list[dict[str, str]]:
    """Return changes to a setup, the cheap ones first. A `contained` one stays on its platform."""
    changes = [{axis: ABSENT} for axis in setup if axes.of(axis).kind == "script"]
    changes += _FOR_ANY_SCRIPT
    if any(map(axes.is_package, setup)):
        changes += [*_FOR_PACKAGES, *(_ON_X86 if host.arch() == "x86_64" else ())]
    changes += [{"python": value} for value in _pythons(setup["python"])]
    if "cc" in setup:
        same_family = sorted(_COMPILERS, key=lambda each: each[:3] != setup["cc"][:3])
        changes += [{"cc": value} for value in same_family if not setup["cc"].startswith(value)]
    if setup["device"] not in (ABSENT, "cpu"):
        changes.append({"device": "cpu"})
    if not contained:
        changes += [{"platform": value} for value in _platforms(setup["platform"])]
    return [each for each in changes if each != setup.values_of(each)]


def under_wine(setup: Setup) -> list[dict[str, str]]:
    """Return the changes that take a setup to Wine: with its own Python, or else its series."""
    series = re.search(r"3\.\d+", setup["python"])
    if setup["platform"] != "host" or not series:
        return []
    wine = {"platform": "wine", "cc": ABSENT}
    return [wine, wine | {"python": series[0]}]


def _pythons(value: str) -> Iterator[str]:
    """The ordinary CPython of its series, then the neighbouring series, then the ends."""
    release = axes.split("python", value)
    if not (release and release.version):
        return
    minor = release.version.release[1]
    minors = [minor] * bool(release.family) + [minor - 1, minor + 1, _OLDEST_PYTHON, _NEWEST_PYTHON]
    for each in dict.fromkeys(minors):
        if _OLDEST_PYTHON <= each <= _NEWEST_PYTHON and (each != minor or release.family):
            yield f"3.{each}"


def _platforms(value: str) -> tuple[str, ...]:
    """Another CPU of the same architecture differs less than this machine does."""
    if value == "host":
        return _CPUS
    return ("qemu-aarch64", "host") if value.startswith("qemu-aarch64:") else ("host",)


def with_python_of_its_day(request: Request) -> Request | None:
    """Return a dated request with the Python that its releases have wheels for, if that is older.

    That is the series of the autumn before the day's year, or else 3.8.
    """
    if request.day is None or "python" in request.fixed or "python" not in request.base:
        return None
    series = f"3.{max(request.day.year - 2012, 8)}"
    is_older = axes.sort_key("python", series) < axes.sort_key("python", request.base["python"])
    is_other = not request.base["python"].startswith(f"{series}.")
    fixed = {**request.fixed, "python": series}
    return request._replace(fixed=fixed) if is_older and is_other else None


def tools_between(services: Services, axis: str, low: str, high: str) -> list[str]:
    """Return one release of each series between two, or the patch releases at a boundary."""
    try:
        every = toolchains.between(HostSite(services), axis, low, high, 3)
    except BadInput:
        return []
    is_compiler = axis == "cc"
    length = 1 if is_compiler else 2
    series: dict[object, list[str]] = {}
    for value in (low, *every, high):
        if (release := axes.split(axis, value)) and release.version:
            series.setdefault(release.version.release[:length], []).append(value)
    groups = list(series.values())
    if len(groups) > 2 or is_compiler:
        return [group[-1] for group in groups[1:-1]]
    return every if len(groups) == 1 else [groups[0][-1], groups[1][0]]
