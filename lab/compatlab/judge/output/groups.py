"""Sorts outputs into groups that agree, labelled A, B, C and so on."""

from collections.abc import Callable, Iterable
from string import ascii_uppercase
from typing import TypeVar

_Key = TypeVar("_Key")


def group(keys: Iterable[_Key], agree: Callable[[_Key, _Key], bool]) -> list[list[_Key]]:
    """Put each key into the first group with whose every member it agrees.

    Agreeing with one is not enough: a chain of small steps could join a right value to a wrong one.
    """
    groups: list[list[_Key]] = []
    for key in keys:
        found = next((each for each in groups if all(agree(member, key) for member in each)), None)
        if found is None:
            groups.append([key])
        else:
            found.append(key)
    return groups


def label_of(index: int) -> str:
    """Count A to Z, then AA, AB and so on."""
    rounds, letter = divmod(index, len(ascii_uppercase))
    return (label_of(rounds - 1) if rounds else "") + ascii_uppercase[letter]
