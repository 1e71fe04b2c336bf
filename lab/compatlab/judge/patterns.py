"""Searches for users' regular expressions under a time limit, and makes them from signatures."""

import logging
import re

log = logging.getLogger(__name__)

SECONDS = 2.0
"""The processor time that one search may take."""

_NUMBER = r"[-+.,\den<>]+"
_STANDS_FOR = {"[<n>]": r"\[[-+.,\den<> ]+\]", "<n>": _NUMBER, "…": ".*"}
_PLACEHOLDER = re.compile(r"(\[<n>\]|<(?:n|time|path|address|id|temporary|cell|cache|lab)>|…)")


def search(pattern: str, text: str) -> str | None:
    """The text that the pattern matches first. A search that takes too long finds nothing."""
    import regex  # slow to import; unlike `re`, it can be stopped outside the main thread

    try:
        found = regex.search(pattern, text, regex.MULTILINE, timeout=SECONDS, concurrent=True)
    except (TimeoutError, MemoryError):
        log.warning("the pattern %r is too slow, and counts as no match; simplify it", pattern)
        return None
    except regex.error as error:
        log.warning("the pattern %r cannot be searched for: %s", pattern, error)
        return None
    return found[0] if found else None


def pattern_of(signature: str) -> str:
    """A regular expression for this signature alone, with its placeholders or real values."""
    parts = _PLACEHOLDER.split(signature)
    parts[::2] = map(escape, parts[::2])
    parts[1::2] = (_STANDS_FOR.get(part, r"\S+") for part in parts[1::2])
    return f"^{''.join(parts)}$" if signature else ""


def escape(text: str) -> str:
    """Unlike `re.escape`, this leaves spaces and dashes readable."""
    return re.sub(r"[\\.^$*+?{}\[\]|()]", r"\\\g<0>", text)
