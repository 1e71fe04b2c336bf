"""Does a piece of work once, for all the threads that ask for it."""

import re
import threading
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from typing import Generic, TypeVar, cast

_Key = TypeVar("_Key", bound=Hashable)
_Value = TypeVar("_Value")


class Memo(Generic[_Key, _Value]):
    """Remembers values, never exceptions."""

    def __init__(self) -> None:
        self._futures: dict[_Key, Future[_Value]] = {}
        self._lock = threading.Lock()

    def get(self, key: _Key, work: Callable[[], _Value]) -> _Value:
        """Returns the value for `key`, which the first caller computes with `work`.

        Callers that arrive meanwhile wait, and share its value or its exception. After an
        exception, the next caller tries again.
        """
        with self._lock:
            first = key not in self._futures
            if first:
                self._futures[key] = Future()
            future = self._futures[key]
        if first:
            try:
                future.set_result(work())
            except BaseException as error:
                with self._lock:
                    if self._futures.get(key) is future:
                        del self._futures[key]
                future.set_exception(error)
        return future.result()

    def clear(self) -> None:
        with self._lock:
            self._futures.clear()


class _LazyPattern:
    def __init__(self, source: str) -> None:
        self._source = source

    def __getattr__(self, name: str) -> object:
        found = vars(self)[name] = getattr(re.compile(self._source), name)
        return found


def lazy_regex(source: str) -> re.Pattern[str]:
    """Return a stand-in for `re.compile`'s result that compiles on the first use of a method.

    Large patterns take milliseconds each, and a run in which all passes needs none of the judge's.
    """
    return cast("re.Pattern[str]", _LazyPattern(source))
