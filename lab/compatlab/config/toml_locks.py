"""Reads the lock files that are TOML: `pylock.toml` (PEP 751) and `uv.lock`."""

import json
import re
from collections import Counter
from functools import lru_cache
from typing import Protocol, TypeVar

import msgspec
from msgspec import Struct
from packaging.utils import canonicalize_name

from compatlab import files, processes
from compatlab.config import document
from compatlab.errors import BadInput

_Form = TypeVar("_Form", bound=Struct)


class Collector(Protocol):
    """Takes the entries of a lock file."""

    requires_python: str | None

    def add_entry(self, text: str, marker: str, constrains: bool = False) -> None: ...

    def add_path(self, name: str, place: str, marker: str, line: str) -> None: ...


def _convert(text: str, form: type[_Form]) -> _Form:
    try:
        return msgspec.convert(document.parse(text), form)
    except msgspec.ValidationError as error:
        raise BadInput(f"not a valid lock file: {error}") from None


class _Place(Struct, rename="kebab"):
    type: str = ""
    url: str = ""
    path: str = ""
    commit_id: str = ""
    subdirectory: str = ""


class _PylockPackage(Struct):
    name: str
    version: str = ""
    marker: str = ""
    vcs: _Place | None = None
    directory: _Place | None = None
    archive: _Place | None = None


class _Pylock(Struct, rename="kebab"):
    lock_version: str
    requires_python: str | None = None
    default_groups: list[str] = []
    packages: list[_PylockPackage] = []


def read_pylock(text: str, reader: Collector) -> None:
    """Pins the packages of the default groups, with no extras."""
    lock = _convert(text, _Pylock)
    if lock.lock_version.partition(".")[0] != "1":
        raise BadInput(f"lock-version {lock.lock_version} is not supported; export version 1.0")

    def decided(test: re.Match[str]) -> str:
        """An always true or false marker in place of a test that only lock files may hold."""
        is_chosen = test[3] == "dependency_groups" and test[1] in lock.default_groups
        return f"python_version {'>=' if is_chosen != bool(test[2]) else '<'} '0'"

    reader.requires_python = lock.requires_python
    for package in lock.packages:
        selection = r"""["']([\w.-]+)["'] +(not +)?in +(extras|dependency_groups)"""
        marker = re.sub(selection, decided, package.marker)
        place = package.vcs or package.directory or package.archive
        if place and place.url:
            url = f"{place.type}+{place.url}@{place.commit_id}" if package.vcs else place.url
            url += f"#subdirectory={place.subdirectory}" if place.subdirectory else ""
            reader.add_entry(f"{package.name} @ {url}", marker)
        elif place:
            name = canonicalize_name(package.name)
            reader.add_path(name, place.path, marker, f"{name} @ {place.path}")
        else:
            version = f"=={package.version}" if package.version else ""
            reader.add_entry(package.name + version, marker)


class _UvPackage(Struct, rename="kebab"):
    name: str
    source: dict[str, str]
    version: str = ""
    resolution_markers: list[str] = []


class _UvLock(Struct):
    package: list[_UvPackage]


def read_uv_lock(text: str, reader: Collector) -> None:
    """Pins what `uv sync` installs. The packages of extras and other groups become constraints."""
    packages = _convert(text, _UvLock).package
    root = next((package.name for package in packages if "." in package.source.values()), None)
    exported = _uv_export(text, root)
    read_pylock(exported, reader)
    installed = {each.name for each in _convert(exported, _Pylock).packages}
    releases = Counter(package.name for package in packages)
    for package in packages:
        forks = " or ".join(f"({it})" for it in package.resolution_markers if "extra" not in it)
        is_spare = "registry" in package.source and package.name not in installed
        if is_spare and (forks or releases[package.name] == 1):
            reader.add_entry(f"{package.name}=={package.version}", forks, constrains=True)


@lru_cache(maxsize=16)
def _uv_export(lock: str, root: str | None) -> str:
    """Returns a `uv.lock` as a `pylock.toml`. `root` names the project at its top, if any."""
    from uv import find_uv_bin

    export = ["export", "--frozen", "--format=pylock.toml"]
    # A lock travels alone, and this is all that uv needs of the pyproject.toml beside it.
    top = f'[project]\nname = {json.dumps(root)}\nversion = "0"' if root else "[tool.uv.workspace]"
    settings = f"{top}\n[dependency-groups]\ndev = []\n"
    with files.temporary_folder("lock") as folder:
        (folder / "uv.lock").write_text(lock, "utf-8")
        (folder / "pyproject.toml").write_text(settings, "utf-8")
        done = processes.run(
            [find_uv_bin(), *export, "--offline", "--no-config", "--no-cache"],
            cwd=folder,
            env={},
            capture_output=True,
            errors="replace",
        )
    if done.returncode:
        cause = " ".join(done.stderr.replace(f"{folder}/", "").split())
        raise BadInput(f"uv cannot read it: {cause.removeprefix('error: ')}")
    return str(done.stdout)
