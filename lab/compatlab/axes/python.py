"""The `python` axis: 3.12, 3.12.4, 3.14t, pypy3.9, conda-3.12, system."""

import re

from packaging.version import Version

from compatlab.axes.release import Release
from compatlab.errors import BadInput

_FORM = re.compile(
    r"(?:(pypy|conda)|cpython|python|py)?[-_ ]?"
    r"(\d{1,3}(?:\.\d{1,3}){0,2}(?:(?:a|b|rc)\d{1,3})?)?(t)?",
    re.ASCII,
)
_SPELLING = {
    "": "{}",
    "free-threaded": "{}t",
    "pypy": "pypy{}",
    "conda": "conda-{}",
    "conda-free-threaded": "conda-{}t",
}


def split(value: str) -> Release | None:
    found = _FORM.fullmatch(value.lower())
    if not found or not value:
        return None
    family = "-".join(filter(None, [found[1], found[3] and "free-threaded"]))
    if family not in _SPELLING:
        return None
    return Release(family, Version(found[2]) if found[2] else None)


def join(release: Release) -> str:
    return _SPELLING[release.family].format(release.version)


def clean(value: str) -> str:
    if value.lower() == "system":
        return "system"
    release = split(value)
    if release is None or release.version is None or len(release.version.release) < 2:
        raise BadInput(
            f"{value!r} is no Python; write one like 3.12, 3.12.4, 3.14t, pypy3.9, "
            "conda-3.12 or system"
        )
    return join(release)
