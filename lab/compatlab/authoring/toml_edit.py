"""Changes TOML files that people wrote, and keeps their comments and their layout."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.items import AoT, Array

import compatlab
from compatlab.files import write_atomically

_STRINGS = (r'"{3}(?:\\.|[^\\])*?"{3,5}', r"'{3}.*?'{3,5}", r'"(?:\\.|[^"\\])*"', r"'[^']*'")
_STRING_OR_COMMENT = re.compile("|".join([*_STRINGS, r"(#[^\n]*)"]), re.DOTALL)
_GONE = "compatlab-removes-this-table"


def is_installed(root: Path) -> bool:
    """Whether a folder is the lab inside the installed package, which an upgrade replaces."""
    return root.resolve().is_relative_to(Path(compatlab.__file__).resolve().parent)


def find_key(table: Mapping[str, Any], key: str) -> str:
    """The key as the file spells it, since the lab ignores letter case in keys."""
    return next((each for each in table if each.strip().lower() == key), key)


def assignment(pair: tuple[str, Any]) -> str:
    """`pkg.numpy = "2.0.0"`: a dotted key, with quotes only where TOML needs them."""
    key = ".".join(tomlkit.key(part).as_string() for part in pair[0].split("."))
    return f"{key} = {tomlkit.item(pair[1]).as_string()}"


def tables_of(document: tomlkit.TOMLDocument, key: str) -> AoT | Array:
    """The list of tables under `key`. A single table is turned into a list of one."""
    key = find_key(document, key)
    found = document[key]
    if isinstance(found, dict):
        document[key] = [found]
        found = document[key]
    assert isinstance(found, AoT | Array)
    return found


def append_tables(text: str, key: str, tables: Sequence[Mapping[str, Any]]) -> str:
    if not tables:
        return text
    document = tomlkit.parse(text)
    key = find_key(document, key)
    present = tables_of(document, key) if key in document else None
    if isinstance(present, Array):
        for table in tables:
            inline = tomlkit.inline_table()
            inline.update(table)
            present.append(inline)
        return document.as_string()
    added = [f"[[{key}]]\n" + "\n".join(map(assignment, table.items())) for table in tables]
    return "\n\n".join([document.as_string().rstrip(), *added]).lstrip() + "\n"


def remove_tables(text: str, key: str, numbers: Collection[int]) -> str:
    """Removes tables from a list by their positions, and keeps their comments.

    tomlkit counts the comment above a table as part of the table before it, so each table is
    emptied and marked, and its header is then cut from the text.
    """
    if not numbers:
        return text
    document = tomlkit.parse(text)
    tables = tables_of(document, key)
    for number in sorted(numbers, reverse=True):
        if isinstance(tables, Array):
            del tables[number]
            continue
        table = tables[number]
        kept = [f"{comment}\n" for comment in _comments(table)]
        for name in list(table):
            del table[name]
        table.trivia.comment, table.trivia.comment_ws = f"# {_GONE}", " "
        table.trivia.trail = "\n" + "".join(kept)
    text = re.sub(rf"(?m)^.*# {_GONE}\n", "", document.as_string())
    return text.rstrip() + "\n"


def _comments(table: Any) -> list[str]:
    """The comments within and beside a table's values, which would be deleted with them."""
    found = [table.trivia.comment]
    for key, item in table.value.body:
        if key is not None:
            found += [item.trivia.comment, *_comments_in(item.as_string())]
    return list(filter(None, found))


def _comments_in(text: str) -> list[str]:
    return [comment.rstrip() for comment in _STRING_OR_COMMENT.findall(text) if comment]


def with_comments_of(before: str, after: str) -> str:
    """Returns `after`, followed by any comment of `before` that the edit lost."""
    lost = Counter(_comments_in(before)) - Counter(_comments_in(after))
    return "\n".join([after, *lost.elements(), ""]) if lost else after


def rewrite(path: Path, text: str) -> None:
    """Replaces a file atomically, and keeps its line ends and its permissions."""
    path = path.resolve()
    mode = path.stat().st_mode
    newline = "\r\n" if b"\r\n" in path.read_bytes() else "\n"
    write_atomically(path, text.replace("\n", newline).encode())
    path.chmod(mode)
