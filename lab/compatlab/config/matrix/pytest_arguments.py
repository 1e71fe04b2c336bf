"""Picks, from a project's own pytest command, the arguments that decide what runs and how."""

import posixpath
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from compatlab.model.case import PROJECT_FOLDER

SCRATCH = "<tox>"
"""Stands for a folder that only tox's run has."""

_DROPPED_FLAG = re.compile(
    r"-[vqxls]+|-r\w+|--(verbose|quiet|exitfirst|showlocals|pdb|no-header|no-cov[\w-]*"
    r"|cov-(append|branch|reset))"
)
_DROPPED_WITH_VALUE = re.compile(
    r"-r|--(tb|color|basetemp|junit-?xml|junit-prefix|durations(-min)?|maxfail|html|cov(-[\w-]+)?)"
)
"""With `_DROPPED_FLAG`, what only shapes a report, or stops the tests early."""
_TAKES_A_VALUE = re.compile(
    r"-[kmcnpoW]|--(ignore(-glob)?|deselect|rootdir|confcutdir|doctest-glob"
    r"|numprocesses|maxprocesses|dist)"
)

_PYTHON = re.compile(r"(python|pypy)[\d.t]*(\.exe)?")
_PYTHON_OPTIONS = re.compile(r"-([abd-ln-zA-VYZ]*)(?:([mcWX])(.*))?")
"""Options without a value, and then at most one that takes the rest, or the next word."""
_OF_EVERY_CELL = "BEIPqsu"
"""Python's options that only isolate it or shape its output, which a cell sees to itself."""


class Arguments(NamedTuple):
    options: tuple[str, ...] = ()
    paths: tuple[str, ...] = ()
    """Files and folders, as seen from the project's top."""
    not_followed: tuple[str, ...] = ()


def split(words: Sequence[str], cwd: str, folder: Path) -> Arguments:
    """Sort the words after `pytest`. `cwd` is where it starts, and `folder` the real project."""
    options: list[str] = []
    paths: list[str] = []
    pending = list(words)
    while pending:
        word = pending.pop(0)
        name, equals, _ = word.partition("=")
        if _DROPPED_WITH_VALUE.fullmatch(name) and not _DROPPED_FLAG.fullmatch(word):
            if not equals and pending and not pending[0].startswith("-"):
                pending.pop(0)
        elif _TAKES_A_VALUE.fullmatch(word) and pending:
            options += [word, pending.pop(0)]
        elif path := _path_in_project(word, cwd, folder):
            paths.append(path)
        elif not _DROPPED_FLAG.fullmatch(word):
            options.append(word)
    if any(SCRATCH in word for word in options):
        return Arguments(not_followed=(f"the arguments `{' '.join(options)}`",))
    if not paths and "--pyargs" not in options and cwd.startswith(f"{PROJECT_FOLDER}/"):
        paths.append(cwd.removeprefix(f"{PROJECT_FOLDER}/"))
    return Arguments(tuple(word.replace(PROJECT_FOLDER, ".") for word in options), tuple(paths))


def python_flags(command: Sequence[str]) -> tuple[tuple[str, ...], list[str]]:
    """Return the interpreter's options in a command that starts one, and those that no cell has."""
    starts = (n for n, it in enumerate(command) if _PYTHON.fullmatch(posixpath.basename(it)))
    words = command[next(starts, len(command)) + 1 :]
    flags: list[str] = []
    others: list[str] = []
    pending = list(words)
    while pending and pending[0].startswith("-"):
        word = pending.pop(0)
        if not (found := _PYTHON_OPTIONS.fullmatch(word)):
            return tuple(flags), [*others, word]
        letters, last, value = found.groups("")
        flags += [f"-{it}" for it in letters if it in "bO"]
        others += [f"-{it}" for it in letters if it not in f"bO{_OF_EVERY_CELL}"]
        if last in ("m", "c"):
            break
        if last and (value or pending):
            flags.append(f"-{last}{value or pending.pop(0)}")
    return tuple(flags), others


def _path_in_project(word: str, cwd: str, folder: Path) -> str | None:
    name, colons, rest = word.partition("::")
    whole = name if name.startswith(PROJECT_FOLDER) else posixpath.join(cwd, name)
    path = posixpath.normpath(whole.replace(PROJECT_FOLDER, ".", 1))
    is_path = name and not name.startswith("-") and (folder / path).exists()
    return f"{path}{colons}{rest}" if is_path else None
