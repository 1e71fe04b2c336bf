"""Brings an exception from the caller's `on_event` back to the caller, as it was raised.

The lab turns its own exceptions into a cell's `error`, and must not take this for one of them.
"""

import contextlib
import threading
from collections.abc import Iterator

from compatlab.events import Event, OnEvent


class Stop(BaseException):
    """Carries the callback's exception past every `except Exception`."""


class Relay:
    """An `on_event` that raises only in the thread that made it, at that thread's next event."""

    def __init__(self, callback: OnEvent) -> None:
        self._callback, self._thread = callback, threading.get_ident()
        self._raised: list[BaseException] = []
        self._has_stopped = False

    def __call__(self, event: Event) -> None:
        try:
            self._callback(event)
        except BaseException as error:
            self._raised.append(error)
        if self._raised and not self._has_stopped and threading.get_ident() == self._thread:
            self._has_stopped = True
            raise Stop if isinstance(self._raised[0], Exception) else self._raised[0]

    @contextlib.contextmanager
    def raising(self) -> Iterator[None]:
        """End the block with the callback's first exception, if it raised one."""
        with contextlib.suppress(Stop):
            yield
        if self._raised:
            raise self._raised[0]
