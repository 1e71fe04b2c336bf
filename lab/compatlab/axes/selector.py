"""The one selector behind `when`, `only`, `include` and `exclude`.

Per key it holds patterns, any of which may fit: a value, a glob, or a version specifier.
Answers have three values. None means that the facts are too vague to tell, as `python=3.12`
is for `>=3.12.1`.
"""

import operator
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Any, NamedTuple

from packaging.version import Version

from compatlab import axes
from compatlab.axes.release import version_or_none
from compatlab.errors import BadInput, choose
from compatlab.model.status import Evidence

Selector = dict[str, tuple[str, ...]]
Facts = Mapping[str, Sequence[str]]
"""Per key, every true way to say its value: `system` and `gcc-12.2.0`."""

MACHINE_KEYS = ("os", "arch", "libc", "evidence", "python.sdk")
"""Facts that are measured where a cell runs, for `when` and `only`."""
SYSTEM_PYTHON = "system.python"
"""The key by which a profile asks which release `python=system` is on the machine that plans."""

_OPERATORS: dict[str, Callable[[Any, Any], bool]] = {
    "<=": operator.le,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    ">": operator.gt,
}
_CLAUSE = re.compile(r"\s*([a-z-]*)\s*(<=|>=|==|!=|~=|<|>)\s*([^\s<>=!~]+?)(?:\.\*)?\s*")
_ALIASES = {"arm64": "aarch64", "amd64": "x86_64", "x86-64": "x86_64", "darwin": "macos"}


class _Specifier(NamedTuple):
    family: str | None
    clauses: tuple[tuple[str, Version], ...]


def is_literal(key: str, pattern: str) -> bool:
    """Whether a pattern could stand as a value of the axis."""
    return not _is_glob(pattern) and not (axes.is_ordered(key) and _has_operator(pattern))


def clean_pattern(key: str, pattern: str) -> str:
    """The pattern in its clean spelling. One that could never fit is refused."""
    if key.startswith(("env.", "opt.", "device.")) or key in ("case", "subject"):
        return pattern
    pattern = pattern.strip()
    if key == SYSTEM_PYTHON:
        key = "python"
    if key in MACHINE_KEYS:
        pattern = _ALIASES.get(pattern.lower(), pattern.lower())
        if key == "evidence" and not _is_glob(pattern):
            return choose("evidence", pattern, [kind.value for kind in Evidence])
        if _has_operator(pattern) and not _specifier(key, pattern):
            raise BadInput(f"{key}: {pattern!r} is no version specifier")
        if key == "python.sdk" and not (_is_glob(pattern) or _specifier(key, pattern)):
            raise BadInput(f"{key}: {pattern!r} is not an SDK version; write one like 11 or <14")
        return pattern
    if axes.is_ordered(key) and _has_operator(pattern):
        specifier = _specifier(key, pattern.lower())
        if not specifier or (specifier.family and not axes.split(key, specifier.family)):
            raise BadInput(f"{key}: {pattern!r} is no specifier; write one like <0.12 or clang>=17")
        return pattern.lower()
    if _is_glob(pattern):
        return pattern if key == "platform" or "/" in pattern else pattern.lower()
    if key == "python" and pattern.lower() in ("pypy", "conda"):
        return pattern.lower()
    return axes.clean_value(key, pattern)


def fits(selector: Selector, facts: Facts) -> bool | None:
    """Whether every key fits. A key that the facts lack does not."""
    return _all(_fits_key(key, patterns, facts.get(key, ())) for key, patterns in selector.items())


def allows(only: Selector, facts: Facts) -> bool | None:
    """As `fits`, for a subject's `only`: a key that the cell lacks does not narrow it."""
    return fits({key: patterns for key, patterns in only.items() if key in facts}, facts)


def spellings(key: str, value: str) -> list[str]:
    """Every true way to say a value. Apple's compiler is a `clang`, but its numbers are its own."""
    return [value, "clang"] if key == "cc" and value.startswith("apple-clang") else [value]


def measured_facts(values: Mapping[str, str], measured: Mapping[str, str]) -> Facts:
    """The facts of a cell whose environment has been measured."""
    facts = {key: spellings(key, value) for key, value in measured.items()}
    if measured.get("python.origin") == "conda":
        facts["python"].append("conda-" + measured["python"])
    for key, value in {"platform": "host", **values}.items():
        facts.setdefault(key, []).append(value)
    return facts


def describe(selector: Selector) -> str:
    return " and ".join(f"{key} is {' or '.join(patterns)}" for key, patterns in selector.items())


@lru_cache(maxsize=65536)
def fits_value(key: str, pattern: str, value: str) -> bool | None:
    if key == SYSTEM_PYTHON:
        key = "python"
    if key in ("case", "subject"):
        pattern, value = pattern.casefold(), value.casefold()
    if pattern == value:
        return True
    specifier = _specifier(key, pattern)
    if specifier is None:
        return fnmatchcase(value, pattern)
    if axes.split_range(key, value):
        return None
    release = _release(key, value)
    if release is None:
        return None if value in ("system", "latest") else False
    if specifier.family is not None and specifier.family != release.family:
        return False
    exact = key.startswith("pkg.")
    return _all(
        _compare(release.version, sign, written, exact) for sign, written in specifier.clauses
    )


def _fits_key(key: str, patterns: Sequence[str], values: Sequence[str]) -> bool | None:
    """Where one way to say the value is too vague, a more exact one decides."""
    answers = []
    for pattern in patterns:
        seen = {fits_value(key, pattern, value) for value in values}
        answers.append(None if seen == {None} else True in seen)
    return _any(answers)


def _is_glob(pattern: str) -> bool:
    return any(mark in pattern for mark in "*?[")


def _has_operator(pattern: str) -> bool:
    return "://" not in pattern and any(mark in pattern for mark in "<>=")


def _release(key: str, value: str) -> axes.Release | None:
    if axes.is_ordered(key):
        return axes.split(key, value)
    if key == "libc" and not _is_glob(value):
        family, _, number = value.partition("-")
        return axes.Release(family, version_or_none(number))
    version = version_or_none(value)
    return axes.Release("", version) if version else None


@lru_cache(maxsize=4096)
def _specifier(key: str, pattern: str) -> _Specifier | None:
    if _has_operator(pattern):
        return _parse_clauses(pattern)
    if not axes.is_ordered(key) and key not in ("libc", "python.sdk"):
        return None
    if ends := axes.split_range(key, pattern):
        low, high = axes.split(key, ends[0]), axes.split(key, ends[1])
        bounds = [(">=", low and low.version), ("<=", high and high.version)]
        clauses = tuple((sign, end) for sign, end in bounds if isinstance(end, Version))
        return _Specifier(low.family, clauses) if low else None
    if release := _release(key, pattern):
        return _Specifier(release.family, (("==", release.version),) if release.version else ())
    return None


def _parse_clauses(pattern: str) -> _Specifier | None:
    family = None
    clauses = []
    for part in pattern.split(","):
        found = _CLAUSE.fullmatch(part)
        version = version_or_none(found[3]) if found else None
        if not found or version is None:
            return None
        family = found[1].rstrip("-") or family
        if found[2] == "~=":
            series = ".".join(map(str, version.release[:-1] or version.release))
            clauses += [(">=", version), ("==", Version(series))]
        else:
            clauses.append((found[2], version))
    return _Specifier(family, tuple(clauses))


def _compare(version: Version | None, sign: str, written: Version, exact: bool) -> bool | None:
    """Compares at the precision written, so that `<=18` includes 18.1.8."""
    if version is None:
        return None
    have, precision = version.release, len(written.release)
    if len(have) > precision and written == Version(written.base_version):
        return _OPERATORS[sign]((version.epoch, have[:precision]), (written.epoch, written.release))
    if not exact and len(have) < precision and have == written.release[: len(have)]:
        return None
    return _OPERATORS[sign](version if written.local else Version(version.public), written)


def _all(answers: Iterable[bool | None]) -> bool | None:
    seen = set(answers)
    return False if False in seen else None if None in seen else True


def _any(answers: Iterable[bool | None]) -> bool | None:
    seen = set(answers)
    return True if True in seen else None if None in seen else False
