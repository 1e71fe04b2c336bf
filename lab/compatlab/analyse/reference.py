"""Holds the values that a case's cells print against those of its reference subject."""

import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cache
from typing import NamedTuple

from compatlab import axes
from compatlab.axes.selector import fits
from compatlab.judge import patterns
from compatlab.judge.output import Gap, largest_error, numbers_in
from compatlab.judge.verdict import facts_of
from compatlab.model.case import Case, Reference, digest
from compatlab.model.result import Result
from compatlab.model.status import RAN, Evidence, Status
from compatlab.store import Store

Label = tuple[tuple[str, str], ...]
"""Some axes with their values."""


class Error(NamedTuple):
    """How far the values of one cell lie from the reference."""

    result: Result
    against: Result
    printed: int
    """How many values the cell printed."""
    gap: Gap | None
    """At the value that is furthest off. None if the reference has another number of values."""

    @property
    def ulps(self) -> float:
        return math.inf if self.gap is None or self.gap.ulps is None else self.gap.ulps

    @property
    def text(self) -> str:
        if self.gap is None:
            return f"another number of values: {self.printed:,}"
        return "not finite" if math.isinf(self.ulps) else f"{self.ulps:,}"


class ErrorTable(NamedTuple):
    """The largest error of each subject and release, for each device and compiler."""

    reference: Reference
    columns: list[tuple[str, Label]]
    """A subject, and the releases of its packages."""
    rows: list[tuple[Label, list[Error | None]]]
    against: list[Result]
    """The cells of the reference subject that were used."""
    without_baseline: list[Result]
    """The cells that printed values, and for whose input no reference cell passed."""


def error_table(
    case: Case,
    results: Sequence[Result],
    log: Callable[[str], str | None],
    scripts: Callable[[str], Hashable] = str,
) -> ErrorTable | None:
    """Return the table of one case's results, or None if it has nothing to say.

    Runs for whose ids `scripts` gives the same share one baseline; see `scripts_in_run`.
    """
    if case.reference is None:
        return None
    found = list(_errors(case.reference, results, log, cache(scripts)))
    errors = [each for each in found if isinstance(each, Error)]
    lacking = [each for each in found if isinstance(each, Result)]
    hosts = len({each.result.host for each in errors}) > 1
    worst: dict[Label, dict[tuple[str, Label], Error]] = {}
    for error in sorted(errors, key=lambda each: each.ulps):
        result = error.result
        packages = tuple((a, v) for a, v in result.axes.items() if axes.is_package(a))
        place = [(a, v) for a, v in result.axes.items() if a != "python" and not axes.is_package(a)]
        place.sort(key=lambda pair: (pair[0] != "platform", pair[0] != "device"))
        row = (("host", result.host), *place) if hosts else tuple(place)
        worst.setdefault(row, {})[result.subject, packages] = error
    order = {name: index for index, name in enumerate(case.subjects)}
    columns = sorted(
        {column for row in worst.values() for column in row},
        key=lambda column: (order.get(column[0], len(order)), column[0], _order(column[1])),
    )
    rows = [(row, list(map(worst[row].get, columns))) for row in sorted(worst, key=_order)]
    against = {(each.against.cell, each.against.host): each.against for each in errors}
    return (
        ErrorTable(case.reference, columns, rows, [*against.values()], lacking) if found else None
    )


def scripts_in_run(store: Store, case: str, run: str) -> Hashable:
    """Return what is equal for two runs if they ran the same files and arguments of a case."""
    snapshots = (store.case(plan.cases.get(case, "")) for plan in store.run(run).plans)
    found = next(filter(None, snapshots), None)
    if found is None:
        return run
    commands = {name: (s.script, s.command, s.args) for name, s in found.subjects.items()}
    return digest(found.files, commands.get(found.reference.subject if found.reference else ""))


def _errors(
    reference: Reference,
    results: Sequence[Result],
    log: Callable[[str], str | None],
    scripts: Callable[[str], Hashable],
) -> Iterator[Error | Result]:
    """Yield the error of each cell that printed values, or the cell if it has no baseline."""
    printed = [(each, values) for each in results if (values := _values(reference, each, log))]
    baselines = [
        (result, values)
        for result, values in printed
        if result.subject == reference.subject and result.status is Status.PASS
        if fits(reference.when, facts_of(result))
    ]
    for result, values in printed:
        fitting = (
            (each, wanted)
            for each, wanted in baselines
            if _same_variables(result, each) and scripts(each.run) == scripts(result.run)
        )
        against, wanted = next(fitting, (None, values))
        if against is None:
            yield result
        elif against is not result:
            comparable = len(values) == len(wanted)
            gap = largest_error(values, wanted, reference.dtype) if comparable else None
            yield Error(result, against, len(values), gap)


def _values(reference: Reference, result: Result, log: Callable[[str], str | None]) -> list[float]:
    """Return the numbers that a cell's last run printed.

    Unless `lines` says where they are, those of a failure can't be told from its traceback's.
    """
    ran = result.status in RAN and result.phase != "build" and result.runs
    if not ran or result.evidence is Evidence.COMPILE_ONLY:
        return []
    text = log(result.runs[-1].log or "") or ""
    if reference.lines is None:
        return numbers_in(text) if result.runs[-1].status is Status.PASS else []
    lines = (line for line in text.splitlines() if patterns.search(reference.lines, line))
    return numbers_in("\n".join(lines))


def _same_variables(result: Result, baseline: Result) -> bool:
    variables = (axis for axis in baseline.axes if axis.startswith("env."))
    return all(result.axes.get(a, baseline.axes[a]) == baseline.axes[a] for a in variables)


def _order(label: Label) -> list[tuple[str, object]]:
    return [(axis, axes.sort_key(axis, value)) for axis, value in label]
