"""Compiled packages that another machine has installed, for when no wheel fits it.

The resolver is held to an empty wheel with the real name, version and requirements. So a package
is taken only where its version satisfies everything, and links then lead to its real files.
"""

import zipfile
from collections.abc import Collection, Sequence
from pathlib import Path

import msgspec
from msgspec import Struct
from packaging.utils import canonicalize_name

from compatlab.axes.release import version_or_none
from compatlab.model.case import digest
from compatlab.packages.context import Context
from compatlab.packages.install import Installed

PROBE = """
import importlib.metadata, json, os
found = []
for package in importlib.metadata.distributions():
    name = package.metadata["Name"] or ""
    names = {file.parts[0] for file in package.files or () if "-info" not in file.parts[0]}
    names = names or {*(package.read_text("top_level.txt") or "").split(), name}
    tops = {each: str(package.locate_file(each)) for each in names - {"", "..", "__pycache__"}}
    tops = {each: path for each, path in sorted(tops.items()) if os.path.exists(path)}
    files = [f"{at}/{f}" for path in tops.values() for at, _, fs in os.walk(path) for f in fs]
    compiled = sorted(path for path in [*tops.values(), *files] if path.endswith(".so"))
    if name and compiled:
        stamp = [int(os.stat(path).st_mtime) for path in compiled]
        found.append([name, package.version, package.requires or [], tops, stamp])
print(json.dumps(found))
"""
_MARK = "borrowed"


class Package(Struct, frozen=True, array_like=True):
    name: str
    version: str
    requires: list[str]
    tops: dict[str, str]
    """Its entries in site-packages, and their paths."""
    stamp: list[int]

    @property
    def stem(self) -> str:
        return f"{canonicalize_name(self.name).replace('-', '_')}-{version_or_none(self.version)}"


def parse(printed: str | None) -> list[Package]:
    """Of two with one name, the first on the interpreter's path."""
    last_line = (printed or "[]").strip().rpartition("\n")[2]
    found: dict[str, Package] = {}
    for package in msgspec.json.decode(last_line, type=list[Package]):
        if version_or_none(package.version):
            found.setdefault(canonicalize_name(package.name), package)
    return list(found.values())


def named(packages: Sequence[Package], names: Collection[str]) -> dict[str, Package]:
    """The packages among `names`, by their normalised name."""
    by_name = {str(canonicalize_name(each.name)): each for each in packages}
    return {name: each for name, each in by_name.items() if name in names}


def constraints(context: Context, packages: Sequence[Package]) -> list[str]:
    """The requirements that hold the resolver to these packages."""
    return [f"{each.name} @ {_stub_wheel(context, each).as_uri()}" for each in packages]


def _stub_wheel(context: Context, package: Package) -> Path:
    name = f"{package.stem}-py3-none-any.whl"

    def build(folder: Path) -> None:
        needs = "".join(f"Requires-Dist: {each}\n" for each in package.requires)
        about = f"Metadata-Version: 2.1\nName: {package.name}\nVersion: {package.version}\n"
        files = {
            "METADATA": about + needs,
            "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            "RECORD": "",
            _MARK: digest(package),
        }
        with zipfile.ZipFile(folder / name, "w") as wheel:
            for file, text in files.items():
                wheel.writestr(f"{package.stem}.dist-info/{file}", text)

    label = f"stand-in for a machine's {package.name}"
    return context.cache.obtain("stub", package, label, build).path / name


def among(installed: Installed, packages: Sequence[Package]) -> list[Package]:
    return [p for p in packages if (installed.folder / f"{p.stem}.dist-info" / _MARK).exists()]
