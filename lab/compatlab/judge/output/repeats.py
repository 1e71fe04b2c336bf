"""Folds the runs of one cell into one output, in which all that varied between them is marked."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from difflib import SequenceMatcher
from functools import lru_cache
from typing import NamedTuple

from compatlab.judge.output.noise import Printed
from compatlab.judge.output.numbers import Tolerance, only_rounding, same_value
from compatlab.judge.output.tokens import Line, Lines, Token, read_lines


class Output(NamedTuple):
    """What one cell prints, as far as its runs have shown."""

    runs: tuple[Printed, ...]
    each: tuple[Lines, ...]
    """The lines of each run."""
    common: Lines
    """The lines that every run has, in the words of the first."""
    occasional: tuple[Line, ...] = ()
    """The lines that only some runs have."""
    shuffled: bool = False
    """The runs print their lines in different orders."""

    @property
    def varying(self) -> list[str]:
        """The lines with a part that changes from run to run, and whose value is so unknown."""
        return [line.text for line in self.common.lines if any(t.varies for t in line.tokens)]

    def another_version(self, text: str) -> str:
        """Return a line of the first run as a later run has it, if one has it otherwise."""
        index = next((n for n, line in enumerate(self.each[0].lines) if line.text == text), None)
        if index is None:
            return text
        versions = (line.text for run in self.each for line in run.lines[index : index + 1])
        return next((version for version in versions if version != text), text)


def read_output(*runs: Printed | str) -> Output:
    """Read what one or more runs of the same cell printed."""
    printed = tuple(Printed(run) if isinstance(run, str) else run for run in runs)
    each = tuple(_read(*run[:3], tuple(run.measured.items())) for run in printed)
    first, *others = each
    rows: list[list[Line]] = [[line] for line in first.lines]
    occasional: list[Line] = []
    shuffled, cut = False, first.cut
    for other in others:
        so_far = Lines(tuple(row[0] for row in rows), cut=cut)
        pairs = pair_in_any_order(so_far, other)
        shuffled |= pairs is not None
        kept = []
        for left, right in pairs or pair_lines(so_far, other):
            if left is not None and right is not None:
                kept.append(left)
                rows[left].append(other.lines[right])
            elif left is not None:
                occasional.append(so_far.lines[left])
            elif right is not None:
                occasional.append(other.lines[right])
        rows = [rows[index] for index in kept]
        cut = cut and sum(index < cut for index in kept)
    common = Lines(tuple(map(_fold, rows)), first.warnings, cut)
    return Output(printed, each, common, tuple(occasional), shuffled)


@lru_cache(maxsize=128)
def _read(
    text: str, finished: datetime | None, seconds: float, measured: tuple[tuple[str, str], ...]
) -> Lines:
    """Read a run once, though it is folded anew with each repeat."""
    return read_lines(Printed(text, finished, seconds, dict(measured)))


Pair = tuple[int | None, int | None]
"""The indices of two lines that stand for each other. None where a line has no partner."""


def pair_lines(first: Lines, second: Lines) -> list[Pair]:
    """Pair the lines of two outputs in order. Of cut ones, only what both kept is paired."""
    left, right = range(len(first.lines)), range(len(second.lines))
    cuts = [(lines.cut, len(lines.lines)) for lines in (first, second) if lines.cut is not None]
    if cuts:
        shortest = min(len(left), len(right))
        head = min(shortest, *(cut for cut, _ in cuts))
        tail = min(shortest, *(length - cut for cut, length in cuts))
        if head + tail <= shortest:
            return [(left[index], right[index]) for index in (*range(head), *range(-tail, 0))]
    if len(left) == len(right):
        return list(zip(left, right, strict=True))
    keys = [line.key for line in first.lines], [line.key for line in second.lines]
    pairs: list[Pair] = []
    for _, a, a_end, b, b_end in SequenceMatcher(None, *keys).get_opcodes():
        if a_end - a == b_end - b:
            pairs += zip(left[a:a_end], right[b:b_end], strict=True)
            continue
        # Around the lines that came or went, others may differ in their numbers alone.
        shapes = [*map(shape, first.lines[a:a_end])], [*map(shape, second.lines[b:b_end])]
        for _, i, i_end, j, j_end in SequenceMatcher(None, *shapes).get_opcodes():
            pairs += (
                (a + i + n if i + n < i_end else None, b + j + n if j + n < j_end else None)
                for n in range(max(i_end - i, j_end - j))
            )
    return pairs


def pair_in_any_order(first: Lines, second: Lines) -> list[Pair] | None:
    """Pair equal lines if two outputs have the same ones in another order. Otherwise None."""
    left, right = ([line.key for line in lines.lines] for lines in (first, second))
    if left == right or Counter(left) != Counter(right):
        return None
    orders = (sorted(range(len(keys)), key=keys.__getitem__) for keys in (left, right))
    return [*sorted(zip(*orders, strict=True))]


def shape(line: Line) -> tuple[str, ...]:
    """Return a line's tokens with all numbers alike."""
    return tuple("\0number" if token.number else token.key for token in line.tokens)


def _fold(versions: Sequence[Line]) -> Line:
    """Return the first version of a line, with the tokens marked in which the others differ."""
    first = versions[0]
    if all(line.text == first.text for line in versions):
        return first
    keys = {line.key for line in versions}
    if len(keys) > 1 and len({tuple(sorted(key)) for key in keys}) == 1:
        return first._replace(shuffled=True)
    rows = [line.tokens for line in versions]
    if len(set(map(len, rows))) == 1:
        return first._replace(tokens=tuple(map(_fold_token, zip(*rows, strict=True))))
    start = _common_start(rows)
    end = _common_start([row[len(start) :][::-1] for row in rows])[::-1]
    return first._replace(tokens=(*start, Token("", varies=True), *end), ragged=True)


def _common_start(rows: Sequence[Sequence[Token]]) -> list[Token]:
    tokens = []
    for column in zip(*rows, strict=False):
        if (token := _fold_token(column)).varies:
            break
        tokens.append(token)
    return tokens


def _fold_token(versions: Sequence[Token]) -> Token:
    first = versions[0]
    if all(token.text == first.text for token in versions):
        return first
    if first.noise and all(token.noise == first.noise for token in versions):
        return first._replace(sure=True)
    number = first.number  # a threaded sum wobbles by rounding, and is still a value
    steady = number and all(
        token.number
        and (same_value(number, token.number) or only_rounding(number, token.number, Tolerance()))
        for token in versions
    )
    return first if steady else first._replace(varies=True)
