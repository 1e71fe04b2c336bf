"""Splits output into lines, and a line into words, numbers and signs.

Only two things are left out as form: the wrapper of a numpy scalar, and the padding of an array.
"""

import itertools
import math
import re
from collections.abc import Iterator, Mapping
from functools import cached_property, lru_cache
from typing import NamedTuple

from compatlab.agent.whole_output import HASH_LINE
from compatlab.judge.output.cell_facts import CellFacts, Span
from compatlab.judge.output.numbers import Number, Scale
from compatlab.memo import lazy_regex

ANY = "<any>"
"""In an expected line, it stands for any text."""

_EXPONENT = r"(?:[eE][-+]?\d{1,3}(?!\d))"
_NUMBER = (
    r"(?:(?<![\w)\]])[-+]|[-+](?=[\d.e+-]{1,30}j\b))?"
    rf"(?:(?:\d+\.\d*|(?<![\w.])\.\d+){_EXPONENT}?|(?!0\d)\d+{_EXPONENT}?(?=(?:j|[mnuµ]?s)?\b)"
    r"|(?:nan|NaN|inf|Inf(?:inity)?)\b)"
)
_SCALAR_TYPE = r"(?:float|u?int|complex)\d+|longdouble|str_|bytes_"
_TOKEN = lazy_regex(
    rf"np\.(?P<dtype>{_SCALAR_TYPE})\((?P<value>b?'[^'\n]*'|b?\"[^\"\n]*\"|[\w.+-]+)\)"
    r"|np\.(?P<bool>True|False)_"
    r"|\d+(?:\.\d+){2,}|(?<=\d:)\d\d(?:\.\d+)?"  # a version, or a part of a clock, is no float
    rf"|(?P<number>{_NUMBER})|{ANY}|\w+|\S|$"
)
_SPACE = lazy_regex(r"\s*")
_ARRAY = lazy_regex(
    rf"\[(?!\n)(?:[][\d.,ej()+\- \n]|nan|inf|True|False|np\.(?:{_SCALAR_TYPE})|{ANY})*+"
)
_ARRAY_KEYWORD = lazy_regex(r",\n +(?=\w+=)")
_RESIDUAL = lazy_regex(
    r"(?i)(?<![a-z])(?<!std.)(?<!standard.)(?:err(?:or)?|diff(?:erence)?|resid(?:ual)?)"
    r"(?![a-z])[^\d,;]*$"
)
_FLOAT = lazy_regex(rf"(?<![\w.:])\d+\.\d*{_EXPONENT}?(?![\d.])")
_LEFT_OUT = lazy_regex(r"\n\[\.\.\. [\d,]+ bytes left out")
_MOST_FOR_A_SCALE = 10_000
_MOST_SHARED = 1_000_000


class Printed(NamedTuple):
    """What one run printed."""

    text: str
    measured: Mapping[str, str] = {}
    """The cell's real versions, as in its result."""


class Token(NamedTuple):
    text: str
    space: str = ""
    """The white space before it, less an array's padding."""
    number: Number | None = None
    facts: frozenset[str] = frozenset()
    """The facts of its cell that it may state, such as `pkg.numpy`."""
    dtype: str = ""
    """The type that its wrapper named, as in `np.float32(1.0)`."""
    span: Span = (0, 0)


class Line:
    """A line of output, or several that one array spans."""

    def __init__(self, text: str, facts: CellFacts) -> None:
        self.text, self._facts = text, facts

    @cached_property
    def tokens(self) -> tuple[Token, ...]:
        """Its tokens. The last has no text, and holds the white space at the line's end."""
        tokens = list(_scan(self.text, self._facts.find(self.text)))
        index = 0
        for start, end in _arrays(self.text):
            while tokens[index].span[0] <= start and tokens[index].text:
                index += 1
            first = index
            while tokens[index].span[0] < end and tokens[index].text:
                index += 1
            tokens[first:index] = _without_padding(tokens[first:index])
        return tuple(tokens)


class Lines:
    """The lines of one run."""

    def __init__(self, text: str, facts: CellFacts) -> None:
        self.text, self._facts = text, facts

    @cached_property
    def lines(self) -> tuple[Line, ...]:
        text = self.text.removesuffix("\n")
        joined = {
            start + match.start()
            for start, end in (*_arrays(text), *self._facts.spanning_lines(text))
            for match in re.finditer("\n", text[start:end])
        }
        ends = [match.start() for match in re.finditer("\n", text) if match.start() not in joined]
        bounds = itertools.pairwise([-1, *ends, len(text)] if self.text else [])
        texts = (text[start + 1 : end] for start, end in bounds)
        known = _lines_of(self._facts)
        if len(known) > _MOST_SHARED:
            known.clear()
        return tuple(known.get(t) or known.setdefault(t, Line(t, self._facts)) for t in texts)

    @cached_property
    def scale(self) -> Scale:
        """How large its floats are."""
        found = itertools.islice(_FLOAT.finditer(self.text), _MOST_FOR_A_SCALE)
        return Scale.of([Number.parse(match[0]) for match in found])

    @property
    def is_cut(self) -> bool:
        """Whether the middle of the output was too long to keep."""
        return bool(_LEFT_OUT.search(self.text))

    @property
    def is_hashed(self) -> bool:
        """Whether a hash stands for the middle."""
        return HASH_LINE in self.text[-200:]


def read_lines(run: Printed) -> Lines:
    """Return a run's lines. They are split only when they are first looked at."""
    return _read(run.text, tuple(run.measured.items()))


@lru_cache(maxsize=128)
def _read(text: str, measured: tuple[tuple[str, str], ...]) -> Lines:
    return Lines(text, _facts_of(measured))


@lru_cache(maxsize=128)
def _facts_of(measured: tuple[tuple[str, str], ...]) -> CellFacts:
    return CellFacts(dict(measured))


@lru_cache(maxsize=8)
def _lines_of(facts: CellFacts) -> dict[str, Line]:
    """Return the lines read so far, so that the runs of a cell share those that they repeat."""
    return {}


def numbers_in(text: str) -> list[float]:
    """Return the numbers that a text prints, in order, without those of types and devices."""
    values = re.sub(r"\b(?:device='[^']*'|shape=\([^()]*\))", "", text)
    return [token.number.value for token in _scan(values, {}) if token.number]


def _scan(text: str, facts: Mapping[Span, frozenset[str]]) -> Iterator[Token]:
    longest = dict(sorted(facts))
    position = 0
    while True:
        blank = _SPACE.match(text, position)
        assert blank, "the pattern takes nothing too"
        space, start = blank[0], blank.end()
        match = _TOKEN.match(text, start)
        assert match, "the pattern takes any character, and the end"
        span = start, position = match.span()
        # `v1.2.3` starts with a word that holds the first digits of the version.
        fact = start + 1 if match[0][:1] == "v" and start not in longest else start
        if longest.get(fact, -1) >= position:
            position = longest[fact]
            span = start, position
            yield Token(text[start:position], space, None, facts[fact, position], span=span)
        elif match["dtype"]:
            first, *others, _ = _scan(_unwrapped(match["dtype"], match["value"]), {})
            yield first._replace(space=space, dtype=match["dtype"], span=span)
            yield from (token._replace(span=(position, position)) for token in others)
        elif match["number"]:
            number = Number.parse(match[0])
            if not number.integer and _RESIDUAL.search(text, max(start - 40, 0), start):
                number = number._replace(residual=True)
            yield Token(match[0], space, number, span=span)
        else:
            yield Token(match["bool"] or match[0], space, span=span)
        if start == len(text):
            return


def _unwrapped(dtype: str, value: str) -> str:
    """Return a numpy scalar as numpy 1 printed it."""
    if dtype.startswith("complex") and re.search(r"[^e][-+]", value):
        return f"({value})"
    return (value.strip("'") or value) if dtype == "longdouble" else value


def _arrays(text: str) -> Iterator[Span]:
    """Find the outermost square brackets that hold only numbers or truth values."""
    for match in _ARRAY.finditer(text):
        opened: list[int] = []
        closed: list[Span] = []
        for bracket in re.finditer(r"[][]", match[0]):
            position = match.start() + bracket.start()
            if bracket[0] == "[":
                opened.append(position)
            elif opened:
                start = opened.pop()
                while closed and closed[-1][0] > start:
                    closed.pop()
                keyword = _ARRAY_KEYWORD.match(text, position + 1)  # a wrapped `dtype=`
                closed.append((start, keyword.end() + 1 if keyword else position + 1))
        yield from closed


def _without_padding(tokens: list[Token]) -> Iterator[Token]:
    """Yield an array's tokens without their padding, and tell its numbers how large it is."""
    sizes = (abs(token.number.value) for token in tokens if token.number)
    largest = max(filter(math.isfinite, sizes), default=0.0)
    for before, token in itertools.pairwise([Token(""), *tokens]):
        yield token._replace(
            space=" " if token.space and before.text == "," else "",
            number=token.number and token.number._replace(largest_in_array=largest),
        )
