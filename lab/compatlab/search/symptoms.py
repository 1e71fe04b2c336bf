"""What counts as the bug: a failure, a wrong output, or a slow run."""

import math
from collections.abc import Callable, Iterator
from itertools import chain, repeat
from typing import NamedTuple, Protocol

from compatlab.judge import patterns
from compatlab.judge.cause import without_quoted_source
from compatlab.judge.output import (
    Comparison,
    Output,
    Printed,
    Tolerance,
    check_expected,
    compare,
    read_output,
)
from compatlab.judge.output.comparison import STEADY_RUNS
from compatlab.judge.printed import printed_by
from compatlab.model.result import Result
from compatlab.model.status import FAILING, Evidence, Status
from compatlab.search.boundaries import PASS, SKIP, Seen

NAMED = Seen("fail", "the failure that --bug names")
WRONG_OUTPUT = Seen("fail", "it prints another output")
_THIRD_OUTPUT = Seen("fail", "it prints a third output")
SLOW = Seen("fail", "it is slow")
_TIMINGS = 3
_RUNS_AGAINST_CHANCE = 12


class Attempt(NamedTuple):
    """One run of a cell."""

    result: Result
    output: str

    @property
    def printed(self) -> Printed:
        return printed_by(self.result, self.output)


RunOnce = Callable[[], Attempt]


class Symptom(Protocol):
    bug: Seen | None
    """What `judge` returns for the bug. None if that is whichever failure comes first."""

    def judge(self, run: RunOnce) -> Seen:
        """Run a cell, more than once if it takes that, and say what it showed."""


class Failure(Symptom):
    """The script fails. `pattern` says which failure is meant."""

    def __init__(self, pattern: str | None = None) -> None:
        self.bug = NAMED if pattern else None
        self._pattern = pattern

    def judge(self, run: RunOnce) -> Seen:
        return self.classify(run())

    def classify(self, attempt: Attempt) -> Seen:
        result = attempt.result
        if result.status not in FAILING:
            return PASS if result.status is Status.PASS else SKIP
        # Quoted source holds the messages of assertions that were never reached.
        texts = (result.signature or "", result.detail or "", without_quoted_source(attempt.output))
        if self._pattern and any(patterns.search(self._pattern, t) is not None for t in texts):
            return NAMED
        return Seen("fail", texts[0])


class KnownOutput(Symptom):
    """The right output is known, or else the wrong one is."""

    def __init__(self, text: str, tolerance: Tolerance, *, is_right: bool) -> None:
        self.bug = None
        self._text, self._tolerance, self._is_right = text, tolerance, is_right

    def judge(self, run: RunOnce) -> Seen:
        attempt = run()
        if (seen := Failure().classify(attempt)) != PASS:
            return seen
        printed = check_expected(read_output(attempt.printed), self._text, self._tolerance).agrees
        return PASS if printed == self._is_right else WRONG_OUTPUT


class _Repeated:
    """The output of one cell, which runs again when a comparison needs to see what varies."""

    def __init__(self, run: RunOnce, first: Attempt) -> None:
        self._run, self._attempts = run, [first]

    def output(self, runs: int) -> Output:
        while len(self._attempts) < runs:
            self._attempts.append(self._run())
        return read_output(*(each.printed for each in self._attempts))


class OutputGroups(Symptom):
    """Each distinct output is an outcome of its own. `names` gives the next new one its name."""

    def __init__(self, tolerance: Tolerance, names: Iterator[Seen]) -> None:
        self.bug: Seen | None = None
        self._tolerance, self._names = tolerance, names
        self._known: list[tuple[Seen, _Repeated]] = []

    def judge(self, run: RunOnce) -> Seen:
        attempt = run()
        if (seen := Failure().classify(attempt)) != PASS:
            return seen
        own = _Repeated(run, attempt)
        for thorough in (False, True):  # noise that repeats by chance must not start a group
            for outcome, known in self._known:
                if self._compare(known, own, thorough).agrees:
                    return outcome
        self._known.append((next(self._names), own))
        return self._known[-1][0]

    def difference(self, first: Seen, second: Seen) -> Comparison:
        """Say how the outputs of two outcomes differ."""
        known = dict(self._known)
        return compare(known[first].output(1), known[second].output(1), self._tolerance)

    def _compare(self, first: _Repeated, second: _Repeated, thorough: bool) -> Comparison:
        runs = STEADY_RUNS if thorough else 1
        while True:
            found = compare(first.output(runs), second.output(runs), self._tolerance)
            wanted = found.runs_wanted
            if thorough and wanted == STEADY_RUNS and not found.agrees:
                wanted = _RUNS_AGAINST_CHANCE
            if wanted <= runs:
                return found
            runs = wanted


class ChangedOutput(OutputGroups):
    """One cell's output stands for `outcome`, and the first that differs for the opposite."""

    def __init__(self, anchor: RunOnce, outcome: Seen, tolerance: Tolerance) -> None:
        opposite = WRONG_OUTPUT if outcome == PASS else PASS
        super().__init__(tolerance, chain([opposite], repeat(_THIRD_OUTPUT)))
        self.bug = WRONG_OUTPUT
        self._known.append((outcome, _Repeated(anchor, anchor())))


class Slowdown(Symptom):
    """A run takes `factor` times as long as it should. `anchor` is a slow cell, or a fast one.

    A slow anchor does not say how long it should take. So once a fast cell is seen, the limit moves
    to the geometric mean of the two, and noise carries neither kind across it.
    """

    def __init__(self, anchor: RunOnce, factor: float, *, is_slow: bool) -> None:
        self.bug = SLOW
        self.seconds = seconds = min(anchor().result.seconds for _ in range(_TIMINGS))
        self._limit = seconds / factor if is_slow else seconds * factor
        self._awaits_fast = is_slow

    def judge(self, run: RunOnce) -> Seen:
        """A busy machine only ever adds time, so the quickest of a few runs counts."""
        times: list[float] = []
        while len(times) < _TIMINGS and min(times, default=math.inf) > self._limit:
            attempt = run()
            if attempt.result.evidence is Evidence.EMULATED:
                return SKIP
            if attempt.result.status is Status.TIMEOUT:
                return SLOW
            if (seen := Failure().classify(attempt)) != PASS:
                return seen
            times.append(attempt.result.seconds)
        seen = SLOW if min(times) > self._limit else PASS
        if seen == PASS and self._awaits_fast:
            self._awaits_fast, self._limit = False, math.sqrt(self.seconds * min(times))
        return seen
