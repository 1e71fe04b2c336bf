"""Reads a Julia script's project, and writes a cell's packages into it."""

import re
import tomllib
from collections.abc import Iterable
from pathlib import PurePosixPath
from typing import Any

import tomlkit

from compatlab.errors import BadInput
from compatlab.model.case import File
from compatlab.model.project import Project
from compatlab.toolchains.language import Reader, text_of

PROJECT, MANIFEST = "Project.toml", "Manifest.toml"

Table = dict[str, Any]

_IMPORT = re.compile(r"(?:^|;)[ \t]*(?:using|import)[ \t]+((?:[\w. \t]+,\s*)*[\w.]+)", re.MULTILINE)
_OWN_ENVIRONMENT = re.compile(r"^[^#\n]*\bPkg\.(activate|add|develop|update|pin)\(", re.MULTILINE)


def root_of(script: PurePosixPath, read: Reader) -> PurePosixPath | None:
    """A script belongs to the project in its folder, or in the one above. Tests go with theirs."""
    folders = list(script.parents[:2])
    ordered = reversed(folders) if script.parent.name == "test" else folders
    return next((folder for folder in ordered if read(folder / PROJECT)), None)


def parse(name: str, text: str) -> Table:
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise BadInput(f"{name} is not valid TOML: {error}") from None


def packages_in(manifest: str) -> dict[str, Table]:
    """Return the entries of a manifest by name, without those that ship with Julia."""
    table = parse(MANIFEST, manifest)
    listed = table.get("deps", {}) if "manifest_format" in table else table
    try:
        entries = {name: dict(each[0]) for name, each in listed.items()}
    except (AttributeError, IndexError, KeyError, TypeError, ValueError):
        raise BadInput(f"not a valid {MANIFEST}") from None
    return {n: each for n, each in entries.items() if each.keys() & {"git-tree-sha1", "path"}}


def imports(project: Project) -> list[str]:
    """Return the modules that the script loads."""
    lines = _IMPORT.findall(text_of(dict(project.files)[project.script]))
    names = (
        part.split()[0].partition(".")[0]
        for line in lines
        for part in line.split(",")
        if part.strip()
    )
    return list(dict.fromkeys(filter(None, names)))


def changes_packages(project: Project) -> str | None:
    """Return the function of Pkg by which the script chooses packages for itself, if it does."""
    found = _OWN_ENVIRONMENT.search(text_of(dict(project.files)[project.script]))
    return found and f"Pkg.{found[1]}"


class ProjectFiles:
    """A project as Pkg gets it."""

    def __init__(self, project: Project, lock: str | None, chosen: Iterable[str]) -> None:
        """The `lock` axis and the `chosen` packages outrank the project's own bounds."""
        files = dict(project.files)
        self.table = parse(PROJECT, text_of(files[PROJECT])) if PROJECT in files else {}
        self.manifest = lock or (text_of(files[MANIFEST]) if MANIFEST in files else None)
        dependencies = self.table.setdefault("deps", {})
        if project.script.startswith("test/"):
            extras = self.table.get("extras", {})
            for name in self.table.get("targets", {}).get("test", []):
                dependencies |= {name: extras[name]} if name in extras else {}
            if own := files.get(f"test/{PROJECT}"):
                dependencies |= parse(f"test/{PROJECT}", text_of(own)).get("deps", {})
                dependencies.pop(self.table.get("name"), None)
        locked = packages_in(lock) if lock else {}
        for name in imports(project):
            if name in locked and name != self.table.get("name"):
                dependencies.setdefault(name, locked[name].get("uuid"))
        for name in (*locked, *chosen):
            self.table.get("compat", {}).pop(name, None)
            self.table.get("sources", {}).pop(name, None)
        # Only a package, or a project that holds one, is loaded from the project's folder.
        has_code = any(PurePosixPath(name).parent.name == "src" for name in files)
        self._others = {
            name: file
            for name, file in files.items()
            if (has_code or name == "LocalPreferences.toml")
            and not re.fullmatch(r"(Julia)?Manifest(-v[\d.]+)?\.toml", name)
        }

    def files(self) -> dict[str, File]:
        written = {PROJECT: tomlkit.dumps(self.table), MANIFEST: self.manifest}
        return self._others | {name: File(text.encode()) for name, text in written.items() if text}
