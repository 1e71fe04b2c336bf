"""Lets one cell run alone among the processes of a run."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path


@contextmanager
def turn(folder: Path, *, alone: bool) -> Iterator[None]:
    """Waits for a turn beside the others that hold `folder`, or for one without them.

    The lock is on the folder itself, so it leaves no file and ends with its process. On a file
    system that has no such locks, nobody waits.
    """
    with ExitStack() as held:
        with suppress(OSError):
            descriptor = os.open(folder, os.O_RDONLY)
            held.callback(os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_EX if alone else fcntl.LOCK_SH)
        yield


@contextmanager
def queued_turn(folder: Path, queue: Path, *, alone: bool) -> Iterator[None]:
    """As `turn`, but nobody overtakes a process that waits to be alone."""
    with ExitStack() as held:
        with turn(queue, alone=True):
            held.enter_context(turn(folder, alone=alone))
        yield
