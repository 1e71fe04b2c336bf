"""The cache of environments and tools, in which a folder is either whole or not in use.

Each build goes to a folder with a new random name, and counts only once `ready.json` names it,
together with its fingerprint. So an interrupted build is never used, even if its installer
lives on, and a folder that was altered or damaged later is built again.
"""

import contextlib
import logging
import os
import time
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import platformdirs
from msgspec import Struct

from compatlab import files
from compatlab.agent.fingerprint import fingerprint
from compatlab.agent.scratch import is_noexec, remove
from compatlab.errors import LabError
from compatlab.memo import Memo
from compatlab.model.case import digest

log = logging.getLogger(__name__)

ENTRIES = "entries"
DOWNLOADS = "downloads"
MEMOS = "memos"
PRIVATE = "private"


class Entry(NamedTuple):
    path: Path
    fingerprint: str


class Ready(Struct, rename={"fingerprint": "seal"}):
    """The content of `ready.json`."""

    folder: str
    fingerprint: str
    label: str


def default_root() -> Path:
    chosen = os.environ.get("COMPATLAB_CACHE")
    return Path(chosen).expanduser() if chosen else platformdirs.user_cache_path("compatlab")


class Cache:
    def __init__(self, root: Path | None = None) -> None:
        self.root = (root or default_root()).resolve()
        self._checked: Memo[Path, Entry] = Memo()

    def downloads(self, name: str) -> Path:
        """Returns a folder in which an installer keeps a cache of its own."""
        return self.root / DOWNLOADS / name

    def find(self, kind: str, key: object, *, hardlinked: bool = False) -> Entry | None:
        """Returns the folder for `key` if it is there and intact."""
        return self._intact(self._slot(kind, key, None), hardlinked)

    def obtain(
        self,
        kind: str,
        key: object,
        label: str,
        build: Callable[[Path], None],
        *,
        hardlinked: bool = False,
        private: str | None = None,
        on_damage: Callable[[Path], None] | None = None,
    ) -> Entry:
        """Returns the folder for `key`. If it is missing or damaged, `build` fills a new one.

        A folder is checked once, and then trusted until `forget` is called.
        """
        slot = self._slot(kind, key, private)

        def check_or_build() -> Entry:
            if entry := self._intact(slot, hardlinked):
                return entry
            with files.lock(slot.with_suffix(".lock")):
                if entry := self._intact(slot, hardlinked):  # another process built it meanwhile
                    return entry
                if ready := read_ready(slot):
                    log.warning("the cached %s was altered or damaged; building it again", label)
                    if on_damage:
                        on_damage(slot / ready.folder)
                return _build(slot, label, build, hardlinked)

        return self._checked.get(slot, check_or_build)

    def forget(self) -> None:
        """Makes `obtain` check every folder again."""
        self._checked.clear()

    def drop_private(self, token: str) -> None:
        remove(str(self.root / PRIVATE / token))

    def recall(self, key: object) -> Any:
        """Returns a small value that `remember` stored, or None."""
        try:
            return msgspec.json.decode((self.root / MEMOS / digest(key)).read_bytes())
        except (OSError, ValueError, msgspec.DecodeError):
            return None

    def remember(self, key: object, value: object) -> None:
        with contextlib.suppress(OSError):
            files.write_atomically(self.root / MEMOS / digest(key), msgspec.json.encode(value))

    @contextlib.contextmanager
    def in_use(self, *, alone: bool = False) -> Iterator[None]:
        """Keeps the cache from being pruned. With `alone`, it fails if a run is using it."""
        remedy = "set COMPATLAB_CACHE to another folder"
        with contextlib.ExitStack() as held:
            try:
                path = self.root / "in-use.lock"
                held.enter_context(files.lock(path, shared=not alone, wait=not alone))
            except BlockingIOError:
                raise LabError(f"a run is using the cache {self.root}; try again later") from None
            except OSError as error:
                message = f"cannot use the cache {self.root}: {error.strerror}; {remedy}"
                raise LabError(message) from None
            if not alone and is_noexec(str(self.root)):  # a shell would skip a cell's tools
                raise LabError(f"the cache {self.root} is mounted noexec; {remedy}")
            yield

    def _slot(self, kind: str, key: object, private: str | None) -> Path:
        base = self.root / PRIVATE / private if private else self.root / ENTRIES
        return base / f"{kind}-{digest(key)[:16]}"

    def _intact(self, slot: Path, hardlinked: bool) -> Entry | None:
        ready = read_ready(slot)
        if ready is None:
            return None
        if fingerprint(str(slot / ready.folder), hardlinked=hardlinked) != ready.fingerprint:
            return None
        with contextlib.suppress(OSError):
            os.utime(slot / "ready.json", (time.time(),) * 2)  # pruning goes by the last use
        return Entry(slot / ready.folder, ready.fingerprint)


def read_ready(slot: Path) -> Ready | None:
    try:
        return msgspec.json.decode((slot / "ready.json").read_bytes(), type=Ready)
    except (OSError, ValueError, msgspec.DecodeError):
        return None


def _build(slot: Path, label: str, build: Callable[[Path], None], hardlinked: bool) -> Entry:
    remove(str(slot))
    folder = slot / os.urandom(4).hex()
    folder.mkdir(parents=True)
    try:
        build(folder)
        ready = Ready(folder.name, fingerprint(str(folder), hardlinked=hardlinked), label)
        files.write_atomically(slot / "ready.json", msgspec.json.encode(ready))
    except BaseException:
        remove(str(slot))
        raise
    return Entry(folder, ready.fingerprint)


class StoredItem(NamedTuple):
    path: Path
    label: str
    size: int
    used: datetime | None
    """None for downloads, which have no single date."""


def contents(cache: Cache) -> list[StoredItem]:
    """Lists what the cache holds. A file with several links counts where it is first met."""
    counted: set[int] = set()
    items = []
    for slot in sorted((cache.root / ENTRIES).glob("*/")):
        ready = read_ready(slot)
        used = (slot / "ready.json").stat().st_mtime if ready else 0
        label = ready.label if ready else "an unfinished build"
        items.append(
            StoredItem(slot, label, _size(slot, counted), datetime.fromtimestamp(used, UTC))
        )
    for folder in sorted((cache.root / DOWNLOADS).glob("*/")):
        items.append(
            StoredItem(folder, f"downloads of {folder.name}", _size(folder, counted), None)
        )
    return items


def prune(cache: Cache, unused_for: timedelta | None) -> list[StoredItem]:
    """Removes what was not used for that long, or everything. Other files stay."""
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
