"""Finds lists of installed packages in pasted text: `pip list`, `conda list`, `show_versions()`."""

import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

from compatlab.config.well_known import PROJECTS, project_called
from compatlab.model.package_list import CondaBuild, PackageList, Pin, Skipped
from compatlab.model.versions import version_or_none

FREEZE = "pip freeze"
CONDA = "conda list"
NOT_LOCAL = "a path that is not on this machine"

_TABLE = "pip list"
_PAIRS = "a list of versions"
_NAME = r"(?P<name>[A-Za-z_][\w.-]*)"
_VERSION = r"v?(?P<version>\d[\w.+!-]*)"
_BUILD = r"[\w.]*_\w+|py\w+|\d+|mkl|openblas"
_ROWS = (
    (FREEZE, rf"(?:\[\w+\] )?{_NAME} ?=== ?{_VERSION}"),
    (FREEZE, rf"(?:\[\w+\] )?{_NAME} ?== ?{_VERSION}(?: +#.*)?"),
    (FREEZE, rf"{_NAME} @ file:\S*/[\w.]+-(?P<version>\d[\w.+!]*)-[^/\s]+\.whl(?:#\S*)?"),
    (CONDA, rf"{_NAME}={_VERSION}=(?P<build>[\w.]+)"),
    (CONDA, rf"{_NAME} +{_VERSION} +(?P<build>{_BUILD})(?: +[\w./:<>-]+)?"),
    (
        _PAIRS,
        rf"{_NAME}(?: [Vv]ersion|\.__version__)? *[:=] *['\"]?{_VERSION}['\"]?,?(?: +[(|].*)?",
    ),
    (_TABLE, rf"{_NAME} +{_VERSION}(?: +(?P<path>(?:/|[A-Za-z]:\\).*))?"),
)
_BY_PIP = ("pypi_0", "dev_0")
_HEADER = re.compile(r"(?i)(?:# )?(?:Package|Name) +Version\b.*")
_ON_ONE_LINE = re.compile(r"(?:Successfully installed|platform \w+ -- Python [^,]+,|plugins:) (.*)")
_PIP_SHOW = re.compile(r"(?m)^Name: (\S+)\nVersion: (\S+)$")
_SYSTEMS = {
    "linux": r"linux|ubuntu|debian|fedora|centos|rhel|red hat|alpine|wsl2?|colab",
    "macos": r"darwin|mac ?os(?: ?x)?|os[ /]?x|macbook|mac",
    "windows": r"(?-i:Windows)|(?:on|os:?|system:?) windows|windows[ -]1[01]|win(?:32|64|10|11)",
}
_MACHINES = {
    "aarch64": r"aarch64|arm64|armv[89]|apple (?:silicon|m\d)|(?-i:M[1-5]) (?:mac\w*|pro|max)",
    "x86_64": r"x86[_-]64|amd64|x64",
}


class _Row(NamedTuple):
    origin: str
    name: str
    version: str
    line: str
    build: str = ""
    path: str = ""
    conda: str = ""
    """conda's name for it, if conda installed it."""


def read(text: str, names: Collection[str] = ()) -> PackageList:
    """The environment that the listings in a text describe. Other lines are passed over.

    A line such as `total: 1.5` could be anything. Outside a table of packages, it counts only if
    it names a well-known project or one of `names`.
    """
    pins: dict[str, Pin] = {}
    builds: dict[str, CondaBuild] = {}
    skipped, native = [], []
    python = blas = None
    for row in _rows(text, PROJECTS | {"python", *names}):
        if row.conda in ("blas", "libblas") and (found := re.search("(mkl|openblas)$", row.build)):
            blas = blas or found[1]
        if row.conda and "py" in row.build and row.name != "python":
            builds.setdefault(row.name, CondaBuild(row.conda, row.version, row.name))
        if row.name == "python":
            python = python or python_version(row.version)
        elif row.origin == CONDA and "py" not in row.build:
            native.append(row.name)
        elif row.path:
            skipped.append(Skipped.of(row.line, "installed from a folder, not from a release"))
        elif row.name not in pins or row.line.startswith("+"):  # uv prints `- old`, then `+ new`
            pin, remark = release(row.name, row.version, row.origin)
            pins |= {row.name: pin} if pin else {}
            skipped += [remark] if remark else []
    for line in re.findall(r"(?m)^(?:-e \S+|[\w.-]+ @ \S+)", text):
        if project_called(line.split()[0]) not in pins:
            skipped.append(Skipped.of(line, "installed from a path or a URL, with no version"))
    if native := [name for name in native if name not in pins]:
        skipped.append(Skipped.of(", ".join(native), "conda packages that are not Python projects"))
    return PackageList(
        pins=tuple(pins.values()),
        python=python,
        conda=tuple(builds.values()),
        blas=blas,
        system=system_in(text) if pins else None,
        machine=machine_in(text) if pins else None,
        skipped=tuple(skipped),
    )


def release(name: str, version: str, origin: str) -> tuple[Pin | None, Skipped | None]:
    """The pin for a version that someone has installed, and what of it an index cannot give."""
    parsed = version_or_none(version)
    if parsed is None or parsed.is_devrelease or re.search(r"g[0-9a-f]{6}", parsed.local or ""):
        return None, Skipped.of(f"{name} {version}", "not a published release")
    remark = Skipped.of(f"{name} {version}", f"a special build; taken as {parsed.public}")
    return Pin(name, parsed.public, origin=origin), remark if parsed.local else None


def python_version(text: str) -> str | None:
    """`3.12.4` from `3.12.4.final.0`, and `3.13` from `3.13.0rc1`."""
    found = re.match(r"[23]\.\d{1,2}(?!\d)(?:\.\d+(?![\dabr]))?", text)
    return found[0] if found else None


def system_in(text: str) -> str | None:
    """The first operating system that a text names."""
    return _first(_SYSTEMS, text)


def machine_in(text: str) -> str | None:
    """The first processor architecture that a text names."""
    return _first(_MACHINES, text)


def _first(patterns: dict[str, str], text: str) -> str | None:
    either = "|".join(f"(?P<{name}>{pattern})" for name, pattern in patterns.items())
    found = re.search(rf"(?i)(?<![a-z0-9])(?:{either})(?![a-z0-9])", text)
    return found.lastgroup if found else None


def _rows(text: str, known: Collection[str]) -> Iterator[_Row]:
    for name, version in _PIP_SHOW.findall(text):
        yield _Row("pip show", project_called(name), version, name)
    table: list[_Row] = []
    has_header = False
    for line in [*text.splitlines(), "end"]:
        plain = _undecorated(line[:1000])
        if not plain.strip("-=: "):
            continue
        row = _row(plain, line.strip())
        if row and row.origin in (_TABLE, CONDA):
            table.append(row)
            continue
        if has_header or any(each.name in known for each in table):
            yield from table
        table, has_header = [], bool(_HEADER.fullmatch(plain))
        if row and (row.origin == FREEZE or row.name in known):
            yield row
        elif found := _ON_ONE_LINE.match(plain):
            origin = "pip's output" if plain.startswith("Success") else "pytest's header"
            prefix = "pytest-" if plain.startswith("plugins") else ""
            for name, version in re.findall(r"(?<!\S)([\w.-]+?)-(\d[\w.+]*),?(?!\S)", found[1]):
                full = project_called(prefix + name if prefix + name in known else name)
                if not prefix or full in known:
                    yield _Row(origin, full, version, plain)


def _row(plain: str, line: str) -> _Row | None:
    for origin, pattern in _ROWS:
        if found := re.fullmatch(pattern, plain):
            parts = found.groupdict("")
            name, build, path = parts["name"], parts.get("build", ""), parts.get("path", "")
            if "." in parts["version"] or origin in (FREEZE, CONDA) or "  " in plain:
                conda = name.lower() if origin == CONDA and build not in _BY_PIP else ""
                project = project_called(name)
                return _Row(origin, project, parts["version"], line, build, path, conda)
    return None


def _undecorated(line: str) -> str:
    """A line without its bullet, emphasis or table borders."""
    line = re.sub(r"^[\s>]*(?:[-+*] +)?|\*\*|`", "", line).replace("\t", "  ")
    return (line.replace("|", " ") if line.startswith("|") else line).strip()
