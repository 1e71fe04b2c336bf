"""Says how the outputs of two cells differ."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeVar

from compatlab.judge.output.align import align, changed_columns
from compatlab.judge.output.matching import FORM, SAME, Likeness, Match, Matcher, largest, worst
from compatlab.judge.output.noise import (
    MOST_RUNS,
    NOISY_RUNS,
    STEADY_RUNS,
    TIMING_RUNS,
    VARIES,
    Context,
    Inventory,
    judge_place,
)
from compatlab.judge.output.numbers import Gap, Tolerance
from compatlab.judge.output.runs import Output, read_output
from compatlab.judge.output.tokens import Line, Token

__all__ = ["DEFAULT", "STEADY_RUNS", "Comparison", "LineChange", "compare", "compare_repeating"]

DEFAULT = Tolerance()
_STEPS = (2, STEADY_RUNS, NOISY_RUNS, TIMING_RUNS, MOST_RUNS)
"""The runs double from one look to the next, since each look is a chance to be misled."""
_NO_LINE_END = "(no line end at the end of the output)"

_Each = TypeVar("_Each")


class LineChange(NamedTuple):
    """A line as two outputs have it. None where one lacks it."""

    first: str | None
    second: str | None
    likeness: Likeness
    gap: Gap | None = None
    """The largest difference of numbers among those that decided `likeness`."""
    reason: str = ""
    """Why it does not count, if it does not."""
    runs_needed: int = 1

    @property
    def excuse(self) -> str:
        """The reason, with the size of a rounding."""
        return f"{self.reason}, by {self.gap}" if self.gap else self.reason


class Comparison(NamedTuple):
    likeness: Likeness
    changes: tuple[LineChange, ...] = ()
    """Every line that is not the same, whether it counts or not."""
    partial: bool = False
    """The middle of a long output was not kept, and so not compared."""
    runs_wanted: int = 1
    """If either cell has fewer runs, this may still change: compare again with so many."""

    @classmethod
    def of(cls, changes: Sequence[LineChange], partial: bool = False) -> "Comparison":
        likeness = max((change.likeness for change in changes), default=Likeness.SAME)
        return cls(likeness, tuple(changes), partial)

    @property
    def agrees(self) -> bool:
        return self.likeness is not Likeness.DIFFERENT

    @property
    def lines(self) -> list[LineChange]:
        """The lines that decided `likeness`."""
        return [change for change in self.changes if change.likeness is self.likeness]

    @property
    def set_aside(self) -> list[LineChange]:
        """The lines that differ and do not count."""
        return [change for change in self.changes if change.likeness is not Likeness.DIFFERENT]

    @property
    def onset(self) -> LineChange | None:
        """The line where the values first part, if that is within rounding and a later is not."""
        values = (change for change in self.changes if change.likeness >= Likeness.ROUNDING)
        first = next(values, None)
        return first if first and first.likeness < self.likeness else None

    @property
    def gap(self) -> Gap | None:
        """The largest difference of numbers in `lines`."""
        return largest(change.gap for change in self.lines)

    def __str__(self) -> str:
        words = {
            Likeness.SAME: "the same",
            Likeness.FORM: "the same values in another form",
            Likeness.NOISE: "the same apart from noise",
            Likeness.ROUNDING: f"the same apart from rounding, by up to {self.gap}",
            Likeness.DIFFERENT: f"different, by up to {self.gap}" if self.gap else "different",
        }[self.likeness]
        return f"{words}; the middle was too long to compare" if self.partial else words


def compare(first: Output, second: Output, tolerance: Tolerance = DEFAULT) -> Comparison:
    """Say how the outputs of two cells differ. One run of each shows no noise at all."""
    texts = [{run.text for run in output.runs} for output in (first, second)]
    changes = [*_Changes(first, second, tolerance)] if len(texts[0] | texts[1]) > 1 else []
    noisy = any(len(each) > 1 for each in texts)
    partial = any(
        lines.is_cut and (not lines.is_hashed or bool(changes))
        for lines in (first.common, second.common)
    )
    found = Comparison.of(changes, partial)
    if found.agrees:
        needed = max((change.runs_needed for change in changes), default=1)
    else:  # one line that surely differs is enough
        needed = min(change.runs_needed for change in found.lines)
        needed = max(needed, NOISY_RUNS if noisy else STEADY_RUNS)
    runs = min(len(first.runs), len(second.runs))
    wanted = next(step for step in _STEPS if step > runs) if needed > runs else needed
    return found._replace(runs_wanted=wanted)


def compare_repeating(
    first: Callable[[int], Output], second: Callable[[int], Output], tolerance: Tolerance = DEFAULT
) -> Comparison:
    """Compare two cells, and run them again for as long as the answer may change.

    Each function returns all the runs of its cell, after making them at least as many as it is
    told. If one cell's runs are older, a difference must also show in new runs of both, taken in
    turns, since it may be only the time of day.
    """
    earlier = len(first(1).runs), len(second(1).runs)

    def looks(skipped: tuple[int, int]) -> Iterator[tuple[Comparison, bool]]:
        """Yield comparisons of ever more runs, each with whether it is the last one needed."""
        wanted = 1
        for runs in itertools.count(1):
            a, b = first(skipped[0] + runs), second(skipped[1] + runs)
            if runs == wanted:
                new = read_output(*a.runs[skipped[0] :]), read_output(*b.runs[skipped[1] :])
                found = compare(*new, tolerance)
                wanted = found.runs_wanted
                yield found, wanted <= min(len(each.runs) for each in new)

    found = next(each for each, is_last in looks((0, 0)) if is_last)
    if found.agrees or earlier == (1, 1):
        return found
    anew = looks((len(first(1).runs), len(second(1).runs)))
    for number, (again, is_last) in enumerate(anew):
        if is_last and again.agrees:
            return again
        steady = any(change.runs_needed < MOST_RUNS for change in again.lines)
        if is_last or (number and steady and not again.agrees):
            break
    return found


class _Changes:
    """The lines in which the runs of two cells are not all the same."""

    def __init__(self, first: Output, second: Output, tolerance: Tolerance) -> None:
        self._outputs = first, second
        self._count = len(first.runs)
        self._matcher = Matcher(tolerance, (first.common, second.common))
        self._inventory = Inventory(len(first.runs), len(second.runs))

    def __iter__(self) -> Iterator[LineChange]:
        every = [lines for output in self._outputs for lines in output.each]
        rows: list[Sequence[Line]] = [lines.lines for lines in every]
        if all(map(_is_shuffled, self._outputs)):
            texts = (lines.text.rstrip("\n") for lines in self._outputs[0].each)
            old, new, *_ = dict.fromkeys([*texts, ""])
            reason = "the order of the lines changes from run to run"
            yield LineChange(old, new, Likeness.NOISE, reason=reason)
            rows = [sorted(row, key=lambda line: line.text) for row in rows]
        changes = [change for column in changed_columns(rows) for change in self._in(column)]
        yield from self._with_inventory(changes)
        ends = [_NO_LINE_END if lines.text[-1:].strip("\n") else "" for lines in every]
        if all(lines.text for lines in every) and (match := self._texts(ends)).likeness:
            old, new = self._shown(ends, match)
            yield LineChange(old or None, new or None, *match[:4])

    def _with_inventory(self, changes: list[LineChange]) -> list[LineChange]:
        """Make a difference of a line that varies, if one cell always has more of something."""
        if not (lines := self._inventory.difference(self._matcher)):
            return changes
        old, new = lines
        at = next(
            (n for n, c in enumerate(changes) if (c.first == old if old else c.second == new)), None
        )
        if at is not None:
            if changes[at].likeness is Likeness.DIFFERENT:
                return changes
            varied = changes.pop(at)
            old, new = old or varied.first, new or varied.second
        changes.insert(at or 0, LineChange(old, new, Likeness.DIFFERENT, runs_needed=NOISY_RUNS))
        return changes

    def _in(self, column: Sequence[Sequence[Line]]) -> Iterator[LineChange]:
        if all(len(part) == 1 for part in column):
            match = self._line([part[0] for part in column])
        else:
            match = self._texts(["".join(f"{line.text}\n" for line in part) for part in column])
            for run, part in enumerate(column) if match.reason == VARIES.reason else ():
                for line in part:
                    self._inventory.add(run, line.text, line.tokens, line.tokens)
        texts = [[line.text for line in part] for part in column]
        old, new = self._shown(texts, match)
        if old == new:  # then another run shows it
            ours, theirs = self._split(texts)
            old, new = next((a, b) for a in ours for b in theirs if a != b)
        for pair in itertools.zip_longest(old, new):
            yield LineChange(pair[0], pair[1], *match[:4])

    def _line(self, lines: Sequence[Line]) -> Match:
        parts = list(align([line.tokens for line in lines]))
        places = [[_as_one(part) for part in place] for place in parts]
        words = ["", *(place[0].text for place in places), ""]
        matches = [
            judge_place(self._split(place), self._matcher, Context(words[n], words[n + 2]))
            for n, place in enumerate(places)
        ]
        varying = [match.reason == VARIES.reason for match in matches]
        excused = [Likeness.FORM < match.likeness < Likeness.DIFFERENT for match in matches]
        for run, line in enumerate(lines) if any(varying) else ():
            kept = (p[run] for n, p in enumerate(parts) if varying[n] or not excused[n])
            moving = itertools.compress((place[run] for place in parts), varying)
            self._inventory.add(run, line.text, itertools.chain(*kept), itertools.chain(*moving))
        for n, place in enumerate(places):
            spaces = [token.space for token in place]
            # A value of another width moves the spaces that align it.
            aligns = any(excused[max(n - 1, 0) : n + 1]) and not "".join(spaces).strip(" ")
            if len(set(spaces)) > 1 and not aligns:
                matches.append(self._texts(spaces))
        return worst([*matches, FORM])

    def _texts(self, texts: Sequence[str]) -> Match:
        """Judge a place that is compared letter by letter."""
        if len(set(texts)) == 1:
            return SAME
        return judge_place(self._split([*map(Token, texts)]), self._matcher, Context())

    def _split(self, runs: Sequence[_Each]) -> tuple[Sequence[_Each], Sequence[_Each]]:
        return runs[: self._count], runs[self._count :]

    def _shown(self, runs: Sequence[_Each], match: Match) -> tuple[_Each, _Each]:
        return runs[match.runs[0]], runs[self._count + match.runs[1]]


def _as_one(tokens: Sequence[Token]) -> Token:
    if len(tokens) == 1:
        return tokens[0]
    return Token("".join(token.space + token.text for token in tokens))


def _is_shuffled(output: Output) -> bool:
    """Whether the runs print the same lines in different orders."""
    distinct = {lines.text: lines for lines in output.each}.values()
    if len(distinct) == 1:
        return False
    return len({tuple(sorted(line.text for line in lines.lines)) for lines in distinct}) == 1
