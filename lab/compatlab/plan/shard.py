"""Divides a plan among machines."""

import hashlib
import re
from collections.abc import Iterable

from compatlab.errors import BadInput


def parse_shard(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"\s*([0-9]{1,6})\s*/\s*([0-9]{1,6})\s*", text)
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise BadInput(f"{text!r} is no shard; write I/N, where I counts from 1 to N")
    return int(found[1]), int(found[2])


def shard_of(cell_ids: Iterable[str], count: int) -> dict[str, int]:
    """Each cell's shard, counted from 1.

    Cells are dealt out in the order of their hashes. So sizes differ by at most one, slow cases
    spread evenly, and the order of a profile's values does not matter. Stored runs rely on this
    rule to find their missing cells: it is part of the store's format.
    """
    dealt = sorted(cell_ids, key=lambda cell: hashlib.sha256(cell.encode()).digest())
    return {cell: index % count + 1 for index, cell in enumerate(dealt)}
