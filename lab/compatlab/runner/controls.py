"""Runs the cells that decide between an axis and the dependencies that moved with it."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence

from msgspec.structs import replace

from compatlab import axes
from compatlab.analyse.rules.explain import explain
from compatlab.analyse.rules.moves import Move, axis_of
from compatlab.analyse.rules.space import dependencies_of
from compatlab.judge import Judged
from compatlab.model.cell import Cell, make_cell
from compatlab.model.existing import LAID_OVER
from compatlab.model.result import Control, Result
from compatlab.model.status import Status
from compatlab.runner.confirm import outcome_of

BUDGET = 60.0
"""Seconds after which no further control starts. Installing its packages counts."""
_MOST_FAILURES = 3
_MOST_SINGLES = 8


def with_controls(
    results: Sequence[Result], run: Callable[[Cell], Judged], say: Callable[[str], None]
) -> dict[str, Result]:
    """Return the results that gained controls, by cell. Controls are not stored as cells."""
    if any(result.controls for result in results):  # reused or resumed, with their controls
        return {}
    controls = _Controls(run, say)
    for explanation in explain(results, _MOST_FAILURES):
        if explanation.confirmed and explanation.status is not Status.FLAKY:
            for move in [move for rule in explanation.rules for move in rule.moves][:2]:
                controls.decide(move)
    return {
        result.cell: replace(result, controls=tuple(controls.found[result.cell]))
        for result in results
        if result.cell in controls.found
    }


class _Controls:
    def __init__(self, run: Callable[[Cell], Judged], say: Callable[[str], None]) -> None:
        self._run, self._say = run, say
        self._deadline = time.monotonic() + BUDGET
        self.found: dict[str, list[Control]] = {}

    def decide(self, move: Move) -> None:
        """Give one cell the other's versions. If its outcome changes, find the package."""
        for base, other in ((move.failing, move.other), (move.other, move.failing)):
            pins = dict(_pins(base, other))
            control = self._control(base, other, pins)
            if control is None:
                continue
            if outcome_of(control) == outcome_of(other):
                likeliest = sorted(pins, key=lambda axis: axis not in map(axis_of, move.keys))
                for axis in likeliest[:_MOST_SINGLES] if len(pins) > 1 else ():
                    single = self._control(base, other, {axis: pins[axis]})
                    if single and outcome_of(single) == outcome_of(other):
                        break
                return
            if not any(_pins(other, control)):
                return

    def _control(self, base: Result, other: Result, pins: Mapping[str, str]) -> Result | None:
        """Run `base` with these versions. Return None unless it ends as one of the two does."""
        seconds = max(each.seconds / max(each.attempts, 1) for each in (base, other))
        if not pins or time.monotonic() + seconds > self._deadline:
            return None
        cell = make_cell(base.case, base.subject, {**base.axes, **pins})
        result = self._run(cell).result
        self._say(f"control: {result.status:<11} {cell.id}")
        if outcome_of(result) not in (outcome_of(base), outcome_of(other)):
            return None
        control = Control(
            status=result.status, signature=result.signature, measured=result.measured
        )
        self.found.setdefault(base.cell, []).append(control)
        return result


def _pins(base: Result, other: Result) -> Iterator[tuple[str, str]]:
    """Yield the releases that `other` has and `base` lacks, as values of `pkg` axes."""
    for key, version in dependencies_of(other).items():
        axis = axis_of(key)
        name = axes.python_package(axis)
        chosen = axis in base.axes or f"source.{name}" in other.measured
        differs = base.measured.get(key) != version
        # A user's own environment may hold gigabytes that the script never imports.
        is_spare = LAID_OVER in other.measured and key not in base.measured
        if name and differs and not (chosen or is_spare) and axes.split(axis, version):
            yield axis, version
