"""What a search needs of a package manager."""

from collections.abc import Sequence
from datetime import date
from typing import Protocol

from compatlab.model.case import File
from compatlab.model.outcome import Blocked
from compatlab.search.why.description import Description
from compatlab.search.why.experiments import Request, Setup
from compatlab.search.why.variations import Change, Clues


class Ecosystem(Protocol):
    listing: str
    """What describes a reporter's environment, in words."""

    def create(self, wanted: Description, base: Setup | None = None) -> Setup | Blocked:
        """Install a described environment, and return what was measured of it, or why it failed."""

    def resolve(self, request: Request) -> Setup | Blocked:
        """Complete a change to a setup, moving no more than must move."""

    def releases(self, axis: str, value: str) -> dict[str, date | None]:
        """Return a package's releases, oldest first, with their days. May raise Unavailable."""

    def variations(self, setup: Setup, clues: Clues) -> list[Change]:
        """Return the changes beside other releases that are worth a cell."""

    def required(self, setup: Setup, names: Sequence[str]) -> list[str]:
        """Return the axes of what the script itself asks for. `names` are its requirements."""

    def dependencies(self, setup: Setup, axis: str) -> set[str]:
        """Return the axes of the packages that one package brings with it."""

    def prepare(self, request: Request) -> None:
        """Begin to install a likely next setup, if that is cheap."""
        return

    def is_yanked(self, axis: str, value: str) -> bool:
        return False

    def lock_file(self, setup: Setup) -> tuple[str, File] | None:
        """Return the file, with its name, that a saved case needs to hold a setup's packages."""
        return None

    def without_wheels(self, wanted: Description) -> list[str]:
        """Return the packages that can be had only by building them."""
        return []

    def installs_alone(self, setup: Setup, requirement: str) -> bool:
        """Whether a requirement resolves by itself, with a setup's toolchains and platform."""
        return False
