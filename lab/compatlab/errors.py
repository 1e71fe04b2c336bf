"""Errors that carry their exit code. The command line catches them once and prints one line."""

import difflib
from collections.abc import Iterable


class LabError(Exception):
    """The lab could not finish its work."""

    exit_code = 3


class BadInput(LabError):
    """Bad usage or a bad input file. Nothing was run."""

    exit_code = 2


def suggest(word: str, choices: Iterable[str]) -> str:
    """Return the end of a message: the nearest of `choices` to a wrong word, or a list of them."""
    by_folded = {choice.casefold(): choice for choice in choices}
    close = difflib.get_close_matches(word.casefold(), by_folded, n=1, cutoff=0.5)
    if close:
        return f"did you mean {by_folded[close[0]]!r}?"
    return f"choose from {', '.join(list(by_folded.values())[:12])}" if by_folded else ""


def unknown(kind: str, word: str, choices: Iterable[str]) -> BadInput:
    """Return the error for a word that is not one of `choices`."""
    advice = suggest(word, choices)
    return BadInput(f"unknown {kind} {word!r}" + (f"; {advice}" if advice else ""))


def choose(kind: str, word: str, choices: Iterable[str]) -> str:
    """Return the one of `choices` that `word` names, in any letter case. Raises BadInput."""
    choices = list(choices)
    if word in choices:
        return word
    for choice in choices:
        if choice.casefold() == word.strip().casefold():
            return choice
    raise unknown(kind, word, choices)
