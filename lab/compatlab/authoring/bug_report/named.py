"""Finds the packages that a report names, for when its code has no imports or there is no code."""

import re
from collections.abc import Collection

from compatlab.authoring.bug_report.quote import Quote, class_of
from compatlab.config import well_known

_NAME = r"(?<![\w./\\-])([A-Za-z][\w-]{1,40})"
_NUMBER = r"v?\d+\.\d"
_BESIDE_A_NUMBER = re.compile(rf"(?i){_NAME}(?: version)?[ :=<>(]+{_NUMBER}")
_PINNED = re.compile(rf"{_NAME} ?== ?\d+\.\d+")
_IN_A_FORM = re.compile(rf"(?im)^[ #+-]*{_NAME} version:?\s+(?:\$.*\s+)?{_NUMBER}")
_PATH = re.compile(r"(?:site|dist)-packages[/\\]+([A-Za-z][\w/\\]*?)(?:[/\\]+__init__)?\.py\b")
_NOT_PACKAGES = """
    alpine anaconda app application browser centos chrome clang client cmake compiler conda cpython
    cuda cudnn current database debian docker driver fedora firefox gcc glibc installed java kernel
    latest lib library linux mac macos module my node openssl os osx package platform poetry pypy
    python python3 server system the ubuntu windows xcode
"""
"""What else a report's form gives a version for."""
_TOOLS = {"pip", "pytest", "setuptools", "uv", "virtualenv", "wheel", "build"}


def projects(text: str) -> list[str]:
    """Return the projects that a text gives a version for, in order.

    Any word may stand before a number. So one that is not a well-known project counts only in a
    pin, in a form's "NAME version", or if the text also uses it as a module.
    """
    text = re.sub(r"https?://\S+|[`*]", "", text)
    certain = {*map(well_known.project_called, _PINNED.findall(text) + _IN_A_FORM.findall(text))}
    certain |= {*map(well_known.project_called, re.findall(r"(?<![\w.])(\w+)\.\w+\(", text))}
    found = [*_BESIDE_A_NUMBER.findall(text), *_IN_A_FORM.findall(text)]
    others = {*_NOT_PACKAGES.split(), *well_known.STANDARD_MODULES}
    return [
        name
        for name in dict.fromkeys(map(well_known.project_called, found))
        if name in well_known.PROJECTS or (name in certain and name not in others)
    ]


def to_build(text: str) -> str | None:
    """Return the project that is likeliest to be the subject of a build log that names none."""
    return next((name for name in projects(text) if name not in _TOOLS), None)


def to_import(failure: Quote, text: str, chosen: Collection[str]) -> str | None:
    """Return the module whose import is likeliest to show a failure.

    That is a module that an import's error names, one whose installed file the text names, or a
    project's top module. `chosen` are the projects that the user or the reporter installs.
    """
    paths = [re.sub(r"[/\\]+", ".", path) for path in _PATH.findall(text)]
    paths = [each for each in paths if not each.endswith("__main__")]
    paths = [each for each in paths if well_known.providers(each)[0] not in _TOOLS]
    named = [name for name in [*chosen, *projects(text)] if name not in _TOOLS]
    is_of_import = class_of(failure.exception) in ("ImportError", "ModuleNotFoundError")
    dotted = re.findall(r"(?<![\w./\\])[A-Za-z]\w*(?:\.[a-z_]\w*)+", failure.exception)
    in_message = [
        each
        for each in dotted
        if is_of_import and well_known.providers(each)[0] in {*named, *well_known.PROJECTS}
    ]
    own = [well_known.module_of(name) for name in named]
    return next(iter([*paths, *own[: len({*chosen} - _TOOLS)], *in_message, *own]), None)
