"""Makes a cargo project of a script, and writes a cell's crates into its manifests."""

import contextlib
import posixpath
import re
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from fnmatch import fnmatchcase
from pathlib import PurePosixPath
from typing import Any

import tomlkit

from compatlab.errors import BadInput
from compatlab.model.case import File
from compatlab.model.project import Project
from compatlab.toolchains.language import Reader, text_of

MANIFEST, LOCK = "Cargo.toml", "Cargo.lock"
PROGRAM = "rust-program"
"""The name on a cell's PATH of what was built."""
CRATES_IO = "registry+https://github.com/rust-lang/crates.io-index"
"""How a lock names crates.io, whichever mirror served it."""

Table = dict[str, Any]

_FRONTMATTER = re.compile(
    r"\A(?:#![^\[].*\n)?\s*(-{3,})[ \t]*(?:cargo)?[ \t]*\n((?s:.*?))^\1$", re.M
)
_DOC_COMMENT = re.compile(r"^//! *```cargo *\n((?://!.*\n)*?)//! *```", re.MULTILINE)
_DOCTEST = re.compile(r"(?m)^\s*//[/!] *```")
_TARGET = re.compile(r"src/main\.rs|src/lib\.rs|(src/bin|examples|tests)/([^/]+?)(?:/main)?\.rs")
_FLAGS = {"src/bin": "--bin", "examples": "--example", "tests": "--test"}
_KINDS = ("dependencies", "dev-dependencies", "build-dependencies")
_ORIGIN = ("version", "path", "git", "branch", "tag", "rev")


def root_of(script: PurePosixPath, read: Reader) -> PurePosixPath | None:
    """Return the folder of a script's workspace, or else of its package."""
    package = _package_of(script, read)
    for folder in (package, *package.parents) if package else ():
        if (file := read(folder / MANIFEST)) and package:
            with contextlib.suppress(BadInput):  # reading the project will report it
                if (workspace := parse(text_of(file)).get("workspace")) is not None:
                    return folder if _lists(workspace, package.relative_to(folder)) else package
    return package


def _lists(workspace: Table, member: PurePosixPath) -> bool:
    def has(key: str) -> bool:
        patterns = workspace[key] if isinstance(workspace.get(key), list) else []
        return any(fnmatchcase(str(member), posixpath.normpath(str(each))) for each in patterns)

    return has("members") and not has("exclude")


def _package_of(script: PurePosixPath, read: Reader) -> PurePosixPath | None:
    """A `.rs` file belongs to a package if it lies where cargo looks for a target."""
    if script.name == MANIFEST:
        return script.parent
    for folder in script.parents[:4]:
        if _TARGET.fullmatch(script.relative_to(folder).as_posix()) and read(folder / MANIFEST):
            return folder
    return None


def header(text: str) -> tuple[Table, str]:
    """Return the manifest at the top of a `.rs` file, and the source as stable rustc takes it."""
    if found := _FRONTMATTER.match(text):
        return parse(found[2]), "\n" * found[0].count("\n") + text[found.end() :]
    found = _DOC_COMMENT.search(text)
    return parse(re.sub(r"(?m)^//! ?", "", found[1])) if found else {}, text


def parse(text: str) -> Table:
    try:
        table = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise BadInput(f"its manifest is not valid TOML: {error}") from None
    for key in ("package", "workspace", "patch", "target", *_KINDS):
        if not isinstance(table.get(key, {}), dict):
            raise BadInput(f"in its manifest, {key} must be a table")
    return table


class Workspace:
    """A project's files, with manifests that can be changed."""

    def __init__(self, project: Project, offered: Iterable[str] = ()) -> None:
        """A lone file gains as dependencies those of the `offered` crates that it names."""
        self.given = dict(project.files)
        self._files = dict(project.files)
        self._script = project.script
        self.is_lone_file = MANIFEST not in self._files
        package = _package_of(PurePosixPath(self._script), lambda it: self._files.get(str(it)))
        self.folder = package or PurePosixPath()
        """That of the script's package, which may be a member of the workspace."""
        if self.is_lone_file:
            self._manifests = {MANIFEST: self._wrap(offered)}
        else:
            self._manifests = dict(self._read_manifests())
        self._manifests[MANIFEST].setdefault("workspace", {})  # or cargo would look above it
        own_lock = self._files.pop(LOCK, None)
        self.lock = text_of(own_lock) if own_lock else None

    @property
    def dependencies(self) -> list[str]:
        """The crates that the manifests name."""
        return list(dict.fromkeys(name for name, _, _ in self._entries()))

    @property
    def members(self) -> list[str]:
        packages = (each.get("package", {}) for each in self._manifests.values())
        return [package["name"] for package in packages if "name" in package]

    @property
    def target(self) -> list[str]:
        """The cargo command that builds what the script stands for: a program, or else tests."""
        if self.is_lone_file:
            source = text_of(self._files[self._script])
            is_program = re.search(r"\bfn\s+main\b", source) or "#[test]" not in source
            return ["build"] if is_program else ["test", "--no-run"]
        script = PurePosixPath(self._script).relative_to(self.folder).as_posix()
        name = self._package.get("name")
        member = ["--package", name] if name and self.folder.parts else []
        if (found := _TARGET.fullmatch(script)) and found[1]:
            verb = ["test", "--no-run"] if found[1] == "tests" else ["build"]
            return [*verb, *member, _FLAGS[found[1]], found[2]]
        start = re.escape(f"{self.folder}/") if self.folder.parts else "" if name else "(.+/)?"
        own = [each for each in self._files if re.match(f"{start}(src/|{MANIFEST})", each)]
        is_program = script != "src/lib.rs" and any(
            re.match(rf"{start}src/(main\.rs|bin/)", each) or "bin" in self._manifests.get(each, ())
            for each in own
        )
        return ["build", *member] if is_program else ["test", "--no-run", *member]

    def untested(self) -> list[str]:
        """Return a note if a library's pass says less than that of `cargo test`."""
        if self.is_lone_file or self.target[0] != "test" or "--test" in self.target:
            return []
        own = (name for name in self._files if PurePosixPath(name).is_relative_to(self.folder))
        code = "\n".join(text_of(self._files[name]) for name in own if name.endswith(".rs"))
        return ["the library's doctests did not run"] if _DOCTEST.search(code) else []

    @property
    def default_program(self) -> str | None:
        name: str | None = self._package.get("default-run", self._package.get("name"))
        return name

    @property
    def _package(self) -> Table:
        package: Table = self._manifests.get(str(self.folder / MANIFEST), {}).get("package", {})
        return package

    def choose(self, name: str, origin: Mapping[str, str]) -> None:
        """Take a crate from `origin`: `version`, `path`, or `git` and `rev`. Features stay."""
        for crate, table, key in list(self._entries()):
            if crate == name:
                old = table[key] if isinstance(table[key], dict) else {}
                if "path" in old:
                    self._drop_member(name)
                dropped = _ORIGIN if "version" in origin else (*_ORIGIN, "registry")
                table[key] = {k: v for k, v in old.items() if k not in dropped} | dict(origin)
        patches = self._manifests[MANIFEST].get("patch", {}).get("crates-io", {})
        patches.pop(name, None)
        if "version" not in origin:  # for the crates that depend on it
            patch = self._manifests[MANIFEST].setdefault("patch", {})
            patch["crates-io"] = patches | {name: dict(origin)}

    def _drop_member(self, name: str) -> None:
        """Take the project's own copy of a crate out of the workspace, for another to replace."""
        workspace = self._manifests[MANIFEST]["workspace"]
        for path, manifest in list(self._manifests.items()):
            folder = PurePosixPath(path).parent
            is_needed = folder == self.folder or path == MANIFEST
            if manifest.get("package", {}).get("name") != name or is_needed:
                continue
            del self._manifests[path], self._files[path]
            for key in workspace.keys() & {"members", "default-members"}:
                workspace[key] = [it for it in workspace[key] if PurePosixPath(it) != folder]
            workspace["exclude"] = [*workspace.get("exclude", []), str(folder)]

    def from_registry(self, name: str) -> bool:
        """Whether the manifests name the crate, and always by a version."""
        named = [table[key] for crate, table, key in self._entries() if crate == name]
        return bool(named) and not any(
            isinstance(each, dict) and each.keys() & {"path", "git"} for each in named
        )

    def files(self) -> dict[str, File]:
        written = {name: tomlkit.dumps(table) for name, table in self._manifests.items()}
        return self._files | {name: File(text.encode()) for name, text in written.items()}

    def _wrap(self, offered: Iterable[str]) -> Table:
        manifest, source = header(text_of(self._files[self._script]))
        self._files[self._script] = File(source.encode())
        defaults = {"name": "script", "version": "0.0.0", "edition": "2021"}
        discovery = dict.fromkeys(("autobins", "autoexamples", "autotests", "autobenches"), False)
        package = defaults | discovery | {"build": False} | manifest.get("package", {})
        manifest |= {"package": package, "bin": [{"name": package["name"], "path": self._script}]}
        self._manifests = {MANIFEST: manifest}
        code = "\n".join(text_of(f) for name, f in self._files.items() if name.endswith(".rs"))
        code = re.sub(r"(?m)^\s*//.*", "", code)
        for name in offered:
            word = re.escape(name.replace("-", "_"))
            used = re.search(rf"(?<![\w])(?<!\w::){word}::|\b(?:use|crate) +{word}\b", code)
            if used and name not in self.dependencies:
                manifest.setdefault("dependencies", {})[name] = "*"
        return manifest

    def _read_manifests(self) -> Iterator[tuple[str, Table]]:
        for name, file in self._files.items():
            if PurePosixPath(name).name == MANIFEST:
                try:
                    yield name, parse(text_of(file))
                except BadInput as error:
                    if name == MANIFEST:  # another may be a test's data, and cargo will tell
                        raise BadInput(f"{name}: {error}") from None

    def _entries(self) -> Iterator[tuple[str, Table, str]]:
        """Yield each dependency's crate, with the table and the key that declare it."""
        for manifest in self._manifests.values():
            targets = manifest.get("target", {}).values()
            for parent in (manifest, manifest.get("workspace", {}), *targets):
                for table in (parent.get(kind, {}) for kind in _KINDS):
                    for key, entry in list(table.items()):
                        details = entry if isinstance(entry, dict) else {}
                        if not details.get("workspace"):
                            yield details.get("package", key), table, key
