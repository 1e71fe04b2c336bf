"""The table of axes, and the spelling, order and effect of their values.

`of(name)` returns the `Axis` of a name. The other functions are what callers most often want of it.
"""

import difflib
import re
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

from compatlab.axes.axis import Axis, Catalog, Fact
from compatlab.axes.conda import BLAS, BlasAxis, by_origin
from compatlab.axes.dependencies import (
    PYTHON_PACKAGES,
    BuildAxis,
    DateAxis,
    LockAxis,
    PackageAxis,
    ResolutionAxis,
)
from compatlab.axes.environment import (
    DeviceAxis,
    OptionAxis,
    PlatformAxis,
    ToolchainAxis,
    VariableAxis,
)
from compatlab.axes.source import SOURCE, SourceAxis
from compatlab.errors import BadInput
from compatlab.model import versions
from compatlab.model.outcome import CONDA, Needs
from compatlab.model.withheld import withhold_value, without_url_secrets
from compatlab.packages import sources

__all__ = [
    "AXES",
    "BLAS",
    "DATE",
    "IMPLIED",
    "LOCK",
    "SOURCE",
    "Axis",
    "Catalog",
    "add_needs",
    "applicable",
    "applies",
    "by_origin",
    "clean_name",
    "clean_value",
    "conda_package",
    "family",
    "is_ordered",
    "is_package",
    "is_toolchain",
    "names",
    "of",
    "public_value",
    "python_package",
    "sort_key",
    "split",
    "split_range",
    "variables",
]

DATE = "date"
LOCK = "lock"

AXES: dict[str, Callable[[str], Axis]] = {
    "platform": PlatformAxis,
    "device": DeviceAxis,
    "resolution": ResolutionAxis,
    DATE: DateAxis,
    LOCK: LockAxis,
    BLAS: BlasAxis,
    SOURCE: SourceAxis,
    "build.": BuildAxis,
    "env.": VariableAxis,
    "opt.": OptionAxis,
}
"""Each axis by its name, or by its prefix and a dot. Each entry of `toolchains.TOOLCHAINS` and
each prefix in `packages.sources.SOURCES` is an axis too, without an entry here."""

IMPLIED = {"platform": "host", "device": "cpu"}
"""Where a cell runs if it lacks these axes."""

_LAST = {"newest": 2, "latest": 3}


def of(name: str) -> Axis:
    """Return the axis of a name. Any other key, such as `host`, gets an inert one."""
    prefix, dot, _ = name.partition(".")
    if make := AXES.get(prefix + dot):
        return make(name)
    if dot:
        return PackageAxis(name) if prefix in sources.prefixes() else Fact(name)
    from compatlab.toolchains import TOOLCHAINS

    return ToolchainAxis(name, TOOLCHAINS[name]) if name in TOOLCHAINS else Fact(name)


def names() -> list[str]:
    """Return the name of every axis. One that ends in a dot is a prefix, as `pkg.` is."""
    from compatlab.toolchains import TOOLCHAINS

    return [*TOOLCHAINS, *(f"{prefix}." for prefix in sources.prefixes()), *AXES]


def clean_name(name: str, also: tuple[str, ...] = ()) -> str:
    """Return a typed name as cell ids spell it. The error may suggest a word of `also`."""
    prefix, dot, rest = name.strip().partition(".")
    axis = of(prefix.lower() + dot + rest)
    if isinstance(axis, Fact):
        raise BadInput(f"unknown axis {name!r}; {_suggestion(name.strip(), also)}")
    return axis.clean_name()


def clean_value(axis: str, value: str) -> str:
    """Return a typed value, or range of values, as cell ids spell it. Raises BadInput."""
    if "\0" in value or re.search("[\ud800-\udfff]", value):
        raise BadInput(f"{axis}: the value {value!r} is not text")
    ends = split_range(axis, value.strip())
    return _clean_range(of(axis), *ends) if ends else of(axis).clean(value)


def public_value(axis: str, value: str) -> str:
    """Return a value without its password or token. A package is the same whoever fetches it."""
    return without_url_secrets(value) if is_package(axis) else withhold_value(axis, value)


def is_package(axis: str) -> bool:
    """Whether an axis, or a measured key, names one package of any source."""
    return of(axis).kind == "package"


def is_toolchain(axis: str) -> bool:
    """Whether an axis, or a measured key, names an interpreter or a compiler."""
    return of(axis).kind == "toolchain"


def python_package(axis: str) -> str | None:
    """Return `numpy` for `pkg.numpy`, and None for any axis that names no Python package."""
    prefix, _, name = axis.partition(".")
    return name if prefix == PYTHON_PACKAGES else None


def conda_package(axis: str) -> str | None:
    """Return `numpy` for `conda.numpy`, and None for any other kind of axis."""
    prefix, _, name = axis.partition(".")
    return name if prefix == CONDA else None


def is_ordered(axis: str) -> bool:
    return of(axis).scheme is not None


def split(axis: str, value: str) -> versions.Release[Any] | None:
    """Return a value's family and version. None for `system`, `latest`, a path or plain text."""
    scheme = of(axis).scheme
    return _parse(scheme, value) if scheme else None


def split_range(axis: str, value: str) -> tuple[str, str] | None:
    """Return the two ends of FROM..TO, or None for a single value."""
    scheme = of(axis).scheme if ".." in value else None
    return scheme.split_range(value) if scheme else None


def sort_key(axis: str, value: str) -> tuple[object, ...]:
    """Order the values of one axis as people expect: 3.9 before 3.10, `latest` last."""
    release = split(axis, value.removesuffix(".*"))
    if release and release.version is not None:
        return (1, release.family, release.version, value)
    words = re.split(r"([0-9]{1,18})", value)
    natural = [int(word) if index % 2 else word for index, word in enumerate(words)]
    return (_LAST.get(value, 0), natural, value)


def family(axis: str, value: str) -> tuple[bool, str]:
    """Return a key that is equal for values that can form a range, and whether it is a release."""
    release = split(axis, value)
    return (True, release.family) if release and release.version is not None else (False, value)


def applies(axis: str, values: Mapping[str, str]) -> bool:
    """Whether an axis means anything in a cell with these values, as `cc` does not on a GPU."""
    only = of(axis).only
    return all(values.get(key, IMPLIED.get(key)) == wanted for key, wanted in only.items())


def applicable(values: Mapping[str, str]) -> dict[str, str]:
    """Return the values without the axes that do not apply to them."""
    return {axis: value for axis, value in values.items() if applies(axis, values)}


def add_needs(needs: Needs, values: Mapping[str, str]) -> Needs:
    """Return `needs` with what the pinned values of one step ask of its environment."""
    for axis, value in sorted(values.items()):
        needs = of(axis).add_to(needs, value)
    return needs


def variables(values: Mapping[str, str]) -> dict[str, str]:
    """Return the environment variables through which a script learns of one step's values."""
    found: dict[str, str] = {}
    for axis, value in {**IMPLIED, **values}.items():
        found |= of(axis).variables(value)
    return found


@lru_cache(maxsize=65536)
def _parse(scheme: versions.Scheme[Any], value: str) -> versions.Release[Any] | None:
    return scheme.parse(value)


def _clean_range(axis: Axis, first: str, last: str) -> str:
    scheme = axis.scheme
    assert scheme
    first = axis.clean(first)
    low, bare = scheme.parse(first), scheme.parse(last.strip())
    if low and bare and not bare.family:  # clang-14..19
        last = scheme.spell(versions.Release(low.family, bare.version))
    last = axis.clean(last)
    if last == "latest" and low:
        return f"{first}..{last}"
    high = scheme.parse(last)
    if (
        not (low and high and low.family == high.family)
        or low.version is None
        or high.version is None
    ):
        raise BadInput(
            f"{axis.name}: both ends of the range {first}..{last} must be numbered releases of "
            "the same thing; correct them, or list the values with commas"
        )
    if high.version < low.version:
        raise BadInput(
            f"{axis.name}: the range {first}..{last} is backwards; write {last}..{first}"
        )
    return f"{first}..{last}"


def _suggestion(name: str, also: tuple[str, ...]) -> str:
    """Return what to type in place of an unknown axis."""
    from compatlab.toolchains import TOOLCHAINS

    synonyms = {word: axis for axis, each in TOOLCHAINS.items() for word in each.synonyms}
    synonyms["gpu"] = "device"
    prefix, dot, rest = name.partition(".")
    known = [*also, *names()]
    close = difflib.get_close_matches(prefix.lower() + dot, known, n=1, cutoff=0.7)
    meant = synonyms.get(prefix.lower()) or next(iter(close), "")
    guesses = [meant + (rest or "NAME") * meant.endswith(".")] if meant else []
    if not meant and re.fullmatch(r"[A-Z][A-Z0-9_]*", name):
        guesses.append(f"env.{name}")
    elif not (meant and (dot or prefix.lower() in synonyms)) and (
        package := re.fullmatch(r"(\w[\w.-]*)(\[.*\])?", name)
    ):
        guesses.append(f"{PYTHON_PACKAGES}.{package[1]}")
    if guesses:
        return f"did you mean {' or '.join(map(repr, guesses))}?"
    return "choose from " + ", ".join(each + "NAME" * each.endswith(".") for each in known)
