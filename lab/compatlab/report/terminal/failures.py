"""A run's grid and its explained failures: as plain text, as Markdown and as JSON."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import click

from compatlab.analyse.nearest import Difference, Nearest, nearest_pair
from compatlab.analyse.output_groups import output_groups
from compatlab.analyse.rules.condition import listed
from compatlab.analyse.rules.explain import Explanation, explain, subjects
from compatlab.model.cell import axes_text
from compatlab.model.result import Result, is_reported
from compatlab.model.status import Status
from compatlab.report import outputs
from compatlab.report.grid import by_case, default_layout, letters, make_grid, signature_of
from compatlab.report.text import code_span, plural, printable

_MOST_FAILURES = 10
_MOST_DIFFERENCES = 8


@dataclass(frozen=True, repr=False)
class ExplainedFailure:
    """One failure of one subject, and the cells in which it occurs."""

    letter: str
    """Marks the failure in its case's grid."""
    explanation: Explanation
    nearest: Nearest | None
    """The passing cell that differs least from a failing one."""
    controls: list[str]
    """The extra cells that were run to decide between an axis and a dependency."""

    def __repr__(self) -> str:
        return f"<ExplainedFailure {self.signature!r}: {self.text}>"

    @property
    def case(self) -> str:
        return self.explanation.case

    @property
    def subject(self) -> str:
        return self.explanation.subject

    @property
    def status(self) -> Status:
        return self.explanation.status

    @property
    def signature(self) -> str | None:
        return self.explanation.signature

    @property
    def results(self) -> Sequence[Result]:
        return self.explanation.results

    @property
    def cells(self) -> list[str]:
        return [result.cell for result in self.results]

    @property
    def text(self) -> str:
        """The rule in words."""
        return self.explanation.text

    @property
    def rules(self) -> list[dict[str, list[str | None]]]:
        """The alternatives, each with the values of its axes. None stands for an unset axis."""
        return [rule.values for rule in self.explanation.rules]

    @property
    def confirmed(self) -> bool:
        return self.explanation.confirmed

    @property
    def open(self) -> Sequence[str]:
        """What the results leave undecided."""
        return self.explanation.open


def collect(results: Sequence[Result], most: int | None = _MOST_FAILURES) -> list[ExplainedFailure]:
    """Explain the distinct failures among the results, up to `most` for each subject."""
    letter_of = {case: letters(own) for case, own in by_case(results).items()}
    return [
        ExplainedFailure(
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
    """Describe each control cell, as in `[python=3.11] with pkg.numpy 2.0.2: pass`."""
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
    """Return one subject's cells as a table, with a heading line for each axis across."""
    table = make_grid(results, default_layout(results))
    letter_of = letters(results)

    def mark(result: Result | None) -> str:
        if result is None:
            return "."
        signature = signature_of(result)
        if signature:
            return f"{result.status.upper()} {letter_of[signature]}"
        group = result.output_group and f"output {result.output_group}"
        return group or result.reason or result.status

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


def as_text(results: Sequence[Result]) -> str:
    """Return the grid and the failures and output groups of each subject that has any."""
    blocks = []
    for names, own in subjects(results).items():
        found, reports = collect(own), [each for each in own if is_reported(each)]
        groups = outputs.as_blocks(output_groups(own))
        if found or groups or reports:
            blocks += [[click.style(printable("/".join(names)), bold=True)], grid(own)]
            blocks += [list(as_lines([each])) for each in found] + groups
            blocks += [list(reported_lines(each)) for each in reports]
    return "\n\n".join(map("\n".join, blocks))


def reported_lines(result: Result) -> Iterator[str]:
    """Describe a reporter's result: how it went, and on what."""
    facts = result.measured
    said = f": {result.signature}" if result.signature else ""
    place = [facts.get(key) for key in ("os.release", "arch", "libc", "cpu", "gpu")]
    yield printable(f"{result.host}: {result.status}{said}")
    yield printable(f"   Python {facts.get('python')} on {', '.join(filter(None, place))}")
    yield "   reported by a bundle; the lab did not run it, and no rule uses it"


def as_lines(found: Sequence[ExplainedFailure], *, named: bool = False) -> Iterator[str]:
    """Describe each failure, headed by its letter in a grid, or if `named` by its subject."""
    for failure in found:
        letter, explanation, nearest = failure.letter, failure.explanation, failure.nearest
        name = f"{explanation.case}/{explanation.subject}," if named else f"{letter} "
        lines = [
            f"{name} {plural(len(explanation.results), 'cell')}: {explanation.signature}",
            *(f"   {remark}" for remark in _remarks(explanation)),
            *(f"   control: {control}" for control in failure.controls),
        ]
        if nearest:
            lines.append(f"   nearest pass: [{axes_text(nearest.passing.axes)}]")
            lines += [f"     {text}" for text in _differences(nearest)]
        yield from (printable(f"{'  ' * named}{line}") for line in lines)


def as_markdown(found: Sequence[ExplainedFailure]) -> str:
    """Return the section "What differs", which follows the Markdown export of a run."""
    several = len({(each.case, each.subject) for each in found}) > 1
    lines = []
    for failure in found:
        nearest, controls = failure.nearest, failure.controls
        where = f" in {code_span(f'{failure.case}/{failure.subject}')}" if several else ""
        name = f"**{failure.letter}**{where}"
        if nearest:
            apart = ", ".join(map(code_span, _differences(nearest)))
            lines.append(f"- {name}, against the nearest passing cell: {apart}")
        if controls:
            lines.append(f"- {name}, controls: {', '.join(map(code_span, controls))}")
    return "\n".join(["", "### What differs", "", *lines, ""]) if lines else ""


def as_json(found: Sequence[ExplainedFailure]) -> dict[str, Any]:
    """Return what `explain --json` prints."""
    return {"failures": [_record(failure) for failure in found]}


def _record(failure: ExplainedFailure) -> dict[str, Any]:
    explanation, nearest = failure.explanation, failure.nearest
    moves = [move for rule in explanation.rules for move in rule.moves]
    return {
        "case": failure.case,
        "subject": failure.subject,
        "status": failure.status,
        "signature": failure.signature,
        "cells": failure.cells,
        "text": failure.text,
        "rules": failure.rules,
        "moved": [{"axis": move.axis, "with": move.keys} for move in moves],
        "controls": failure.controls,
        "masked": [result.cell for result in explanation.masked],
        "confirmed": failure.confirmed,
        "open": failure.open,
        "nearest": nearest
        and {
            "failing": nearest.failing.cell,
            "passing": nearest.passing.cell,
            "differences": [each._asdict() for each in nearest.differences],
        },
    }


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
    """List what differs, without build details of a tool whose version differs anyway."""
    keys = {each.key for each in nearest.differences}

    def follows(difference: Difference) -> bool:
        parent = difference.key.partition(".")[0]
        return parent != difference.key and parent in keys and not difference.asked

    texts = [each.text for each in nearest.differences if not follows(each)]
    more = len(texts) - _MOST_DIFFERENCES
    return texts[:_MOST_DIFFERENCES] + [f"and {more} more"] * (more > 0)
