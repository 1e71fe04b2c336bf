"""Reads a TOML file into a checked record, with errors that name the file and the key."""

import os
import re
import tomllib
import typing
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from compatlab.config import limits
from compatlab.errors import BadInput, unknown
from compatlab.files import decode_text

_Form = TypeVar("_Form", bound=Struct)
_PLAIN_TYPES = {
    "str": "text",
    "int": "a whole number",
    "float": "a number",
    "bool": "true or false",
    "array": "a list",
    "object": "a table",
}


@contextmanager
def inside(place: object) -> Iterator[None]:
    """Prefixes the message of any `BadInput` in the block with a file's or a key's name."""
    try:
        yield
    except BadInput as error:
        raise BadInput(f"{place}: {error}") from None


def read_bytes(path: Path, limit: int) -> bytes:
    try:
        if path.exists() and not path.is_file():
            raise BadInput(f"{path}: not a regular file")
        if path.stat().st_size > limit:
            raise BadInput(f"{path}: larger than the limit of {limit >> 20} MiB")
        return path.read_bytes()
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}") from None


def children(folder: Path) -> list[Path]:
    try:
        return [folder / name for name in sorted(os.listdir(folder))]
    except OSError as error:
        raise BadInput(f"{folder}: {error.strerror}") from None


def decode(content: bytes) -> str:
    """Decodes a text file and makes all line ends LF. Raises `BadInput` for another encoding."""
    try:
        return decode_text(content, "strict").replace("\r", "\n")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise BadInput(f"line {line} is not UTF-8; save the file as UTF-8") from None


@contextmanager
def reading(path: Path, limit: int) -> Iterator[str]:
    """Yields a file's text, and prefixes any `BadInput` in the block with the file's name."""
    content = read_bytes(path, limit)
    with inside(path):
        yield decode(content)


def load(path: Path, form: type[_Form]) -> _Form:
    with reading(path, limits.TOML_BYTES) as text:
        return convert(parse(text), form)


def parse(text: str) -> dict[str, Any]:
    """Parses TOML. Decimals stay text, so that `python = [3.10]` is never 3.1."""
    too_deep = BadInput(f"nested deeper than the limit of {limits.NESTING} levels")
    if re.search(r"^[\[ \t]*(?:[\w-]+\.){200}", text, re.MULTILINE):
        raise too_deep  # the parser takes quadratic time over such a key
    try:
        data = tomllib.loads(text, parse_float=str)
    except RecursionError:
        raise too_deep from None
    except ValueError as error:
        raise BadInput(f"not valid TOML: {error}{_quoting_hint(text, str(error))}") from None
    level: list[Any] = [data]
    for _ in range(limits.NESTING):
        tables = [each.values() if isinstance(each, dict) else each for each in level]
        level = [item for table in tables for item in table if isinstance(item, dict | list)]
    if level:
        raise too_deep
    return data


def convert(data: dict[str, Any], form: type[_Form]) -> _Form:
    try:
        return msgspec.convert(_tidy(data, form), form, strict=False)
    except msgspec.ValidationError as error:
        problem, _, place = str(error).partition(" - at `$.")
        problem = problem.replace("Object missing required field", "missing the key")
        problem = re.sub(r"`(\w+)(?: \| \w+)*`", lambda m: _PLAIN_TYPES.get(m[1], m[0]), problem)
        place = place.rstrip("`").replace("[...]", "")
        raise BadInput(
            f"{place + ': ' if place else ''}{problem[0].lower()}{problem[1:]}"
        ) from None


def _tidy(value: Any, form: Any) -> Any:
    """Lowers the case of keys, wraps a single value in a list, and refuses unknown keys."""
    origin, arguments = typing.get_origin(form), typing.get_args(form)
    if origin is typing.Annotated:
        return _tidy(value, arguments[0])
    if origin is list:
        items = value if isinstance(value, list) else [value]
        return [_tidy(item, arguments[0]) for item in items]
    if origin is dict and isinstance(value, dict):
        return {key: _tidy_at(key, item, arguments[1]) for key, item in value.items()}
    if isinstance(form, type) and issubclass(form, Struct) and isinstance(value, dict):
        fields = {field.name: field.type for field in msgspec.structs.fields(form)}
        tidy: dict[str, Any] = {}
        for written, item in value.items():
            key = written.strip().lower().replace("-", "_")
            if key not in fields:
                raise unknown("key", written, fields)
            if key in tidy:
                raise BadInput(f"the key {key!r} is given twice")
            tidy[key] = _tidy_at(key, item, fields[key])
        return tidy
    if form is str and type(value) is int:
        return str(value)
    return value


def _tidy_at(key: str, value: Any, form: Any) -> Any:
    with inside(key):
        return _tidy(value, form)


def _quoting_hint(text: str, error: str) -> str:
    found = re.search(r"at line (\d+)", error)
    line = "".join(text.split("\n")[int(found[1]) - 1 : int(found[1])]) if found else ""
    if re.search("[“”‘’]", line):
        return "; use straight quotes"
    if "\N{NO-BREAK SPACE}" in line:
        return "; that line has a no-break space, so type its spaces again"
    if re.search(r"[=\[,]\s*(\d+\.\d+[.t]|[a-z]+[-\d])", line):
        return '; put values in quotes, as in "3.12.4"'
    return ""


def table_at(table: Mapping[str, Any], *keys: str) -> dict[str, Any]:
    """Return a nested table, or an empty one."""
    found: Any = table
    for key in keys:
        found = found.get(key) if isinstance(found, dict) else None
    return found if isinstance(found, dict) else {}
