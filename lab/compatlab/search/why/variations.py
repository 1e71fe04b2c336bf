"""The changes that `why` tries beside other packages: variables, toolchains and CPUs."""

import re
from collections.abc import Iterator

from compatlab import axes, host
from compatlab.search.why.cause import HASH_SEED
from compatlab.search.why.experiments import ABSENT, Setup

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
