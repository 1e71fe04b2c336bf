"""Packages that ship with the lab. A cell that requires one gets a copy, and no index is asked."""

import hashlib
import re
import shutil
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import NamedTuple


class BundledPackage(NamedTuple):
    folder: Path
    follows_device_axis: bool = False
    """It runs on the cell's device, so it needs that device's Python binding."""
    compiles_on_cpu: bool = False
    """It calls the C compiler when the device is `cpu`."""


RUNTIME = "refrt"
"""The package whose `python -m NAME probe DEVICE` describes a GPU."""

_PACKAGES = {
    RUNTIME: BundledPackage(
        Path(__file__).parents[2] / RUNTIME, follows_device_axis=True, compiles_on_cpu=True
    ),
}


def is_bundled(name: str) -> bool:
    """Whether a package's name, or a requirement, names a bundled package."""
    return _name(name) in _PACKAGES


def follows_device_axis(requires: Iterable[str]) -> bool:
    return any(each.follows_device_axis for each in _among(requires))


def compiles_on_cpu(requires: Iterable[str]) -> bool:
    return any(each.compiles_on_cpu for each in _among(requires))


def copy_into(site_packages: Path, name: str) -> None:
    folder = _PACKAGES[name].folder
    ignore = shutil.ignore_patterns("__pycache__")
    shutil.copytree(folder, site_packages / folder.name, ignore=ignore)


@cache
def content_hash(name: str) -> str:
    """Returns the hash of the package's files, which results record as `source.NAME`."""
    folder, total = _PACKAGES[name].folder, hashlib.sha256()
    for path in sorted(folder.rglob("*")):
        if path.is_file() and "__pycache__" not in path.parts:
            total.update(path.relative_to(folder).as_posix().encode() + path.read_bytes())
    return total.hexdigest()[:16]


def _among(requires: Iterable[str]) -> list[BundledPackage]:
    return [_PACKAGES[_name(each)] for each in requires if is_bundled(each)]


def _name(requirement: str) -> str:
    return re.split(r"[^\w.-]", requirement.strip(), maxsplit=1)[0].lower()
