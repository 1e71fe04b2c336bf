"""Shortens lists for people to read."""

from collections.abc import Sequence


def at_most(lines: Sequence[str], most: int, rest: str = "and {} more") -> list[str]:
    """Return the first `most` lines. If there are others, `rest` follows with their number."""
    more = len(lines) - most
    return [*lines[:most], rest.format(f"{more:,}")] if more > 0 else [*lines]
