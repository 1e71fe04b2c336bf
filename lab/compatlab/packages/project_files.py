"""Chooses the files of a local project that its build gets."""

import contextlib
import json
import re
import tomllib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from compatlab import git
from compatlab.cache import ENTRIES
from compatlab.files import text_or_empty

HIDDEN_STORE = ".compatlab-reports"
"""The default store of a Python project, whose build might take reports/ for a package."""
LAB_FOLDER = "compat-lab"
"""Holds the lab where a build might take cases/ and matrix/ for packages."""

STORE_GITIGNORE = "/*\n!/.gitignore\n!/recorded/\n"
"""What `init` writes into a store that does not exist yet."""
SITE_LOCK, SITE_MANIFEST = ".compatlab-lock", ".compatlab-files"
"""In the folder of a dashboard. The second lists the files that the lab wrote there."""

_TOOL_OUTPUT = re.compile(
    r"\.(git|hg|venv|nox|tox|eggs|hypothesis|idea|vscode|DS_Store|\w+_cache)"
    r"|\.coverage(\..*)?|__pycache__|.*\.egg-info"
)
_ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta", "CACHEDIR.TAG")
_STORE_PARTS = ("runs", "snapshots", "logs", "site", "recorded")
_BUILD_FOLDER = re.compile(r"build|dist|target|_skbuild|builddir|wheelhouse|node_modules")
_OBJECT_FILE = re.compile(r".*\.(o|obj|pyc|pyd|(cpython-[^.]*|pypy[^.]*|abi3)\.so)")
_BINARY_OR_LOG = re.compile(r".*\.(a|so(\.\d+)*|dylib|dll|whl|log|sqlite3?|db)")
_SECRET = re.compile(r"\.env(\..*)?|\.envrc|\.netrc|\.pypirc|\.ssh|\.aws|id_(rsa|ecdsa|ed25519)")
_LIKELY_SECRET = re.compile(
    r".*\.(pem|key|p12|pfx|env)|(.*[_.-])?(secret|credential|password)s?([_.-].*)?"
    r"|(.*[_.-])?tokens?(\.(txt|json))?|local_settings\.py",
    re.IGNORECASE,
)
_SOURCE = re.compile(r".*\.(pyi?|pyx|px[di]|[ch](pp|xx)?|cc|hh|cu|rs|f(90)?|inc?)")
_BUILD_SCRIPTS = ("setup.py", "setup.cfg", "MANIFEST.in", "meson.build", "CMakeLists.txt")
_BACKENDS = ("setuptools", "setuptools_scm", "flit", "poetry", "pdm", "maturin", "scikit-build")
_LARGEST_IGNORED = 20 << 20


class ProjectFiles(NamedTuple):
    taken: tuple[str, ...]
    left_out: tuple[str, ...]
    """What was not taken, apart from environments, caches and the lab's own folders."""


def project_files(root: Path, cache: Path) -> ProjectFiles:
    """Returns the files that git sees, new ones too, and ignored files that look like source."""
    chooser = _Chooser(root, cache)
    found = sorted(chooser.walk(root, visible=not chooser.visible))
    return ProjectFiles(
        tuple(name for name, taken in found if taken),
        tuple(name for name, taken in found if not taken),
    )


class _Chooser:
    def __init__(self, root: Path, cache: Path) -> None:
        self.root, self.cache = root, cache
        self.tracked = _with_parents(_git_files(root, "--cached"))
        self.visible = _git_files(root, "--cached", "--others", "--exclude-standard")
        self.holds_visible = _with_parents(self.visible)
        self.is_fetched = root.is_relative_to(cache / ENTRIES)
        """Whether it is an sdist or a commit that the lab fetched, whose files are all public."""
        self.build_settings = _build_settings(root)
        self.written: set[Path] = set()
        """The lab's files that the walk has found in folders that may hold the project's too."""

    def walk(self, folder: Path, visible: bool) -> Iterator[tuple[str, bool]]:
        """Yields each name, and whether it is taken. `visible` marks a folder that git skips."""
        own = self._lab_entries(folder)
        rendered = text_or_empty(folder / SITE_MANIFEST).splitlines()
        self.written.update(folder / name for name in rendered)
        for path in folder.iterdir():
            name = path.relative_to(self.root).as_posix()
            if path.name in own or path in self.written or self._is_tool_output(path, name):
                continue
            ignored = not visible and name not in self.holds_visible
            is_public = self.is_fetched or name in self.tracked
            if not is_public and not self._is_wanted(path, ignored):
                yield f"{name}/" if path.is_dir() else name, False
            elif path.is_file():
                yield name, True
            elif path.is_dir() and path.resolve() not in (
                folder.resolve(),
                *folder.resolve().parents,
            ):
                yield from self.walk(path, visible or name in self.visible)

    def _is_tool_output(self, path: Path, name: str) -> bool:
        if name in self.tracked:
            return False
        marked = path.is_dir() and any((path / mark).exists() for mark in _ENVIRONMENT_MARKS)
        return marked or bool(_TOOL_OUTPUT.fullmatch(path.name)) or path.resolve() == self.cache

    def _is_wanted(self, path: Path, ignored: bool) -> bool:
        """Whether to take a file or folder that git does not track."""
        name, at_top = path.name, path.parent == self.root
        is_package = path.is_dir() and (path / "__init__.py").exists()
        if _SECRET.fullmatch(name) or _OBJECT_FILE.fullmatch(name):
            return False
        if path.is_dir() and _BUILD_FOLDER.fullmatch(name) and not is_package:
            # Inside a package, such a folder holds what it ships, such as a bundled front end.
            shipped = any((up / "__init__.py").exists() for up in self._folders_above(path))
            if at_top or (ignored and (not shipped or name == "node_modules")):
                return False
        if not ignored:
            return True
        if name.startswith(".") or _LIKELY_SECRET.fullmatch(name) or _BINARY_OR_LOG.fullmatch(name):
            return False
        if path.is_file():
            cythonized = path.suffix in (".c", ".cpp") and path.with_suffix(".pyx").exists()
            if cythonized or path.stat().st_size > _LARGEST_IGNORED:
                return False
        mentioned = re.search(rf"(?<![\w.-]){re.escape(name)}(?![\w.-])", self.build_settings)
        return not at_top or is_package or bool(mentioned or _SOURCE.fullmatch(name))

    def _folders_above(self, path: Path) -> list[Path]:
        return [self.root / each for each in path.relative_to(self.root).parents]

    def _lab_entries(self, folder: Path) -> set[str]:
        """Returns the names in the folder that belong to a store or a lab, not to the project."""
        own = {HIDDEN_STORE, LAB_FOLDER, SITE_LOCK, SITE_MANIFEST}
        if text_or_empty(folder / ".gitignore") == STORE_GITIGNORE:
            own.add(".gitignore")
        if any(folder.glob("runs/*/plan-*.json")) or any(
            folder.glob("recorded/runs/*/plan-*.json")
        ):
            own.update(_STORE_PARTS)
            self.written.update(folder.glob("tests/[0-9a-f][0-9a-f]/*.gz"))
        cases, matrix = folder / "cases", folder / "matrix"
        has_profiles = matrix.is_dir() and {it.suffix for it in matrix.iterdir()} == {".toml"}
        if any(cases.glob("*/case.toml")) or (has_profiles and cases.is_dir()):
            names = ["cases", "matrix"] if any(matrix.glob("*.toml")) else ["cases"]
            own.update(
                name
                for name in names
                if f'"{name}"' not in self.build_settings
                and not (folder / name / "__init__.py").exists()
            )
        return own


def _git_files(root: Path, *which: str) -> set[str]:
    listed = git.output("ls-files", "-z", *which, folder=root) or ""
    return {name.rstrip("/") for name in listed.split("\0") if name}


def _with_parents(names: set[str]) -> set[str]:
    return names | {str(parent) for name in names for parent in PurePosixPath(name).parents}


def _build_settings(root: Path) -> str:
    """Returns the text in which the project's build names files and folders."""
    texts = [text_or_empty(root / name) for name in _BUILD_SCRIPTS]
    with contextlib.suppress(ValueError, AttributeError):  # the build reports a bad file
        project = tomllib.loads(text_or_empty(root / "pyproject.toml"))
        tools = project.get("tool", {})
        tables = [project.get("project"), *map(tools.get, _BACKENDS)]
        tables += [tools.get("hatch", {}).get(key) for key in ("build", "version")]
        texts.append(json.dumps(tables, default=str))
    return "\n".join(texts)
