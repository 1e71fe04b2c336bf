"""Compiled packages that another machine has installed, for when no wheel fits it.

The resolver is held to an empty wheel with the real name, version and requirements. So a package
is taken only where its version satisfies everything, and links then lead to its real files.
"""

from collections.abc import Sequence
from pathlib import Path

import msgspec
from msgspec import Struct
from packaging.utils import canonicalize_name

from compatlab.model.case import digest
from compatlab.model.versions import version_or_none
from compatlab.packages import stubs
from compatlab.toolchains.prober import Probe
from compatlab.toolchains.python.interpreters import Interpreter
from compatlab.toolchains.site import Site

_PROBE = """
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


class Package(Struct, frozen=True, array_like=True):
    name: str
    version: str
    requires: list[str]
    entries: dict[str, str]
    """Its entries in site-packages, and their paths."""
    stamp: list[int]

    def is_among(self, installed: Path) -> bool:
        """Whether the resolver chose this package's stub for a folder of packages."""
        stem = stubs.stem_of(self.name, self.version)
        return (installed / f"{stem}.dist-info" / stubs.MARK).exists()


def compiled(site: Site, python: Interpreter) -> dict[str, Package]:
    """Return an interpreter's compiled packages, by normalised name. The first of a name wins."""
    probe = Probe([python.executable, "-c", _PROBE], variables={"HOME": site.info.home})
    answer = site.prober.ask(probe)
    found: dict[str, Package] = {}
    for package in msgspec.json.decode(answer.last_line if answer.ok else "[]", type=list[Package]):
        if version_or_none(package.version):
            found.setdefault(canonicalize_name(package.name), package)
    return found


def constraints(site: Site, packages: Sequence[Package]) -> tuple[str, ...]:
    """Return the requirements that hold the resolver to these packages."""
    return tuple(f"{each.name} @ {_stub_wheel(site, each).as_uri()}" for each in packages)


def _stub_wheel(site: Site, package: Package) -> Path:
    def build(folder: Path) -> None:
        stubs.write(folder, package.name, package.version, package.requires, digest(package))

    label = f"stub for a machine's own {package.name}"
    folder = site.services.cache.obtain("stub", (package, stubs.MARK), label, build).path
    return stubs.path_in(folder, package.name, package.version)
