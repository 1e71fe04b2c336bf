"""The old form of `services.Services`, until its last user has moved."""

from collections.abc import Callable, Hashable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeVar

from compatlab.memo import Memo
from compatlab.packages.network import Announce
from compatlab.packages.services import Services, Settings

__all__ = ["Announce", "Context", "Settings", "quietly"]

_T = TypeVar("_T")


def quietly(what: str) -> AbstractContextManager[None]:
    return nullcontext()


class Context(Services):
    def __init__(self, settings: Settings | None = None, announce: Announce = quietly) -> None:
        super().__init__(settings)
        self._announce = announce
        self.offline = self.network.offline
        self.unreachable: set[str] = set()
        self._done: Memo[Hashable, Any] = Memo()

    def announce(self, what: str) -> AbstractContextManager[None]:
        return self._announce(what)

    def once(self, key: Hashable, work: Callable[[], _T]) -> _T:
        value: _T = self._done.get(key, work)
        return value

    def forget(self) -> None:
        super().forget()
        self._done.clear()
