"""A cell, and the one string that names it everywhere."""

import re
from functools import lru_cache
from urllib.parse import quote, unquote

from msgspec import Struct

from compatlab.errors import BadInput

_RESERVED = re.compile(r"[%,\[\]=\s\x00-\x1f\x7f-\x9f]")
_CREDENTIALS = re.compile(r'(?<=://)(?!git@)[^/\s"]*@')
_ID = re.compile(r"([^/\[\]]+)/([^/\[\]]+)(?:\[([^\[\]]*)\])?")


class Cell(Struct, frozen=True):
    """One subject of one case, with one value for each axis that the subject uses."""

    id: str
    case: str
    subject: str
    axes: dict[str, str]
    """Sorted by name. `platform=host` and unset axes are left out, as in the id."""


def without_credentials(text: str) -> str:
    """Remove the user and password from every URL in `text`, except git's fixed user."""
    return _CREDENTIALS.sub("", text)


@lru_cache(maxsize=65536)
def _encode(text: str) -> str:
    return _RESERVED.sub(lambda found: quote(found[0], safe=""), text)


def axes_text(axes: dict[str, str]) -> str:
    """Return axes as they stand between the brackets of an id."""
    return ",".join([f"{_encode(name)}={_encode(value)}" for name, value in axes.items()])


def make_cell(case: str, subject: str, axes: dict[str, str]) -> Cell:
    """Return the cell with these values, and its id."""
    kept = dict(sorted(axes.items()))
    if kept.get("platform") == "host":
        del kept["platform"]
    return Cell(f"{_encode(case)}/{_encode(subject)}[{axes_text(kept)}]", case, subject, kept)


def parse_cell(text: str) -> Cell:
    """Return the cell that an id names. The order of its axes does not matter."""
    found = _ID.fullmatch(text.strip())
    pairs = [pair.split("=") for pair in found[3].split(",")] if found and found[3] else []
    if not found or any(len(pair) != 2 or not pair[0].strip() for pair in pairs):
        raise BadInput(f"{text!r} is not a cell id; one looks like case/subject[axis=value,...]")
    axes = {unquote(name.strip()): unquote(value.strip()) for name, value in pairs}
    if len(axes) < len(pairs):
        raise BadInput(f"the cell id {text!r} names an axis twice")
    return make_cell(unquote(found[1]), unquote(found[2]), axes)
