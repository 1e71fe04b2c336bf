"""Reads the lock files that are TOML: `pylock.toml` (PEP 751) and `uv.lock`."""

import re
from typing import Protocol, TypeVar
from urllib.parse import unquote

import msgspec
from msgspec import Struct
from packaging.utils import canonicalize_name

from compatlab.config import document
from compatlab.errors import BadInput

_Form = TypeVar("_Form", bound=Struct)
_MOST_ALTERNATIVES = 16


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


class _UvDependency(Struct):
    name: str
    version: str = ""
    marker: str = ""
    extra: list[str] = []


class _UvPackage(Struct, rename="kebab"):
    name: str
    source: dict[str, str]
    version: str = ""
    resolution_markers: list[str] = []
    dependencies: list[_UvDependency] = []
    optional_dependencies: dict[str, list[_UvDependency]] = {}
    dev_dependencies: dict[str, list[_UvDependency]] = {}


class _UvLock(Struct, rename="kebab"):
    version: int
    package: list[_UvPackage]
    requires_python: str | None = None


_Conditions = set[frozenset[str]]
"""Alternatives, each a set of markers that must all hold."""


def read_uv_lock(text: str, reader: Collector) -> None:
    """Pins what `uv sync` installs. The packages of extras and other groups become constraints."""
    lock = _convert(text, _UvLock)
    if lock.version != 1:
        raise BadInput(
            f"uv.lock version {lock.version} is not supported; give `uv export`'s output"
        )
    reader.requires_python = lock.requires_python
    needed = _needed_when(lock.package)
    versions: dict[str, int] = {}
    for package in lock.package:
        versions[package.name] = versions.get(package.name, 0) + 1
    for index, package in enumerate(lock.package):
        source, name = package.source, package.name
        forks = {frozenset([each]) for each in package.resolution_markers if "extra" not in each}
        conditions = needed.get(index, forks)
        marker = _marker(conditions if len(conditions) <= _MOST_ALTERNATIVES else forks)
        if "registry" in source and (index in needed or marker or versions[name] == 1):
            reader.add_entry(f"{name}=={package.version}", marker, index not in needed)
        elif index not in needed or "virtual" in source:
            continue
        elif "git" in source:
            address, _, commit = source["git"].partition("#")
            url, _, query = address.partition("?")
            subfolder = re.search(r"subdirectory=[^&]+", query)
            fragment = f"#{unquote(subfolder[0])}" if subfolder else ""
            reader.add_entry(f"{name} @ git+{url}@{commit}{fragment}", marker)
        elif "url" in source:
            reader.add_entry(f"{name} @ {source['url']}", marker)
        else:
            path = source.get("editable") or source.get("directory") or source.get("path", "")
            reader.add_path(name, path, marker, f"{name} @ {path}")


def _needed_when(packages: list[_UvPackage]) -> dict[int, _Conditions]:
    """For each package that the project needs, by its index, the markers on the ways to it."""
    by_name: dict[str, list[int]] = {}
    for index, package in enumerate(packages):
        by_name.setdefault(package.name, []).append(index)
    members = [i for i, p in enumerate(packages) if p.source.keys() & {"editable", "virtual"}]
    roots = [i for i in members if "." in packages[i].source.values()] or members
    pending = [(index, "", frozenset[str]()) for index in roots or range(len(packages))]
    reached: dict[tuple[int, str], _Conditions] = {}
    for index, extra, markers in pending:
        known = reached.setdefault((index, extra), set())
        if any(each <= markers for each in known):
            continue
        known -= {each for each in known if markers <= each}
        if len(known) > _MOST_ALTERNATIVES:
            continue
        known.add(markers)
        package = packages[index]
        dev = package.dev_dependencies.get("dev", []) if index in roots else []
        edges = (
            package.optional_dependencies.get(extra, []) if extra else package.dependencies + dev
        )
        for edge in edges:
            further = markers | {edge.marker} if edge.marker else markers
            for target in by_name.get(edge.name, []):
                if edge.version in ("", packages[target].version):
                    pending += [(target, each, further) for each in ("", *edge.extra)]
    return {index: known for (index, extra), known in reached.items() if not extra}


def _marker(conditions: _Conditions) -> str:
    if frozenset() in conditions:
        return ""
    alternatives = (" and ".join(f"({each})" for each in sorted(every)) for every in conditions)
    return " or ".join(sorted(alternatives))
