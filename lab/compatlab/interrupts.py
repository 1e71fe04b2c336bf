"""Ctrl-C and SIGTERM, as a KeyboardInterrupt that cannot get lost.

Python drops an exception that is raised in a finalizer or a weak reference's callback, and every
import runs one of those. A run would then go on to its end. So the interrupt is raised again
until some code says that it has `heard` it.
"""

import contextlib
import signal
import sys
from collections.abc import Iterator
from types import FrameType

_AGAIN = 0.5
"""Seconds between two reminders."""


@contextlib.contextmanager
def listening() -> Iterator[None]:
    """An interrupt that came out as another exception, or not at all, is raised at the end."""
    signal.signal(signal.SIGINT, _interrupt)
    signal.signal(signal.SIGTERM, _interrupt)
    try:
        yield
    finally:
        if unheard():
            heard()
            raise KeyboardInterrupt


def heard() -> None:
    signal.setitimer(signal.ITIMER_REAL, 0)


def unheard() -> bool:
    return signal.getitimer(signal.ITIMER_REAL)[1] > 0


def _interrupt(_: int, frame: FrameType | None) -> None:
    signal.signal(signal.SIGALRM, _remind)
    signal.setitimer(signal.ITIMER_REAL, _AGAIN, _AGAIN)
    _raise_in(frame)


def _remind(_: int, frame: FrameType | None) -> None:
    """Leaves alone the code that is cleaning up after the interrupt."""
    error = sys.exception()
    while error and not isinstance(error, KeyboardInterrupt):
        error = error.__context__
    if error is None:
        _raise_in(frame)


def _raise_in(frame: FrameType | None) -> None:
    """In importlib it could leave the import lock taken, and hang every other thread."""
    if frame is None or frame.f_code.co_filename != "<frozen importlib._bootstrap>":
        raise KeyboardInterrupt
