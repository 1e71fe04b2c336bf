"""Recognises a user's Python project, so that the lab's folders do not break its build."""

import re
import tomllib
from pathlib import Path

from compatlab.files import text_or_empty

PROJECT_FILES = ("pyproject.toml", "setup.cfg", "setup.py")

_LISTS_ITS_CODE = re.compile(r"\b(?:packages|py_modules|package_dir|ext_modules)\s*=")


def is_project(folder: Path) -> bool:
    return any((folder / name).is_file() for name in PROJECT_FILES)


def is_in_project(folder: Path) -> bool:
    """Whether the folder is a project's top, its src/, or one of its packages."""
    while (folder / "__init__.py").is_file() or folder.name == "src":
        if is_project(folder) or folder == folder.parent:
            break
        folder = folder.parent
    return is_project(folder)


def settings_text(folder: Path) -> str:
    """The text of all the project's build files. Empty if the folder is not a project."""
    return "\n".join(text_or_empty(folder / name) for name in PROJECT_FILES)


def discovers_folders(folder: Path) -> bool:
    """Whether setuptools would take a new folder at the project's top for one of its packages.

    It does so in a flat layout whose packages are not listed, and then refuses to build.
    """
    legacy = text_or_empty(folder / "setup.cfg") + text_or_empty(folder / "setup.py")
    try:
        table = tomllib.loads(text_or_empty(folder / "pyproject.toml"))
        backend = table.get("build-system", {}).get("build-backend", "setuptools")
        settings = table.get("tool", {}).get("setuptools", {})
        builds = "project" in table or "build-system" in table or "setup(" in legacy
        if not (builds and backend.startswith("setuptools")):
            return False
        if isinstance(packages := settings.get("packages"), dict):
            find = packages.get("find", {})
            everywhere = find.get("where", ["."]) == ["."] and "include" not in find
            return everywhere and bool(find.get("namespaces", True))
        listed = settings.keys() & {"packages", "py-modules", "package-dir"}
    except (ValueError, AttributeError, RecursionError):  # its own build will say what is wrong
        return False
    return not (listed or _LISTS_ITS_CODE.search(legacy) or (folder / "src").is_dir())
