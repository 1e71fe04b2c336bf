"""The releases of interpreters and compilers that this machine has or can fetch."""

import logging

from packaging.version import Version

from compatlab import axes
from compatlab.axes import Release
from compatlab.axes.release import version_or_none
from compatlab.axes.selector import fits_value
from compatlab.errors import BadInput
from compatlab.model.availability import Unavailable
from compatlab.packages import conda
from compatlab.packages.context import Context
from compatlab.toolchains import cc, python

log = logging.getLogger(__name__)

_FIRST_FREE_THREADED = Version("3.13")


def between(context: Context, axis: str, first: str, last: str, precision: int) -> list[str]:
    """Oldest first, each with `precision` numbers: 1 gives clang-18, and 3 gives clang-18.1.8."""
    low = axes.split(axis, first)
    assert low
    if low.family == "pypy":  # conda-forge has one build of each series
        precision = 2
    versions = {
        Version(".".join(map(str, version.release[:precision])))
        for version in [
            *_on_host(context, axis, low.family),
            *_fetchable(context, axis, low.family),
        ]
        if not version.is_prerelease
    }
    listed = [axes.join(axis, Release(low.family, version)) for version in sorted(versions)]
    inside = [value for value in listed if fits_value(axis, f"{first}..{last}", value) is not False]
    if not inside:
        raise BadInput(f"{axis}: no release in {first}..{last} is here or can be fetched")
    return inside


def _on_host(context: Context, axis: str, family: str) -> list[Version]:
    find = python.on_host if axis == "python" else cc.on_host
    releases = [axes.split(axis, each.value) for each in find(context)]
    return [each.version for each in releases if each and each.version and each.family == family]


def _fetchable(context: Context, axis: str, family: str) -> list[Version]:
    packages = {"clang": "clang", "gcc": f"gxx_impl_{conda.host_subdir()}"}
    if axis == "cc" and family not in packages:
        return []
    spec = packages.get(family) or ("python * *pypy" if family == "pypy" else "python")
    try:
        listed = context.once(("conda versions", spec), lambda: conda.versions(context, [spec]))
    except Unavailable:
        log.warning("conda-forge is out of reach, so only this machine's %s releases count", axis)
        return []
    versions = list(filter(None, map(version_or_none, listed)))
    if axis == "cc":
        return versions
    oldest = _FIRST_FREE_THREADED if "free-threaded" in family else python.OLDEST
    return [version for version in versions if version >= oldest]
