"""The axes: their names, the clean spelling of their values, and their order."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

from compatlab.axes import cc, package, place, python
from compatlab.axes.release import Release
from compatlab.errors import BadInput, unknown

__all__ = [
    "Release",
    "clean_name",
    "clean_value",
    "default_of",
    "is_ordered",
    "join",
    "option_variable",
    "sort_key",
    "split",
    "split_range",
]


class _Kind(NamedTuple):
    clean: Callable[[str], str]
    default: str | None = None
    split: Callable[[str], Release | None] | None = None
    join: Callable[[Release], str] | None = None


_KINDS = {
    "python": _Kind(python.clean, "system", python.split, python.join),
    "cc": _Kind(cc.clean, "system", cc.split, cc.join),
    "device": _Kind(place.clean_device, "cpu"),
    "platform": _Kind(place.clean_platform, "host"),
    "pkg.": _Kind(package.clean, "latest", package.split, package.join),
    "env.": _Kind(str),
    "opt.": _Kind(str),
}
_NAMES = {
    "pkg": r"[A-Za-z0-9](?:[A-Za-z0-9._-]*[A-Za-z0-9])?",
    "env": r"[A-Za-z_][A-Za-z0-9_]*",
    "opt": r"[A-Za-z][A-Za-z0-9_-]*",
}
_SYNONYMS = {"compiler": "cc", "clang": "cc", "gcc": "cc", "py": "python", "gpu": "device"}


def _kind(axis: str) -> _Kind | None:
    prefix, dot, _ = axis.partition(".")
    return _KINDS.get(prefix + dot)


def clean_name(name: str) -> str:
    """The axis that `name` means, as cell ids spell it."""
    prefix, dot, rest = name.strip().partition(".")
    prefix = prefix.lower()
    if prefix + dot not in _KINDS:
        if prefix in _SYNONYMS:
            raise BadInput(f"unknown axis {name!r}; did you mean {_SYNONYMS[prefix]!r}?")
        choices = [kind + (rest or "NAME") if kind.endswith(".") else kind for kind in _KINDS]
        raise unknown("axis", name, choices)
    if not dot:
        return prefix
    if not re.fullmatch(_NAMES[prefix], rest):
        raise BadInput(f"the axis {name!r} needs a plain name after {prefix + dot!r}")
    if prefix == "pkg":
        rest = re.sub(r"[-_.]+", "-", rest).lower()
        if rest == "refrt":
            raise BadInput("pkg.refrt is no axis: the lab brings its own refrt; use `requires`")
    return f"{prefix}.{rest.lower() if prefix == 'opt' else rest}"


def clean_value(axis: str, value: str) -> str:
    """The value, or the range of values, as cell ids spell it."""
    kind = _kind(axis)
    assert kind, axis
    if "\0" in value or re.search("[\ud800-\udfff]", value):
        raise BadInput(f"{axis}: the value {value!r} is not text")
    if kind.default is None:
        return value
    ends = split_range(axis, value.strip())
    if ends is None:
        return kind.clean(value.strip())
    first = kind.clean(ends[0].strip())
    low, last = split(axis, first), ends[1].strip()
    if low and (bare := split(axis, last)) and not bare.family:
        last = join(axis, Release(low.family, bare.version))
    last = kind.clean(last)
    if last == "latest" and low:
        return f"{first}..{last}"
    high = split(axis, last)
    if not (low and high and low.version and high.version and low.family == high.family):
        raise BadInput(f"{axis}: the range {value!r} needs two releases of one kind as its ends")
    if low.version > high.version:
        raise BadInput(f"{axis}: the range {value!r} is backwards; write {last}..{first}")
    return f"{first}..{last}"


def split_range(axis: str, value: str) -> tuple[str, str] | None:
    """The two ends of FROM..TO, or None for a single value."""
    if ".." not in value or not is_ordered(axis) or package.is_path(value) or package.is_url(value):
        return None
    first, _, last = value.partition("..")
    return first, last


def default_of(axis: str) -> str | None:
    kind = _kind(axis)
    return kind.default if kind else None


def option_variable(axis: str) -> str:
    """The variable through which a script reads an `opt` axis."""
    return f"COMPATLAB_OPT_{axis.removeprefix('opt.').upper().replace('-', '_')}"


def is_ordered(axis: str) -> bool:
    kind = _kind(axis)
    return bool(kind and kind.split)


@lru_cache(maxsize=65536)
def split(axis: str, value: str) -> Release | None:
    """The family and version of a value. None for `system`, `latest`, a path or plain text."""
    kind = _kind(axis)
    return kind.split(value) if kind and kind.split else None


def join(axis: str, release: Release) -> str:
    kind = _kind(axis)
    assert kind and kind.join, axis
    return kind.join(release)


def sort_key(axis: str, value: str) -> tuple[object, ...]:
    """Orders the values of one axis as people expect: 3.9 before 3.10, `latest` last."""
    release = split(axis, value)
    if release and release.version:
        return (1, release.family, release.version, value)
    words = re.split(r"([0-9]{1,18})", value)
    natural = [int(word) if index % 2 else word for index, word in enumerate(words)]
    return (2 if value == "latest" else 0, natural, value)
