"""Rewrites regular expressions so that they find an error in whatever shape it was pasted.

Terminals and mail wrap lines anywhere, even inside a word. So a simple pattern loses its spaces and
is sought in the text without any. In a pattern such as `(\\w+ )+`, the spaces are what keeps the
search fast. Such a pattern keeps them, and is sought in the text with single spaces.
"""

import re
from collections.abc import Iterator
from itertools import groupby, pairwise
from typing import NamedTuple

from compatlab.judge.patterns import search

NOISE = (
    (r"(?:\x1b|\u241b|\ufffd|\\x1b|\\u001b|\\033|\\e|\^\[)\[[0-9;:]*[A-Za-z]|\[[0-9;]{1,12}m", ""),
    (r"^[ \t]*>[> \t]*|^E {2,}|^\d{4}-\d\d-\d\dT[\d:.]+Z ", ""),
    (r"\\(?=['\"])", ""),
    (r"\\[nrt]|[\u200b\ufeff\u2500-\u257f]", " "),
    (r"\s+", " "),
    (r"[\u2018\u2019]|&#39;|&#x27;", "'"),
    (r"[\u201c\u201d]|&quot;", '"'),
)
"""What to replace, in order, in multi-line mode. Python and JavaScript read these alike."""

_FLAGS = re.compile(r"(?:\(\?[a-z]+\))?")
_TOKEN = re.compile(
    r"(\\(?:x\w\w|u\w{4}|.)|\[\^?\]?(?:\\.|[^\]\\])*\]|\((?:\?(?:P?<\w+>|P=\w+|<?[=!]|[a-z-]*:|>))?|.)"
    r"((?:[*+?]|\{\d*,?\d*\})[?+]?)?",
    re.DOTALL,
)
_SPACES = {" ", "\n", "\t", "\\ ", r"\s", r"\n", r"\t"}
_ANCHORS = {"^", "$", r"\A", r"\Z"}
_QUOTES = {"\u2018": "'", "\u2019": "'", "\u201c": '"', "\u201d": '"'}
_NOT_SPACE = r"\S"
_MOST_GAPS = 3
_LONGEST_SHOWN = 200


class Search(NamedTuple):
    pattern: str
    spaced: bool
    """Whether it is sought in the text with its spaces."""
    needs: str = ""
    """What the text must hold, in lower case and without spaces. This spares most searches."""


class Pasted:
    """A text without its colours, quoting and line breaks."""

    def __init__(self, text: str) -> None:
        for pattern, replacement in NOISE:
            text = re.sub(pattern, replacement, text, flags=re.MULTILINE)
        self._spaced = text
        self.squeezed = text.replace(" ", "")
        self._lower = self.squeezed.lower()

    def find(self, sought: Search) -> str | None:
        """The words that match, with their spaces."""
        if sought.needs not in self._lower:
            return None
        found = search(sought.pattern, self._spaced if sought.spaced else self.squeezed)
        if not found:
            return None
        letters = found.replace(" ", "")[:_LONGEST_SHOWN]
        words = re.search(" ?".join(map(re.escape, letters)), self._spaced)
        return words[0] if words else found


class _Token(NamedTuple):
    atom: str
    repeat: str

    @property
    def repeats(self) -> bool:
        return self.repeat.startswith(("*", "+", "{"))

    @property
    def is_gap(self) -> bool:
        """Whether it could run on through a text that has no spaces."""
        wide = self.atom in (".", r"\S", r"\w", r"\D") or re.search(r"^\[\^|\\w|a-z", self.atom)
        return self.repeats and bool(wide)

    @property
    def letter(self) -> str | None:
        """The one character that it stands for. A space is the empty string."""
        if self.atom in _SPACES:
            return ""
        plain = re.fullmatch(r"\\\W|[^\\.^$|()\[]", self.atom) and not self.repeat
        return _QUOTES.get(self.atom, self.atom[-1]) if plain else None


def split(pattern: str, separator: str) -> list[str]:
    """Split a pattern at a separator outside its groups. Each part keeps the pattern's flags."""
    flags, tokens = _tokens(pattern)
    parts = [""]
    for token, depth in _depths(tokens):
        if token.atom == separator and not token.repeat and not depth:
            parts.append("")
        else:
            parts[-1] += token.atom + token.repeat
    return [flags + part for part in parts]


def words_of(pattern: str) -> list[str]:
    """The runs of plain text that every match of one alternative holds."""
    letters = [
        None if depth else " " if token.letter == "" else token.letter
        for token, depth in _depths(_tokens(pattern)[1])
    ]
    runs = groupby(letters, key=lambda letter: letter is None)
    return ["".join(filter(None, run)) for is_wild, run in runs if not is_wild]


def search_for(pattern: str) -> Search | None:
    """The search for one alternative. None if it would match any text."""
    flags, tokens = _tokens(pattern)
    tokens = [token for token in tokens if token.atom not in _ANCHORS]
    while tokens and tokens[0].atom in _SPACES:
        del tokens[0]
    while tokens and tokens[-1].atom in _SPACES:
        del tokens[-1]
    squeezed = [token for token in tokens if token.atom not in _SPACES and token.atom != r"\b"]
    spaced = (
        any(token.atom == ")" and token.repeats for token in squeezed)
        or any(first.repeats and second.repeats for first, second in pairwise(squeezed))
        or sum(token.is_gap for token in squeezed) > _MOST_GAPS
        or any(re.match(r"\[.*(?:\\s| )", token.atom) and not token.repeats for token in squeezed)
    )
    rewritten = flags + "".join(_spaced(tokens) if spaced else map(_bounded, squeezed))
    try:
        if re.search(rewritten, ""):
            return None
    except re.error:  # a look-behind, say, that no longer has a fixed width
        return None
    needs = max((run.replace(" ", "") for run in words_of(pattern)), key=len, default="")
    return Search(rewritten, spaced, needs.lower())


def _tokens(pattern: str) -> tuple[str, list[_Token]]:
    flags = found[0] if (found := _FLAGS.match(pattern)) else ""
    return flags, [_Token(*each) for each in _TOKEN.findall(pattern, len(flags))]


def _depths(tokens: list[_Token]) -> Iterator[tuple[_Token, int]]:
    depth = 0
    for token in tokens:
        depth += token.atom.startswith("(")
        yield token, depth
        depth -= token.atom == ")"


def _spaced(tokens: list[_Token]) -> Iterator[str]:
    for is_space, run in groupby(tokens, key=lambda token: token.atom in _SPACES):
        if is_space:
            yield " ?" if all(token.repeat.startswith(("*", "?")) for token in run) else " "
        else:
            yield from map(_bounded, run)


def _bounded(token: _Token) -> str:
    """Limit each repeat in a pattern, since the pasted text has no line ends left to stop it."""
    atom = _QUOTES.get(token.atom, token.atom)
    if not token.repeat.startswith(("*", "+")):
        return atom + token.repeat
    least, most = int(token.repeat[0] == "+"), 20 if atom == ")" else 300
    return f"{atom}{{{least},{most}}}{'?' if atom in ('.', _NOT_SPACE) else ''}"
