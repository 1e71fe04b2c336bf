"""A run's grid and its explained failures, for a terminal, for a bug's thread, and as JSON."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from compatlab.analyse.explain import Explanation, explain, subjects
from compatlab.analyse.nearest import Difference, Nearest, nearest_pair
from compatlab.model.cell import axes_text
from compatlab.model.result import Result
from compatlab.model.status import Status
from compatlab.report.grid import by_case, default_layout, letters, make_grid, signature_of
from compatlab.report.text import code_span, plural, printable

_MOST_FAILURES = 10
_MOST_DIFFERENCES = 8


class Finding(NamedTuple):
    letter: str
    """Marks the failure in its case's grid."""
    explanation: Explanation
    nearest: Nearest | None


def collect(results: Sequence[Result], most: int | None = _MOST_FAILURES) -> list[Finding]:
    letter_of = {case: letters(own) for case, own in by_case(results).items()}
    return [
        Finding(
            letter_of[each.case][each.signature or each.status.value],
            each,
            nearest_pair(each.results, group),
        )
        for group in subjects(results).values()
        for each in explain(group, most)
    ]


def grid(results: Sequence[Result]) -> list[str]:
    """One subject's cells as a table, with a line of headings for each axis that goes across."""
    table = make_grid(results, default_layout(results))
    letter_of = letters(results)

    def mark(result: Result | None) -> str:
        if result is None:
            return "."
        signature = signature_of(result)
        if signature:
            return f"{result.status.upper()} {letter_of[signature]}"
        return result.reason or result.status

    lines = []
    for level, axis in enumerate(table.axes):
        spans = [[value or "", *[""] * (span - 1)] for value, span in table.headings(level)]
        lines.append([axis, *(heading for span in spans for heading in span)])
    for row in table.rows[results[0].case]:
        label = " ".join(f"{axis}={value}" for axis, value in row.values)
        lines.append([label or row.subject, *map(mark, row.results)])
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    padded = ("  ".join(map(str.ljust, line, widths)) for line in lines)
    return [printable(line).rstrip() for line in padded]


def as_lines(found: Sequence[Finding], *, named: bool = False) -> Iterator[str]:
    """`named` gives each failure's case and subject, in place of its letter in a grid."""
    for letter, explanation, nearest in found:
        name = f"{explanation.case}/{explanation.subject}," if named else f"{letter} "
        lines = [
            f"{name} {plural(len(explanation.results), 'cell')}: {explanation.signature}",
            *(f"   {remark}" for remark in _remarks(explanation)),
        ]
        if nearest:
            lines.append(f"   nearest pass: [{axes_text(nearest.passing.axes)}]")
            lines += [f"     {text}" for text in _differences(nearest)]
        yield from (printable(f"{'  ' * named}{line}") for line in lines)


def as_markdown(found: Sequence[Finding]) -> str:
    """What follows the Markdown export, which has the grid and the rules."""
    several = len({(each.explanation.case, each.explanation.subject) for each in found}) > 1
    lines = []
    for letter, explanation, nearest in found:
        name = (
            f"**{letter}**"
            + f" in {code_span(f'{explanation.case}/{explanation.subject}')}" * several
        )
        if nearest:
            listed = ", ".join(map(code_span, _differences(nearest)))
            lines.append(f"- {name}, against the nearest passing cell: {listed}")
        if explanation.open:
            lines.append(f"- {name}, still open: {', '.join(map(code_span, explanation.open))}")
    return "\n".join(["", "### What differs", "", *lines, ""]) if lines else ""


def as_json(found: Sequence[Finding]) -> dict[str, Any]:
    failures = [
        {
            "case": explanation.case,
            "subject": explanation.subject,
            "status": explanation.status,
            "signature": explanation.signature,
            "cells": [result.cell for result in explanation.results],
            "text": explanation.text,
            "rules": [{c.axis: c.values for c in rule.conditions} for rule in explanation.rules],
            "open": explanation.open,
            "nearest": nearest
            and {
                "failing": nearest.failing.cell,
                "passing": nearest.passing.cell,
                "differences": [each._asdict() for each in nearest.differences],
            },
        }
        for _, explanation, nearest in found
    ]
    return {"failures": failures}


def _remarks(explanation: Explanation) -> Iterator[str]:
    first = explanation.results[0]
    if explanation.status is Status.FLAKY:
        failures = sum(result.failures for result in explanation.results)
        yield f"{failures} of {sum(r.attempts for r in explanation.results)} attempts failed"
    elif first.phase == "build":
        yield "in the source build"
    elif (first.failed_run or 1) > 1:
        yield f"in run {first.failed_run}, after the earlier ones passed"
    if first.detail:
        yield first.detail
    yield explanation.text
    yield from (f"open: {doubt}" for doubt in explanation.open)


def _differences(nearest: Nearest) -> list[str]:
    """How one compiler or interpreter was built goes without saying, once its version differs."""
    keys = {each.key for each in nearest.differences}

    def follows(difference: Difference) -> bool:
        parent = difference.key.partition(".")[0]
        return parent != difference.key and parent in keys and not difference.asked

    texts = [each.text for each in nearest.differences if not follows(each)]
    more = len(texts) - _MOST_DIFFERENCES
    return texts[:_MOST_DIFFERENCES] + [f"and {more} more"] * (more > 0)
