"""The `cc` axis: system, gcc, gcc-12, clang-19, clang-18.1.8."""

import re

from packaging.version import Version

from compatlab.axes.release import Release
from compatlab.errors import BadInput, unknown

_FORM = re.compile(r"(gcc|clang|apple-clang)?[-_ @]?(\d{1,4}(?:\.\d{1,3}){0,2})?", re.ASCII)


def split(value: str) -> Release | None:
    found = _FORM.fullmatch(value.lower())
    if not found or not (found[1] or found[2]):
        return None
    return Release(found[1] or "", Version(found[2]) if found[2] else None)


def join(release: Release) -> str:
    return f"{release.family}-{release.version}" if release.version else release.family


def clean(value: str) -> str:
    if value.lower() == "system":
        return "system"
    release = split(value)
    if release is None:
        number = re.search(r"\d[\d.]*$", value)
        suffix = f"-{number[0]}" if number else ""
        raise unknown("compiler", value, ["system", f"gcc{suffix}", f"clang{suffix}"])
    if not release.family:
        raise BadInput(f"{value!r} names no compiler; write clang-{value} or gcc-{value}")
    return join(release)
