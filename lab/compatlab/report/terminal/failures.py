"""A run's grid and its explained failures, for a terminal, for a bug's thread, and as JSON."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from compatlab.analyse.nearest import Difference, Nearest, nearest_pair
from compatlab.analyse.rules.condition import listed
from compatlab.analyse.rules.explain import Explanation, Rule, explain, subjects
from compatlab.analyse.rules.space import UNSET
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
    controls: list[str]
    """The cells outside the grid that decided between an axis and a dependency."""


def collect(results: Sequence[Result], most: int | None = _MOST_FAILURES) -> list[Finding]:
    letter_of = {case: letters(own) for case, own in by_case(results).items()}
    return [
        Finding(
            letter_of[each.case][signature_of(each.results[0]) or ""],
            each,
            nearest_pair(each.results, _without(group, each.undecided)),
            list(_controls(each, group)),
        )
        for group in subjects(results).values()
        for each in explain(group, most)
    ]


def _without(results: Sequence[Result], left_out: Sequence[Result]) -> list[Result]:
    keys = {(each.cell, each.host) for each in left_out}
    return [each for each in results if (each.cell, each.host) not in keys]


def _controls(explanation: Explanation, results: Sequence[Result]) -> Iterator[str]:
    """`[python=3.11] with pkg.numpy 2.0.2: pass`."""
    sides = (each for rule in explanation.rules for each in (*rule.results, *rule.neighbours))
    cells = {each.cell for each in sides}
    for base in results:
        for control in base.controls:
            passed = control.status is Status.PASS and base.cell in cells
            if passed or control.signature == explanation.signature:
                changed = sorted(control.measured.items() - base.measured.items())
                pins = listed([" ".join(each) for each in changed] or ["the same versions"], "and")
                yield f"[{axes_text(base.axes)}] with {pins}: {control.status}"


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
    for letter, explanation, nearest, controls in found:
        name = f"{explanation.case}/{explanation.subject}," if named else f"{letter} "
        lines = [
            f"{name} {plural(len(explanation.results), 'cell')}: {explanation.signature}",
            *(f"   {remark}" for remark in _remarks(explanation)),
            *(f"   control: {control}" for control in controls),
        ]
        if nearest:
            lines.append(f"   nearest pass: [{axes_text(nearest.passing.axes)}]")
            lines += [f"     {text}" for text in _differences(nearest)]
        yield from (printable(f"{'  ' * named}{line}") for line in lines)


def as_markdown(found: Sequence[Finding]) -> str:
    """What follows the Markdown export, which has the grid, the rules and what they leave open."""
    several = len({(each.explanation.case, each.explanation.subject) for each in found}) > 1
    lines = []
    for letter, explanation, nearest, controls in found:
        name = (
            f"**{letter}**"
            + f" in {code_span(f'{explanation.case}/{explanation.subject}')}" * several
        )
        if nearest:
            apart = ", ".join(map(code_span, _differences(nearest)))
            lines.append(f"- {name}, against the nearest passing cell: {apart}")
        if controls:
            lines.append(f"- {name}, controls: {', '.join(map(code_span, controls))}")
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
            "rules": [_values_of(rule) for rule in explanation.rules],
            "moved": [
                {"axis": move.axis, "with": move.keys}
                for rule in explanation.rules
                for move in rule.moves
            ],
            "controls": controls,
            "masked": [result.cell for result in explanation.masked],
            "confirmed": explanation.confirmed,
            "open": explanation.open,
            "nearest": nearest
            and {
                "failing": nearest.failing.cell,
                "passing": nearest.passing.cell,
                "differences": [each._asdict() for each in nearest.differences],
            },
        }
        for _, explanation, nearest, controls in found
    ]
    return {"failures": failures}


def _values_of(rule: Rule) -> dict[str, list[str | None]]:
    return {c.axis: [None if v == UNSET else v for v in c.values] for c in rule.conditions}


def _remarks(explanation: Explanation) -> Iterator[str]:
    first = explanation.results[0]
    if explanation.status is Status.FLAKY:
        failures = sum(result.failures for result in explanation.results)
        yield f"{failures} of {sum(r.attempts for r in explanation.results)} attempts failed"
    elif first.phase == "build":
        yield "in the source build"
    elif (first.failed_run or 1) > 1:
        yield f"in run {first.failed_run}, after the earlier ones passed"
    yield from (first.detail or "").splitlines()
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
