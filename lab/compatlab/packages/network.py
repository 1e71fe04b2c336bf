"""What is known about the network during one run, and how slow work is reported."""

from collections.abc import Callable
from contextlib import AbstractContextManager

Announce = Callable[[str], AbstractContextManager[None]]
"""Shows slow work, such as a download, for as long as the block lasts."""


class Network:
    """Remembers which services did not answer, so that a run waits for each only once."""

    def __init__(self, *, offline: bool) -> None:
        self.offline = offline
        self._down: set[str] = set()

    def is_down(self, service: str) -> bool:
        """Whether `service` failed to answer before. Working offline does not count."""
        return service in self._down

    def mark_down(self, service: str) -> None:
        self._down.add(service)
