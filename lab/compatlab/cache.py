"""The cache of environments and tools, in which a folder is either whole or not in use.

Each build goes to a folder with a new random name, and counts only once `ready.json` names it,
together with its fingerprint. So an interrupted build is never used, even if its installer
lives on, and a folder that was altered or damaged later is built again.
"""

import contextlib
import fcntl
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

from compatlab.agent.fingerprint import fingerprint
from compatlab.agent.scratch import is_noexec, remove
from compatlab.errors import LabError
from compatlab.model.case import digest

log = logging.getLogger(__name__)

ENTRIES = "entries"
DOWNLOADS = "downloads"
MEMOS = "memos"
PRIVATE = "private"


class Entry(NamedTuple):
    path: Path
    seal: str


class Ready(Struct):
    folder: str
    seal: str
    label: str


def default_root() -> Path:
    chosen = os.environ.get("COMPATLAB_CACHE")
    return Path(chosen).expanduser() if chosen else platformdirs.user_cache_path("compatlab")


class Cache:
    def __init__(self, root: Path) -> None:
        self.root = root.resolve()

    def downloads(self, name: str) -> Path:
        """A folder in which an installer keeps a cache of its own."""
        return self.root / DOWNLOADS / name

    def find(self, kind: str, key: object, *, hardlinked: bool = False) -> Entry | None:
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
        """The folder for `key`. If there is none, or it is not intact, `build` fills a new one."""
        slot = self._slot(kind, key, private)
        if entry := self._intact(slot, hardlinked):
            return entry
        from filelock import FileLock  # slow to import, and a warm run never comes here

        slot.mkdir(parents=True, exist_ok=True)
        with FileLock(slot.with_suffix(".lock")):
            if entry := self._intact(slot, hardlinked):
                return entry
            if ready := read_ready(slot):
                log.warning("the cached %s was altered or damaged; building it again", label)
                if on_damage:
                    on_damage(slot / ready.folder)
            remove(str(slot))
            folder = slot / os.urandom(4).hex()
            folder.mkdir(parents=True)
            try:
                build(folder)
                seal = fingerprint(str(folder), hardlinked=hardlinked)
                _write(slot / "ready.json", Ready(folder.name, seal, label))
            except BaseException:
                remove(str(slot))
                raise
        return Entry(folder, seal)

    def drop_private(self, token: str) -> None:
        remove(str(self.root / PRIVATE / token))

    def recall(self, key: object) -> Any:
        """A small remembered value, or None."""
        try:
            return msgspec.json.decode((self.root / MEMOS / digest(key)).read_bytes())
        except (OSError, ValueError, msgspec.DecodeError):
            return None

    def remember(self, key: object, value: object) -> None:
        with contextlib.suppress(OSError):
            _write(self.root / MEMOS / digest(key), value)

    @contextlib.contextmanager
    def in_use(self, *, alone: bool = False) -> Iterator[None]:
        """Runs share the cache. Pruning needs it alone, and does not wait for it."""
        try:
            self.root.mkdir(parents=True, exist_ok=True)
            lock = (self.root / "in-use.lock").open("a")
        except OSError as error:
            raise LabError(
                f"cannot use the cache {self.root}: {error.strerror}; COMPATLAB_CACHE moves it"
            ) from None
        with lock:
            if not alone and is_noexec(str(self.root)):  # a shell would pass over a cell's tools
                raise LabError(f"the cache {self.root} is mounted noexec; COMPATLAB_CACHE moves it")
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB if alone else fcntl.LOCK_SH)
            except BlockingIOError:
                raise LabError(f"a run is using the cache {self.root}; try again later") from None
            yield

    def _slot(self, kind: str, key: object, private: str | None) -> Path:
        base = self.root / PRIVATE / private if private else self.root / ENTRIES
        return base / f"{kind}-{digest(key)[:16]}"

    def _intact(self, slot: Path, hardlinked: bool) -> Entry | None:
        ready = read_ready(slot)
        if not ready or fingerprint(str(slot / ready.folder), hardlinked=hardlinked) != ready.seal:
            return None
        with contextlib.suppress(OSError):
            os.utime(slot / "ready.json", (time.time(),) * 2)  # pruning goes by the last use
        return Entry(slot / ready.folder, ready.seal)


def read_ready(slot: Path) -> Ready | None:
    try:
        return msgspec.json.decode((slot / "ready.json").read_bytes(), type=Ready)
    except (OSError, ValueError, msgspec.DecodeError):
        return None


def _write(path: Path, value: object) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{os.urandom(6).hex()}")
    partial.write_bytes(msgspec.json.encode(value))
    partial.replace(path)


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
