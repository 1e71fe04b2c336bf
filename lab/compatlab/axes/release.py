"""A value of an ordered axis, taken apart."""

from typing import NamedTuple

from packaging.version import InvalidVersion, Version


class Release(NamedTuple):
    family: str
    """`clang`, `pypy`, ... Empty for a package and for the ordinary CPython."""
    version: Version | None


def version_or_none(text: str) -> Version | None:
    try:
        return Version(text)
    except (InvalidVersion, ValueError):  # ValueError: more digits than int() takes
        return None
