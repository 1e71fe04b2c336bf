"""What all of provisioning shares: the settings, the cache, and work that is done only once."""

import os
import threading
from collections.abc import Callable, Hashable, Iterator
from concurrent.futures import Future
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any, TypeVar

from msgspec import Struct

from compatlab.cache import Cache, default_root

_T = TypeVar("_T")

Announce = Callable[[str], AbstractContextManager[None]]
"""Shows a slow piece of work, such as a download, for as long as it lasts."""


class Settings(Struct, frozen=True, kw_only=True):
    cache: str | None = None
    wheels: str | None = None
    """A folder of wheels in place of every index. Nothing is fetched then."""
    offline: bool = False
    urls: dict[str, str] = {}
    """Axis values as cells name them, each with its credentials back in. Never stored."""


@contextmanager
def quietly(what: str) -> Iterator[None]:
    yield


class Context:
    def __init__(self, settings: Settings | None = None, announce: Announce = quietly) -> None:
        self.settings = settings or Settings()
        self.announce = announce
        self.cache = Cache(Path(self.settings.cache) if self.settings.cache else default_root())
        self.offline = self.settings.offline or bool(self.settings.wheels)
        self.offline |= is_set(os.environ.get("UV_OFFLINE"))
        self.unreachable: set[str] = set()
        """Sources that did not answer, and are not waited for again."""
        self.failed_lookups: dict[str, str] = {}
        """For each package that planning could not look up, the cause."""
        self._done: dict[Hashable, Future[Any]] = {}
        self._lock = threading.Lock()

    def once(self, key: Hashable, work: Callable[[], _T]) -> _T:
        """Does the work for the first caller. All others get its value, or its exception."""
        with self._lock:
            first = key not in self._done
            future: Future[_T] = self._done.setdefault(key, Future())
        if first:
            try:
                future.set_result(work())
            except BaseException as error:
                future.set_exception(error)
        return future.result()

    def forget(self) -> None:
        """Makes every cached folder be checked again, after one was found altered."""
        with self._lock:
            self._done.clear()


def is_set(flag: str | None) -> bool:
    return (flag or "").lower() in ("1", "true", "yes", "on")
