"""The selectors of `when`, `only`, `include` and `exclude`.

For each key a selector holds patterns, any of which may fit: a value, a glob, a range or
comparisons. Answers have three values. None means that the facts are too vague to tell, as
`python=3.12` is for `>=3.12.1`.
"""

from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Any

from packaging.version import Version

from compatlab import axes
from compatlab.errors import BadInput, choose
from compatlab.model.case import Selector as Selector
from compatlab.model.status import Evidence
from compatlab.model.versions import Release, Scheme, Series, all_of, any_of, has_operator, is_glob

Facts = Mapping[str, Sequence[str]]
"""For each key, every true way to say its value: `system` and `gcc-12.2.0`."""

MACHINE_KEYS = ("os", "arch", "libc", "evidence", "python.sdk")
"""Facts that are measured where a cell runs, for `when` and `only`."""
SYSTEM_PYTHON = "system.python"
"""The key by which a profile asks which release `python=system` is on the machine that plans."""

_NAME_KEYS = ("case", "subject")
_ALIASES = {"arm64": "aarch64", "amd64": "x86_64", "x86-64": "x86_64", "darwin": "macos"}


class _Libc(Series):
    """glibc-2.36, musl."""

    def parse(self, value: str) -> Release[Version] | None:
        family, _, number = value.partition("-")
        return None if is_glob(value) else Release(family, self.version(number))


_NUMBERS = Series()
_MEASURED_SCHEMES: dict[str, Scheme[Any]] = {"libc": _Libc(), "python.sdk": _NUMBERS}


def is_literal(key: str, pattern: str) -> bool:
    """Whether a pattern could stand as a value of the axis."""
    return not is_glob(pattern) and not (axes.is_ordered(key) and has_operator(pattern))


def clean_pattern(key: str, pattern: str) -> str:
    """Return a pattern in its clean spelling. Raises BadInput for one that could never fit."""
    axis = axes.of(_axis_of(key))
    if axis.kind == "script" or key.startswith("device.") or key in _NAME_KEYS:
        return pattern
    pattern = pattern.strip()
    if key in MACHINE_KEYS:
        return _clean_measured(key, _ALIASES.get(pattern.lower(), pattern.lower()))
    if axis.scheme and has_operator(pattern):
        specifier = axis.scheme.specifier(pattern.lower())
        if not specifier or (specifier.family and not axis.scheme.parse(specifier.family)):
            raise BadInput(
                f"{axis.name}: {pattern!r} is not a valid comparison; "
                "write one like <0.12 or clang>=17"
            )
        return pattern.lower()
    if is_glob(pattern):
        return pattern if key in ("platform", axes.LOCK) or "/" in pattern else pattern.lower()
    release = axes.split(axis.name, pattern)
    if release and release.version is None and release.family == pattern.lower():
        return release.family  # every release of `pypy`
    return axes.clean_value(axis.name, pattern)


def fits(selector: Selector, facts: Facts) -> bool | None:
    """Whether every key fits. A key that the facts lack does not."""
    return all_of(_fits_key(key, selector[key], facts.get(key, ())) for key in selector)


def allows(only: Selector, facts: Facts) -> bool | None:
    """As `fits`, for a subject's `only`: a key that the cell lacks does not narrow it."""
    return fits({key: patterns for key, patterns in only.items() if key in facts}, facts)


@lru_cache(maxsize=65536)
def fits_value(key: str, pattern: str, value: str) -> bool | None:
    """Whether one value fits one pattern."""
    if key in _NAME_KEYS:
        pattern, value = pattern.casefold(), value.casefold()
    if pattern == value:
        return True
    axis = axes.of(_axis_of(key))
    scheme = axis.scheme or _MEASURED_SCHEMES.get(key)
    if scheme is None:
        if has_operator(pattern) and _NUMBERS.specifier(pattern):
            return _NUMBERS.matches(pattern, value) if ".." not in value else False
        return fnmatchcase(value, pattern)
    answer = scheme.matches(pattern, value)
    if answer is False and axis.is_floating(value):
        # `clang-*` is held against the word `system` itself, and `1.*` against `latest`.
        may_fit = scheme.specifier(pattern) or (is_glob(pattern) and value != axis.default)
        return None if may_fit else False
    return answer


def spellings(key: str, value: str) -> list[str]:
    """Return every true way to say a value."""
    scheme = axes.of(key).scheme
    return scheme.names(value) if scheme else [value]


def measured_facts(values: Mapping[str, str], measured: Mapping[str, str]) -> Facts:
    """Return the facts of a cell: what was measured in its environment, and its labels."""
    facts = {key: spellings(key, value) for key, value in measured.items()}
    if measured.get("python.origin") == "conda":
        facts["python"].append("conda-" + measured["python"])
    for key, value in {"platform": axes.IMPLIED["platform"], **values}.items():
        facts.setdefault(key, []).append(value)
    return facts


def describe(selector: Selector) -> str:
    """Return a selector in words."""
    return " and ".join(f"{key} is {' or '.join(patterns)}" for key, patterns in selector.items())


def _axis_of(key: str) -> str:
    return "python" if key == SYSTEM_PYTHON else key


def _clean_measured(key: str, pattern: str) -> str:
    scheme = _MEASURED_SCHEMES.get(key, _NUMBERS)
    if key == "evidence" and not is_glob(pattern):
        return choose("evidence", pattern, [kind.value for kind in Evidence])
    if has_operator(pattern) and not scheme.specifier(pattern):
        raise BadInput(f"{key}: {pattern!r} is not a valid comparison; write one like <14")
    if key == "python.sdk" and not (is_glob(pattern) or scheme.specifier(pattern)):
        raise BadInput(f"{key}: {pattern!r} is not an SDK version; write one like 11 or <14")
    return pattern


def _fits_key(key: str, patterns: Sequence[str], values: Sequence[str]) -> bool | None:
    """Where one way to say the value is too vague, a more exact one decides."""
    answers = []
    for pattern in patterns:
        seen = {fits_value(key, pattern, value) for value in values}
        answers.append(None if seen == {None} else True in seen)
    return any_of(answers)
