"""What a case's own Python files say about a failure that a traceback does not."""

import ast
import re
import threading
import warnings
from collections.abc import Iterator, Mapping
from functools import lru_cache
from importlib.util import decode_source
from typing import NamedTuple

from compatlab.model.case import File

_FILENAME = "<a case's script>"
_PARSING = threading.Lock()  # before Python 3.12.3, two threads can corrupt each other's parse
_PRINTS_TRACEBACK = re.compile(r"\b(?:(?:print|format)_exc(?:eption)?|exception|exc_info)\b")
warnings.filterwarnings("ignore", module=_FILENAME)  # the cell has warned of its syntax already


class _Assertion(NamedTuple):
    lines: range
    text: str


class Handler(NamedTuple):
    """A `try` statement with an `except` block that prints the traceback."""

    lines: range
    """The lines of the `try` block."""
    exits: bool
    """Whether the `except` block then ends the script."""


class _Script(NamedTuple):
    assertions: list[_Assertion]
    handlers: list[Handler]
    exit_messages: list[str]
    """How each message begins that is given to `sys.exit` outside an `except` block."""


class Scripts:
    def __init__(self, files: Mapping[str, File]) -> None:
        self._sources = {name: file.content for name, file in files.items() if name.endswith(".py")}

    def assertion_at(self, path: str, line: int) -> str | None:
        """The whole assertion on that line. A traceback shows more or less of it by version.

        One that the file repeats word for word is numbered, from `#2` on.
        """
        assertions = self._script(path).assertions
        for index, assertion in enumerate(assertions):
            if line in assertion.lines:
                repeats = sum(each.text == assertion.text for each in assertions[:index])
                return f"{assertion.text} #{repeats + 1}" if repeats else assertion.text
        return None

    def handler_at(self, path: str, line: int) -> Handler | None:
        """The innermost `try` around that line that prints the traceback of what it catches."""
        around = [each for each in self._script(path).handlers if line in each.lines]
        return min(around, key=lambda each: len(each.lines), default=None)

    def exits_with(self, line: str) -> bool:
        """Whether a script gives this line to `sys.exit`, other than to sum up an exception."""
        sources = (source for source in self._sources.values() if re.search(rb"[Ee]xit\(", source))
        return any(line.startswith(tuple(_read(source).exit_messages)) for source in sources)

    def _script(self, path: str) -> _Script:
        names = [name for name in self._sources if f"/{path}".endswith(f"/{name}")]
        return _read(self._sources[max(names, key=len)] if names else b"")


NO_SCRIPTS = Scripts({})


@lru_cache(maxsize=64)
def _read(source: bytes) -> _Script:
    try:
        text = decode_source(source)
        with _PARSING:
            tree = ast.parse(text, _FILENAME)
        exit_messages = list(_exit_messages(tree))
        handlers = list(_handlers(tree))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return _Script([], [], [])  # written for another Python; the traceback's own line must do
    lines = text.encode().split(b"\n")
    assertions = [
        _assertion(node, lines)
        for node in ast.walk(tree)
        if isinstance(node, ast.Assert)
        or (isinstance(node, ast.Call) and _called(node).startswith("assert"))
    ]
    return _Script(sorted(assertions, key=lambda each: each.lines.start), handlers, exit_messages)


def _handlers(tree: ast.AST) -> Iterator[Handler]:
    for node in ast.walk(tree):
        if not isinstance(node, ast.Try):
            continue
        for block in node.handlers:
            if _PRINTS_TRACEBACK.search(ast.unparse(block)):
                exits = any(map(_is_exit, ast.walk(block)))
                yield Handler(range(node.lineno, node.handlers[0].lineno), exits)


def _is_exit(node: ast.AST) -> bool:
    return isinstance(node, ast.Call) and _called(node) in ("exit", "_exit", "SystemExit")


def _assertion(node: ast.Assert | ast.Call, lines: list[bytes]) -> _Assertion:
    last = node.end_lineno or node.lineno
    own = lines[node.lineno - 1 : last]
    own[-1] = own[-1][: node.end_col_offset]
    own[0] = own[0][node.col_offset :]
    return _Assertion(range(node.lineno, last + 1), " ".join(b" ".join(own).decode().split()))


def _called(call: ast.Call) -> str:
    if isinstance(call.func, ast.Attribute):
        return call.func.attr
    return call.func.id if isinstance(call.func, ast.Name) else ""


def _exit_messages(node: ast.AST) -> Iterator[str]:
    if isinstance(node, ast.Call) and _called(node) in ("exit", "SystemExit") and node.args:
        given = node.args[0]
        first = given.values[0] if isinstance(given, ast.JoinedStr) and given.values else given
        if isinstance(first, ast.Constant) and isinstance(first.value, str) and first.value.strip():
            yield first.value.strip()
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, ast.ExceptHandler):
            yield from _exit_messages(child)
