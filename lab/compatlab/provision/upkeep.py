"""What the cache holds, and pruning it."""

import contextlib
import os
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from compatlab.incell.scratch import remove
from compatlab.provision.cache import DOWNLOADS, ENTRIES, MEMOS, PRIVATE, Cache, read_ready


class Item(NamedTuple):
    path: Path
    label: str
    size: int
    used: datetime | None
    """None for downloads, which have no single date."""


def contents(cache: Cache) -> list[Item]:
    """A file with several links is counted where it is first met."""
    counted: set[int] = set()
    items = []
    for slot in sorted((cache.root / ENTRIES).glob("*/")):
        ready = read_ready(slot)
        used = (slot / "ready.json").stat().st_mtime if ready else 0
        label = ready.label if ready else "an unfinished build"
        items.append(Item(slot, label, _size(slot, counted), datetime.fromtimestamp(used, UTC)))
    for folder in sorted((cache.root / DOWNLOADS).glob("*/")):
        items.append(Item(folder, f"downloads of {folder.name}", _size(folder, counted), None))
    return items


def prune(cache: Cache, unused_for: timedelta | None) -> list[Item]:
    """Removes what has not been used for so long, or everything. Only the lab's own folders."""
    with cache.in_use(alone=True):
        now = datetime.now(UTC)
        removed = [
            item
            for item in contents(cache)
            if unused_for is None or (item.used and now - item.used >= unused_for)
        ]
        for item in removed:
            (item.path / "ready.json").unlink(missing_ok=True)
            remove(str(item.path))
            item.path.with_suffix(".lock").unlink(missing_ok=True)
        for name in (PRIVATE, MEMOS):
            remove(str(cache.root / name))
    return removed


def _size(root: Path, counted: set[int]) -> int:
    total = 0
    for folder, _, names in os.walk(root):
        for name in names:
            with contextlib.suppress(OSError):
                status = os.lstat(os.path.join(folder, name))
                if status.st_ino not in counted:
                    counted.add(status.st_ino)
                    total += status.st_size
    return total
