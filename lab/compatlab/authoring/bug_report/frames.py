"""Reads the frames of a pasted traceback, for the packages that it names and the code it shows."""

import ast
import re
from typing import NamedTuple

from compatlab.authoring.bug_report import snippets
from compatlab.authoring.bug_report.quote import Quote, without_prefixes
from compatlab.config import well_known
from compatlab.config.suite import parse

_FRAME = re.compile(
    r"""\s*(?:File "(?P<a>.+)", line \d+|(?:File )?(?P<b>\S.*\.py):\d+[:,]?|(?P<c>\S+\.py)"""
    r"|Cell In ?\[\d*\], line \d+|<ipython-input-[\w-]+>)(?:,? in (?P<function>[\w.<>]+).*)?$"
)
"""As Python, pytest and IPython write one."""
_MARKED_LINE = re.compile(r"-*> *\d+ (.*)")
_INSTALLED = re.compile(r".*/(?:site|dist)-packages/([\w/]+?)(?:/__init__)?\.pyx?$")
_OF_PYTHON = re.compile(r"(?i)/lib/python[\d.]+t?/|/python\d*/lib/|^<frozen|/bin/[^./]+$|\.exe/")
"""The standard library, and the launchers of installed programs."""
_MISSING_NAME = re.compile(r"ImportError: cannot import name '(\w+)' from '([\w.]+)'")


class Frame(NamedTuple):
    module: str
    """The installed module that it is in. Empty for the reporter's own code."""
    function: str
    source: str

    @property
    def package(self) -> str:
        return self.module.partition(".")[0]


class Reproducer(NamedTuple):
    code: str
    packages: list[str]
    """The top-level modules of the frames that the code leads to, outermost first."""


def read(traceback: str) -> list[Frame]:
    """Return the frames outside the standard library, outermost first."""
    lines = without_prefixes(traceback).split("\n")
    starts = [(i, found) for i, line in enumerate(lines) if (found := _FRAME.match(line[:1000]))]
    frames = []
    for (start, found), end in zip(starts, [*(i for i, _ in starts[1:]), None], strict=False):
        path = re.sub(r"\\+", "/", found["a"] or found["b"] or found["c"] or "")
        below = lines[start + 1 : end]
        marked = [each[1] for line in below if (each := _MARKED_LINE.match(line))]
        source = "".join(marked[:1] or [line for line in below[:1] if line.startswith(" ")])
        installed = _INSTALLED.match(path)
        if installed or not _OF_PYTHON.search(path):
            module = installed[1].replace("/", ".") if installed else ""
            frames.append(Frame(module, found["function"] or "", source.strip()))
    return frames


def projects(failure: Quote) -> list[str]:
    """Return the projects that a failure's frames lie in or import, judging by their names."""
    found = read(failure.traceback)
    modules = [name for each in found for name in (each.module, *snippets.imports(each.source))]
    outside = (
        each for each in modules if each.partition(".")[0] not in well_known.STANDARD_MODULES
    )
    return list(dict.fromkeys(well_known.providers(each)[0] for each in outside if each))


def reproducer(failure: Quote, text: str) -> Reproducer | None:
    """Return the import or the call that a failure shows, if it can run by itself.

    A name in a call stands for a module if `text`, the report, gives a version for it.
    """
    released = re.findall(r"(?<![\w.-])(\w{2,40})(?:[ =]+| version )v?\d+\.\d", text.lower())
    frames = read(failure.traceback)
    last_own = max((i for i, frame in enumerate(frames) if not frame.module), default=-1)
    inner = frames[last_own + 1 :]
    packages = list(dict.fromkeys(frame.package for frame in inner))
    if last_own >= 0 and (code := _standalone(frames[last_own].source, packages, released)):
        return Reproducer(code, packages)
    for index, frame in enumerate(inner):
        if frame.function == "<module>" and not frame.module.endswith("__main__"):
            packages = list(dict.fromkeys(each.package for each in inner[index:]))
            return Reproducer(f"import {frame.module}", packages)
    if missing := _MISSING_NAME.match(failure.exception):
        return Reproducer(f"from {missing[2]} import {missing[1]}", [])
    return None


def _standalone(source: str, packages: list[str], released: list[str]) -> str:
    """Return a line of the reporter's code with its imports, unless it needs their variables."""
    source = re.sub(r"^return\b *| *\($", "", source)
    if re.fullmatch(r"from \w[\w.]* import", source):  # the names were on further lines
        return f"import {source.split()[1]}"
    tree = parse(source)
    if tree is None or snippets.imports(source):
        return source if tree else ""
    calls = [node.func for node in ast.walk(tree) if isinstance(node, ast.Call)]
    functions = {each.id for each in calls if isinstance(each, ast.Name)}
    missing = snippets.names(source).missing
    modules = sorted(missing & {*packages, *released, *well_known.PROJECTS} - functions)
    unknown = {name for name in missing - {*modules} if not snippets.usual_import(name)}
    if not missing or not unknown <= (functions if packages else set()):
        return ""
    imports = dict.fromkeys([*modules, *(packages[:1] if unknown else [])])
    return "\n".join([*(f"import {each}" for each in imports), source])
