"""Writes files atomically, and locks them between threads and processes.

Every lock is an `flock`, so it ends with its process, however that dies.
"""

import fcntl
import os
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

_POLL_SECONDS = 0.02


def write_atomically(path: Path, content: bytes) -> None:
    """Writes a file so that a reader sees all of it or none. Makes its folder if need be."""
    partial = _partial(path)
    try:
        partial.write_bytes(content)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """Yields an empty folder to fill, which becomes `path` if the block ends without an error."""
    partial = _partial(path)
    partial.mkdir()
    try:
        yield partial
        partial.rename(path)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def _partial(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.with_name(f".{os.urandom(6).hex()}.partial")


@contextmanager
def lock(
    path: Path, *, shared: bool = False, wait: bool = True, optional: bool = False
) -> Iterator[None]:
    """Holds a lock on an existing folder, or on a file that is made if it is missing.

    Without `wait`, a lock that is taken raises `BlockingIOError`. With `optional`, the block runs
    unlocked where the path cannot be opened or its file system has no locks.
    """
    with ExitStack() as held:
        try:
            if path.is_dir():
                descriptor = os.open(path, os.O_RDONLY)
            else:
                path.parent.mkdir(parents=True, exist_ok=True)
                descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
            held.callback(os.close, descriptor)
            kind = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
            fcntl.flock(descriptor, kind if wait else kind | fcntl.LOCK_NB)
        except OSError as error:
            if not optional or isinstance(error, BlockingIOError):
                raise
        yield


@contextmanager
def queued_lock(path: Path, queue: Path, *, shared: bool) -> Iterator[None]:
    """Holds an optional `lock`, which shared holders cannot take ahead of an exclusive waiter."""
    with ExitStack() as held:
        with lock(queue, optional=True):
            held.enter_context(lock(path, shared=shared, optional=True))
        yield


@contextmanager
def lock_one_of(paths: Sequence[Path]) -> Iterator[None]:
    """Waits for any one of the locks, so that at most `len(paths)` blocks run at once."""
    with ExitStack() as held:
        while not any(_try_lock(held, path) for path in paths):
            time.sleep(_POLL_SECONDS)
        yield


def _try_lock(held: ExitStack, path: Path) -> bool:
    with suppress(BlockingIOError):
        held.enter_context(lock(path, wait=False))
        return True
    return False
