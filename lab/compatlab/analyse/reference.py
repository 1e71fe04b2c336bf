"""Holds the values that a case's cells print against those of its reference subject."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from compatlab import axes
from compatlab.axes.selector import fits
from compatlab.judge import patterns
from compatlab.judge.output import Gap, largest_error, numbers_in
from compatlab.judge.verdict import facts_of
from compatlab.model.case import Case, Reference
from compatlab.model.result import Result
from compatlab.model.status import RAN, Evidence, Status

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


def error_table(
    case: Case, results: Sequence[Result], log: Callable[[str], str | None]
) -> ErrorTable | None:
    """Return the table of one case's results, or None if no cell can be held against another."""
    if case.reference is None:
        return None
    errors = list(_errors(case.reference, results, log))
    hosts = len({each.result.host for each in errors}) > 1
    worst: dict[Label, dict[tuple[str, Label], Error]] = {}
    for error in sorted(errors, key=lambda each: each.ulps):
        result = error.result
        packages = tuple((a, v) for a, v in result.axes.items() if axes.is_package(a))
        place = [(a, v) for a, v in result.axes.items() if a != "python" and not axes.is_package(a)]
        place.sort(key=lambda pair: (pair[0] != "platform", pair[0] != "device"))
        row = (*[("host", result.host)] * hosts, *place)
        worst.setdefault(row, {})[result.subject, packages] = error
    order = {name: index for index, name in enumerate(case.subjects)}
    columns = sorted(
        {column for row in worst.values() for column in row},
        key=lambda column: (order.get(column[0], len(order)), column[0], _order(column[1])),
    )
    rows = [(row, list(map(worst[row].get, columns))) for row in sorted(worst, key=_order)]
    against = {(each.against.cell, each.against.host): each.against for each in errors}
    return ErrorTable(case.reference, columns, rows, [*against.values()]) if rows else None


def _errors(
    reference: Reference, results: Sequence[Result], log: Callable[[str], str | None]
) -> Iterator[Error]:
    printed = [(each, values) for each in results if (values := _values(reference, each, log))]
    right = [
        (result, values)
        for result, values in printed
        if result.subject == reference.subject and result.status is Status.PASS
    ]

    preferred = {id(each) for each, _ in right if fits(reference.when, facts_of(each))}
    for result, values in printed:
        fitting = [pair for pair in right if _same_input(result, pair[0])]
        if not fitting:
            continue
        against, wanted = min(
            fitting, key=lambda pair: (id(pair[0]) not in preferred, pair[0].host != result.host)
        )
        if against is not result:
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


def _same_input(result: Result, reference: Result) -> bool:
    """Whether both ran the same files, as the cells of one run do, with the same variables."""
    variables = (axis for axis in reference.axes if axis.startswith("env."))
    same = all(result.axes.get(a, reference.axes[a]) == reference.axes[a] for a in variables)
    return same and result.run == reference.run


def _order(label: Label) -> list[tuple[str, object]]:
    return [(axis, axes.sort_key(axis, value)) for axis, value in label]
