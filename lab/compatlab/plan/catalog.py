"""What planning asks of the outside world."""

from typing import Protocol


class Catalog(Protocol):
    def expand(self, axis: str, first: str, last: str, day: str | None) -> list[str] | None:
        """The values of a range, oldest first. None if they cannot be looked up now.

        One that ends in `latest` ends on `day`, if that is given.
        """

    def pin(self, axis: str, value: str, day: str | None) -> str | None:
        """What a value such as `latest` stands for, on `day` or now. None if fixed, or unknown."""

    def measure(self, axis: str) -> str | None:
        """What `system` is on this machine: `gcc-12.2.0`. None if there is none."""
