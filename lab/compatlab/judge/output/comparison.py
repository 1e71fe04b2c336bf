"""Says how two outputs differ."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from enum import IntEnum
from typing import NamedTuple

from compatlab.judge.output.noise import DURATION, SECONDS_IN
from compatlab.judge.output.numbers import (
    Gap,
    Number,
    Tolerance,
    gap_between,
    only_rounding,
    same_value,
)
from compatlab.judge.output.repeats import Output, pair_in_any_order, pair_lines, shape
from compatlab.judge.output.tokens import Line, Token

DEFAULT = Tolerance()

STEADY_RUNS = 5
"""This many equal runs show that an order or a short timing did not just repeat by chance."""


class Likeness(IntEnum):
    """How two outputs differ, from least to most."""

    SAME = 0
    FORM = 1
    NOISE = 2
    ROUNDING = 3
    DIFFERENT = 4


class LineChange(NamedTuple):
    """A line as two outputs have it. None where one lacks it."""

    first: str | None
    second: str | None
    likeness: Likeness
    gap: Gap | None = None
    """The largest difference of numbers among those that decided `likeness`."""
    runs_wanted: int = 1
    steady: bool = False
    """It differs in something that is the same in all runs of each cell."""


class Comparison(NamedTuple):
    likeness: Likeness
    changes: tuple[LineChange, ...] = ()
    """Every line that is not the same, ignored ones too."""
    partial: bool = False
    """The middle of a long output was not kept, and so not compared."""

    @property
    def agrees(self) -> bool:
        return self.likeness is not Likeness.DIFFERENT

    @property
    def lines(self) -> list[LineChange]:
        """The lines that decided `likeness`."""
        return [change for change in self.changes if change.likeness is self.likeness]

    @property
    def is_steady(self) -> bool:
        """Whether every run of one cell differs from every run of the other."""
        return any(change.steady for change in self.changes)

    @property
    def gap(self) -> Gap | None:
        """The largest difference of numbers in `lines`."""
        return _largest(change.gap for change in self.lines)

    @property
    def runs_wanted(self) -> int:
        """How many runs of each cell it takes to trust this. With fewer it may still change."""
        wanted = [change.runs_wanted for change in self.changes]
        if not self.agrees:  # one line that surely differs is enough
            return min(change.runs_wanted for change in self.lines)
        return max(wanted, default=1)

    def __str__(self) -> str:
        words = {
            Likeness.SAME: "the same",
            Likeness.FORM: "the same values in another form",
            Likeness.NOISE: "the same apart from noise",
            Likeness.ROUNDING: f"the same apart from rounding, by up to {self.gap}",
            Likeness.DIFFERENT: f"different, by up to {self.gap}" if self.gap else "different",
        }[self.likeness]
        return words + ("; the middle was too long to keep" if self.partial else "")


class Match(NamedTuple):
    """How two tokens or two lines differ."""

    likeness: Likeness
    gap: Gap | None = None
    runs_wanted: int = 1
    steady: bool = False


_SAME = Match(Likeness.SAME)
_FORM = Match(Likeness.FORM)
_NOISE = Match(Likeness.NOISE)
_GUESSED_NOISE = Match(Likeness.NOISE, runs_wanted=2)
_DIFFERENT = Match(Likeness.DIFFERENT, runs_wanted=2, steady=True)
_MAYBE_CHANCE = Match(Likeness.DIFFERENT, runs_wanted=STEADY_RUNS)
_STEADY_SO_FAR = _MAYBE_CHANCE._replace(steady=True)


def compare(first: Output, second: Output, tolerance: Tolerance = DEFAULT) -> Comparison:
    """Say how the outputs of two cells differ.

    What varies between the runs of both cells is noise. What varies in one and is steady in the
    other is a difference: that is how uninitialised memory and a race show.
    """
    changes = tuple(changes_between(first, second, tolerance))
    same = first.runs[0].text == second.runs[0].text
    least = Likeness.SAME if same else Likeness.FORM
    partial = first.common.cut is not None or second.common.cut is not None
    return Comparison(max([least, *(change.likeness for change in changes)]), changes, partial)


def changes_between(first: Output, second: Output, tolerance: Tolerance) -> Iterator[LineChange]:
    """Yield the lines in which two outputs are not the same."""
    matcher = Matcher(tolerance, len(first.runs), len(second.runs))
    left, right = first.common, second.common
    pairs = pair_in_any_order(left, right)
    if pairs:
        order = matcher.order(first.shuffled, second.shuffled)
        for a, b in zip(left.lines, right.lines, strict=True):
            if a.key != b.key:
                yield LineChange(a.text, b.text, *order)
    elif first.shuffled != second.shuffled:
        texts = [_other_order(output) for output in (first, second)]
        yield LineChange(texts[0], texts[1], *matcher.order(first.shuffled, second.shuffled))
    for i, j in pairs or pair_lines(left, right):
        if i is not None and j is not None:
            if (match := matcher.lines(left.lines[i], right.lines[j])).likeness:
                yield LineChange(left.lines[i].text, right.lines[j].text, *match)
        elif i is not None:
            yield LineChange(left.lines[i].text, None, *_lacking(left.lines[i], second))
        elif j is not None:
            yield LineChange(None, right.lines[j].text, *_lacking(right.lines[j], first))
    for line in _occasional_in_one(first, second):
        yield LineChange(line.text, None, *_MAYBE_CHANCE)
    for line in _occasional_in_one(second, first):
        yield LineChange(None, line.text, *_MAYBE_CHANCE)
    for text in left.warnings:
        if text not in right.warnings:
            yield LineChange(text, None, *_NOISE)
    for text in right.warnings:
        if text not in left.warnings:
            yield LineChange(None, text, *_NOISE)


def _other_order(output: Output) -> str:
    """Return the text of a run whose lines are not as in the first run, if there is one."""
    orders = [[line.key for line in lines.lines] for lines in output.each]
    index = next((index for index, order in enumerate(orders) if order != orders[0]), 0)
    return output.runs[index].text.rstrip()


def _lacking(line: Line, output: Output) -> Match:
    """Judge a line that one cell always prints, and this output not always."""
    return _MAYBE_CHANCE if shape(line) in map(shape, output.occasional) else _DIFFERENT


def _occasional_in_one(output: Output, other: Output) -> Iterable[Line]:
    """Return the lines that some runs of one cell have, and that the other has never printed."""
    known = {shape(line) for line in (*other.occasional, *other.common.lines)}
    return {shape(line): line for line in output.occasional if shape(line) not in known}.values()


class Matcher(NamedTuple):
    """Compares lines and tokens of two cells, knowing how often each ran."""

    tolerance: Tolerance
    first_runs: int = 1
    second_runs: int = 1

    def lines(self, first: Line, second: Line) -> Match:
        a, b = first.tokens, second.tokens
        reordered = first.shuffled != second.shuffled or first.key != second.key
        if not reordered and first.text == second.text:
            return _SAME
        if reordered and sorted(first.key) == sorted(second.key):
            return self.order(first.shuffled, second.shuffled)
        if first.ragged or second.ragged or len(a) != len(b):
            if not (_varies(a) and _varies(b)):
                return _MAYBE_CHANCE if _varies(a) or _varies(b) else _DIFFERENT
            a, b = _steady_ends(a, b)
            return worst([_NOISE, self.tokens(a, b)])
        return worst([_FORM, self.tokens(a, b)])

    def order(self, first_shuffled: bool, second_shuffled: bool) -> Match:
        """Judge the same things in another order, as a set that went through a list gives."""
        if first_shuffled and second_shuffled:
            return _NOISE
        if not (first_shuffled or second_shuffled):
            return _STEADY_SO_FAR
        steady_runs = self.second_runs if first_shuffled else self.first_runs
        likeness = Likeness.DIFFERENT if steady_runs >= STEADY_RUNS else Likeness.NOISE
        return Match(likeness, runs_wanted=STEADY_RUNS)

    def tokens(self, first: Sequence[Token], second: Sequence[Token]) -> Match:
        # In an array of garbage, some elements repeat by chance.
        garbage = _varying_arrays(first) & _varying_arrays(second)
        matches = [_SAME]
        for index, (a, b) in enumerate(zip(first, second, strict=True)):
            if a.varies or b.varies:
                following = {
                    token.text for row in (first, second) for token in row[index + 1 : index + 2]
                }
                unit = len(following) == 1 and following <= SECONDS_IN.keys()
                noise = (a.varies or a.noise) and (b.varies or b.noise)
                matches.append(_NOISE if noise or unit or a.array in garbage else _MAYBE_CHANCE)
            else:
                matches.append(self._token(a, b))
        return worst(matches)

    def _token(self, a: Token, b: Token) -> Match:
        if a.stated and any(dict(b.stated).get(key, value) != value for key, value in a.stated):
            return _DIFFERENT
        if a.text == b.text:
            return _SAME
        if a.noise and a.noise == b.noise:
            return self._noise(a, b)
        if not (a.number and b.number):
            return _DIFFERENT
        if same_value(a.number, b.number):
            return _FORM
        finite = math.isfinite(a.number.value - b.number.value)
        gap = gap_between(a.number, b.number) if finite else None
        if only_rounding(a.number, b.number, self.tolerance):
            return Match(Likeness.ROUNDING, gap)
        # A rounded timing with no label differs in its last digit, and often repeats.
        near = gap and a.number.decimals and gap.absolute < 3.5 * a.number.last_digit
        match = _STEADY_SO_FAR if near else _DIFFERENT
        return match._replace(gap=gap if gap and gap.absolute else None)

    def _noise(self, a: Token, b: Token) -> Match:
        """Judge two tokens that look like noise. If each cell repeats its own, they are values."""
        if a.sure or b.sure:
            return _NOISE
        if min(self.first_runs, self.second_runs) < 2:
            return _GUESSED_NOISE
        if a.noise != DURATION:
            return _STEADY_SO_FAR
        (first, step), (second, other_step) = _seconds(a.text), _seconds(b.text)
        within_a_tick = abs(first - second) < max(3.5 * min(step, other_step), 1e-4)
        return _NOISE if within_a_tick else _STEADY_SO_FAR


def _seconds(duration: str) -> tuple[float, float]:
    """Return a duration in seconds, and what its last digit is worth."""
    amount = re.split(r" ?[^\d.:e-]", duration)[0]
    unit = SECONDS_IN.get(duration.removeprefix(amount).strip(), 1.0)
    minutes, _, seconds = amount.rpartition(":")
    number = Number.parse(seconds)
    return int(minutes[2:] or 0) * 60 + number.value * unit, number.last_digit * unit


def _varies(tokens: Sequence[Token]) -> bool:
    return any(token.varies for token in tokens)


def _varying_arrays(tokens: Sequence[Token]) -> set[int]:
    """Return the sizes of the arrays that vary. A short list is more likely a record."""
    return {token.array for token in tokens if token.varies and token.array > 3}


def _steady_ends(
    first: Sequence[Token], second: Sequence[Token]
) -> tuple[tuple[Token, ...], tuple[Token, ...]]:
    """Return of two lines what comes before and after all that varies in either."""
    head, tail = (
        min([token.varies for token in tokens[::step]].index(True) for tokens in (first, second))
        for step in (1, -1)
    )
    a, b = ((*tokens[:head], *tokens[len(tokens) - tail :]) for tokens in (first, second))
    return a, b


def worst(matches: Sequence[Match]) -> Match:
    likeness = max(match.likeness for match in matches)
    deciding = [match for match in matches if match.likeness is likeness]
    if likeness is Likeness.DIFFERENT:
        wanted = min(match.runs_wanted for match in deciding)
    else:
        wanted = max(match.runs_wanted for match in matches)
    steady = any(match.steady for match in deciding)
    return Match(likeness, _largest(match.gap for match in deciding), wanted, steady)


def _largest(gaps: Iterable[Gap | None]) -> Gap | None:
    return max(filter(None, gaps), key=lambda gap: gap.absolute, default=None)
