"""Changes TOML files that people wrote, and keeps their comments and their layout."""

import os
import re
import shutil
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.items import AoT, Array

import compatlab

_STRINGS = (r'"{3}(?:\\.|[^\\])*?"{3,5}', r"'{3}.*?'{3,5}", r'"(?:\\.|[^"\\])*"', r"'[^']*'")
_STRING_OR_COMMENT = re.compile("|".join([*_STRINGS, r"(#[^\n]*)"]), re.DOTALL)
_GONE = "compatlab-removes-this-table"


def is_installed(root: Path) -> bool:
    """Whether a folder is the lab inside the installed package, which an upgrade replaces."""
    return root.resolve().is_relative_to(Path(compatlab.__file__).resolve().parent)


def find_key(table: Mapping[str, Any], key: str) -> str:
    """The key as the file spells it, since the lab forgives letter case."""
    return next((each for each in table if each.strip().lower() == key), key)


def assignment(pair: tuple[str, Any]) -> str:
    """`pkg.numpy = "2.0.0"`: a dotted key, with quotes only where TOML needs them."""
    key = ".".join(tomlkit.key(part).as_string() for part in pair[0].split("."))
    return f"{key} = {tomlkit.item(pair[1]).as_string()}"


def tables_of(document: tomlkit.TOMLDocument, key: str) -> AoT | Array:
    """The list of tables under `key`. A lone table, which the lab forgives, becomes one."""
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
    """Their comments stay. To tomlkit, the one above a table belongs to the table before it."""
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
    """Those within and beside a table's values, which would go with the values."""
    found = [table.trivia.comment]
    for key, item in table.value.body:
        if key is not None:
            found += [item.trivia.comment, *_comments_in(item.as_string())]
    return list(filter(None, found))


def _comments_in(text: str) -> list[str]:
    return [comment.rstrip() for comment in _STRING_OR_COMMENT.findall(text) if comment]


def with_comments_of(before: str, after: str) -> str:
    """`after`, and at its end any comment that had no place left, as one within a replaced list."""
    lost = Counter(_comments_in(before)) - Counter(_comments_in(after))
    return "\n".join([after, *lost.elements(), ""]) if lost else after


def rewrite(path: Path, text: str) -> None:
    """At once or not at all, and with the line ends that the file had."""
    path = path.resolve()
    partial = path.with_name(f".{path.name}.{os.urandom(4).hex()}")
    newline = "\r\n" if b"\r\n" in path.read_bytes() else "\n"
    try:
        partial.write_text(text, encoding="utf-8", newline=newline)
        shutil.copymode(path, partial)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
