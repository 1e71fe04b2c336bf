"""Errors that carry their exit code. The command line catches them once and prints one line."""

import difflib
from collections.abc import Iterable


class LabError(Exception):
    """The lab could not finish its work."""

    exit_code = 3


class BadInput(LabError):
    """Bad usage or a bad input file. Nothing was run."""

    exit_code = 2


def unknown(kind: str, word: str, choices: Iterable[str]) -> BadInput:
    """The error for a word that is not one of `choices`, with the nearest right one."""
    by_folded = {choice.casefold(): choice for choice in choices}
    close = difflib.get_close_matches(word.casefold(), by_folded, n=1, cutoff=0.5)
    if close:
        return BadInput(f"unknown {kind} {word!r}; did you mean {by_folded[close[0]]!r}?")
    listed = ", ".join(list(by_folded.values())[:12])
    return BadInput(f"unknown {kind} {word!r}" + (f"; choose from {listed}" if listed else ""))


def choose(kind: str, word: str, choices: Iterable[str]) -> str:
    """The one of `choices` that `word` names, in any letter case."""
    choices = list(choices)
    if word in choices:
        return word
    for choice in choices:
        if choice.casefold() == word.strip().casefold():
            return choice
    raise unknown(kind, word, choices)
