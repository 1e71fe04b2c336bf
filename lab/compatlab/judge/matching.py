"""Decides whether an error that someone quotes is the one that a run showed.

The match is strict: the same class and the same words. What may differ is what differs between two
machines with one bug: paths, addresses, measured numbers, and the counters in generated names.
"""

import re
from collections.abc import Sequence
from difflib import SequenceMatcher
from enum import IntEnum

from compatlab.judge.normalise import normalise
from compatlab.judge.observation import Error

_WORD = re.compile(r"<\w+>|-?\w+(?:\.\w+)*(?:\(\))?")
_WINDOWS_PATH = re.compile(r"\b[A-Za-z]:(\\+[^\n'\")]+)")
_PLACES = {"<path>", "<cell>", "<cache>", "<lab>", "<address>", "<temporary>", "<id>", "<time>"}
_MISSING = (
    re.compile(r"cannot import name '(?P<name>\w+)' from (?:[a-z ]+ )?'(?P<owner>[\w.]+)'"),
    re.compile(r"module '(?P<owner>[\w.]+)' has no attribute '(?P<name>\w+)'"),
    re.compile(r"No module named '(?:(?P<owner>[\w.]+)\.)?(?P<name>\w+)'"),
)
"""Python's ways to say that a module lacks a name. Which one it takes depends on the caller."""
_TELLING_WORDS = 4
"""A message of fewer words must be whole, since it is part of many others."""
_LONG_NAME = 16


class Match(IntEnum):
    NO = 0
    RELATED = 1
    """The same class with other words, or the same words from another class or library."""
    YES = 2


def match_error(quoted: Error, seen: Error) -> Match:
    """Say whether two errors are one."""
    missing = _missing_name(quoted), _missing_name(seen)
    if all(missing):
        return Match.YES if missing[0] == missing[1] else _related(quoted, seen)
    pairs = zip(quoted.message, seen.message, strict=False)
    same_words = bool(quoted.message) == bool(seen.message) and all(
        _same_line(_words(theirs, quoted.name), _words(ours, quoted.name)) for theirs, ours in pairs
    )
    if not same_words:
        return _related(quoted, seen)
    if quoted.name != seen.name:
        return Match.RELATED if quoted.message else Match.NO
    return Match.RELATED if _raised_elsewhere(quoted, seen) else Match.YES


def likeness(quoted: Error, seen: Error) -> float:
    """Return the share of words that two errors have in common. It only ranks candidates."""
    theirs, ours = (_words(" ".join([each.name, *each.message])) for each in (quoted, seen))
    return SequenceMatcher(None, theirs, ours, autojunk=False).ratio()


def says(output: str, quoted: str) -> bool:
    """Whether an output holds a quoted complaint, however its lines were wrapped."""
    wanted = [word for line in quoted.splitlines() for word in _words(line)]
    if sum(word.isalpha() for word in wanted) < _TELLING_WORDS - 1:
        return False
    return _holds([word for line in output.splitlines()[-500:] for word in _words(line)], wanted)


def _related(quoted: Error, seen: Error) -> Match:
    both_miss_a_name = _missing_name(quoted) and _missing_name(seen)
    return Match.RELATED if quoted.name == seen.name or both_miss_a_name else Match.NO


def _missing_name(error: Error) -> str | None:
    for pattern in _MISSING:
        if found := pattern.search(error.text):
            return ".".join(filter(None, found.group("owner", "name")))
    return None


def _raised_elsewhere(quoted: Error, seen: Error) -> bool:
    """Whether each traceback ends in a library that the other never enters."""
    if not (quoted.libraries and seen.libraries):
        return False
    return quoted.libraries[-1] not in seen.libraries and seen.libraries[-1] not in quoted.libraries


def _words(line: str, error: str = "") -> list[str]:
    """Split a line into words. `error` is its class, which tells a key from a measured number."""
    line = _WINDOWS_PATH.sub(lambda found: re.sub(r"\\+", "/", found[1]), line)
    plain = normalise(f"{error}: {line}").partition(":")[2] if error else normalise(line)
    return [word for word in _WORD.findall(plain) if word not in _PLACES]


def _same_line(quoted: Sequence[str], seen: Sequence[str]) -> bool:
    """Whether two lines are equal, or one is the other cut short."""
    shorter = min(len(quoted), len(seen))
    if len(quoted) != len(seen) and shorter < _TELLING_WORDS:
        return False
    return _holds(seen, quoted) or _holds(quoted[:shorter], seen)


def _holds(words: Sequence[str], part: Sequence[str]) -> bool:
    starts = range(len(words) - len(part) + 1)
    return any(all(map(_same_word, words[start : start + len(part)], part)) for start in starts)


def _same_word(first: str, second: str) -> bool:
    if first == second:
        return True
    if "<n>" in (first, second):
        return any(word.lstrip("-")[0].isdigit() for word in (first, second))
    if first.endswith("()"):  # Python names a method's class from 3.10 on
        return first.endswith(f".{second}") or second.endswith(f".{first}")
    is_generated = min(len(first), len(second)) > _LONG_NAME and len(re.findall(r"\d+", first)) > 1
    return is_generated and re.sub(r"\d+", "0", first) == re.sub(r"\d+", "0", second)
