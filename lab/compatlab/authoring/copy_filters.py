"""Recognises what is never copied with a script unasked: secrets, personal folders, checkouts."""

import os
import re
from collections.abc import Collection
from functools import cached_property
from pathlib import Path, PurePosixPath

from compatlab.config.lab import HIDDEN_STORE
from compatlab.config.project_layout import is_project, settings_text

_SECRET_NAME = re.compile(
    r"\.env(?:\.(?!example|sample|template).+|rc)?|.+\.env|[._]netrc|\.(?:pypirc|npmrc|pgpass|htpasswd)"
    r"|\.(?:ssh|aws|azure|gnupg|kube|docker)|id_(?:rsa|dsa|ecdsa|ed25519)|.+\.(?:key|p12|pfx|kdbx)"
    r"|(?:.*[._-])?(?:secrets?|credentials?|passwords?|token|api[_-]?keys?)(?:\.(?!(?:pyc?|[ch](?:pp)?|cc|rs|go)$)\w+)?"
    r"|client_secret.*\.json",
    re.IGNORECASE,
)
_PRIVATE_KEY = re.compile(rb"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(?:\s|\\n)+[A-Za-z0-9+/]")
_PERSONAL = {
    "Desktop",
    "Documents",
    "Downloads",
    "Library",
    "Movies",
    "Music",
    "Pictures",
    "Videos",
}
_CLUTTER = {"__pycache__", ".git", ".DS_Store", ".nox", ".tox", ".pytest_cache", HIDDEN_STORE}
_PROJECT_NAME = re.compile(r"""\bname\s*=\s*["']?([\w.-]+)""")
_NOT_SHIPPED = {"setup", "conftest", "noxfile", "test", "tests", "testing", "examples", "docs"}
_MODULE_SUFFIXES = (".py", ".pyc", ".so", ".pyd")


def is_clutter(path: Path) -> bool:
    """Whether a tool made it for its own use: a cache, a virtual environment or a store."""
    is_store = os.path.isdir(path / "runs") and os.path.isdir(path / "snapshots")
    return path.name in _CLUTTER or is_store or os.path.isfile(path / "pyvenv.cfg")


def is_secret_name(name: str, path: Path) -> bool:
    parts = (*PurePosixPath(name).parts, Path(os.path.realpath(path)).name)
    return name in ("secrets.py", "credentials.py") or any(map(_SECRET_NAME.fullmatch, parts))


def holds_private_key(content: bytes) -> bool:
    return _PRIVATE_KEY.search(content) is not None


def is_personal(path: Path) -> bool:
    """Whether it is the home folder, one above it, Documents and the like, or a user's settings."""
    real, home = Path(os.path.realpath(path)), Path.home().resolve()
    if home.is_relative_to(real):
        return True
    return real.parent == home and (real.name in _PERSONAL or real.name.startswith("."))


class WorkingCopies:
    """Finds the files that a script could import in place of an installed package."""

    def __init__(self, root: Path, installed: Collection[str], script: str) -> None:
        self._root = root
        self._script = script
        self._projects = {_module(name): name for name in installed}
        self._shipped: dict[Path, dict[str, str]] = {}

    def named_alike(self, name: str) -> str | None:
        """The package that has the very name of this top-level module or folder."""
        top = PurePosixPath(name).parts[0]
        package = self._projects.get(_module(top.removesuffix(".py")))
        return package if package and self._is_importable(top) else None

    def package_of(self, name: str) -> str | None:
        """The package of which this path is a copy, at any depth: sys.path may lead anywhere."""
        folder = PurePosixPath()
        for part in PurePosixPath(name).parts if self._projects else ():
            names = self._usual_names | self._shipped_from(self._root / folder)
            package = names.get(_module(part.partition(".")[0]))
            if package and self._is_importable(str(folder / part)):
                return package
            folder /= part
            if os.path.isfile(self._root / folder / "__init__.py") and part != "src":
                break  # what lies within a package is imported by that package's name
        return None

    @cached_property
    def _usual_names(self) -> dict[str, str]:
        """The likely module of each package: `python-zzy` and `py-zzy` install `zzy`."""
        bare = {
            re.sub(r"^(?:python|py)_|_(?:python|py)$", "", m): p for m, p in self._projects.items()
        }
        return {m: p for m, p in bare.items() if m not in ("utils", "util")} | self._projects

    def _is_importable(self, name: str) -> bool:
        path = self._root / name
        files = path.rglob("*.*") if os.path.isdir(path) else [path]
        return any(each.suffix in _MODULE_SUFFIXES for each in files)

    def _shipped_from(self, folder: Path) -> dict[str, str]:
        """The modules in a package's checkout, which may have any name: PyYAML's is `yaml`."""
        if folder not in self._shipped:
            is_source = folder.name in ("src", "lib", "python") and not is_project(folder)
            settings = settings_text(folder.parent if is_source else folder)
            names = map(_module, _PROJECT_NAME.findall(settings))
            package = next((self._projects[name] for name in names if name in self._projects), None)
            modules = self._modules_in(folder, package, settings, is_source) if package else []
            self._shipped[folder] = dict.fromkeys(map(_module, modules), package or "")
        return self._shipped[folder]

    def _modules_in(self, folder: Path, package: str, settings: str, is_source: bool) -> list[str]:
        own = self._root / self._script
        found = {p.name.partition(".")[0]: p for p in sorted(folder.iterdir()) if p != own}
        found = {m: p for m, p in found.items() if m not in _NOT_SHIPPED and m != "src"}
        packages = [m for m, p in found.items() if is_source or os.path.isfile(p / "__init__.py")]
        single = [m for m, p in found.items() if p.suffix in _MODULE_SUFFIXES]
        if len(single) == 1 and not packages and not (folder / "src").is_dir():
            return single
        words = set(re.findall(r"\w+", settings))
        return packages + [m for m in single if m in words or f"py{m}" == _module(package)]


def _module(name: str) -> str:
    return re.sub(r"[-_.]+", "_", name).lower()
