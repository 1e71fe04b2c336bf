"""Reads from a script's name and text how to start it, and what its header requires."""

import codecs
import re
import shlex
from pathlib import PurePosixPath
from typing import NamedTuple

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from compatlab.config import suite, values
from compatlab.config.document import decode, inside, parse
from compatlab.errors import BadInput

_HEADER = re.compile(r"^# /// script[ \t]*\n((?:#(?: .*)?\n)*?)# ///[ \t]*$", re.MULTILINE)
_COMPILERS = {".c": "cc", ".cc": "c++", ".cpp": "c++"}


class Script(NamedTuple):
    content: bytes
    """Without a BOM or CRLF, which a shell rejects, and never UTF-16, which Python rejects."""
    command: tuple[str, ...] = ()
    """Empty for Python, which the cell's interpreter runs."""
    requires: tuple[str, ...] = ()
    requires_python: str | None = None
    pytest_options: list[str] | None = None
    """Set for a file of tests, which pytest must run."""


def read(name: str, content: bytes) -> Script:
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        content = decode(content).encode()
    content = content.removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n")
    if b"\n" not in content:
        content = content.replace(b"\r", b"\n")
    text = content.decode(errors="replace")
    suffix = PurePosixPath(name).suffix.lower()
    interpreter = _shebang(text)
    if suffix == ".py" or (interpreter and interpreter[0].startswith("python")):
        with inside("its PEP 723 header"):
            requires, python = _header(text)
        options = suite.pytest_options(text) if suffix == ".py" else None
        needs_pytest = options is not None or suite.calls_pytest(text)
        return Script(content, (), (*requires, *["pytest"] * needs_pytest), python, options)
    path = f"./{name}"
    if suffix in _COMPILERS:
        line = f'{_COMPILERS[suffix]} {shlex.quote(path)} -o program -lm && exec ./program "$@"'
        return Script(content, ("sh", "-c", line, "sh"))
    if interpreter or suffix in (".sh", ".bash"):
        return Script(content, (*(interpreter or [suffix[1:]]), path))
    raise BadInput(
        "cannot tell how to run it; use a .py, .c, .cpp or .sh file, a #! line, or `command`"
    )


def _shebang(text: str) -> list[str]:
    """The interpreter by its bare name, since Android keeps it in another folder."""
    words = text.partition("\n")[0][2:].split() if text.startswith("#!") else []
    if words and words[0].endswith("/env"):
        words = [word for word in words[1:] if word != "-S"]
    return [PurePosixPath(words[0]).name, *words[1:]] if words else []


def _header(text: str) -> tuple[tuple[str, ...], str | None]:
    found = _HEADER.search(text)
    if not found:
        return (), None
    table = parse("\n".join(line[2:] for line in found[1].splitlines()))
    requires = table.get("dependencies", [])
    python = str(table.get("requires-python", ""))
    try:
        SpecifierSet(python)
    except InvalidSpecifier:
        raise BadInput(
            f"requires-python {python!r} is not valid; write one like '>=3.10'"
        ) from None
    listed = requires if isinstance(requires, list) else [requires]
    return tuple(values.requirement(str(each)) for each in listed), python or None
