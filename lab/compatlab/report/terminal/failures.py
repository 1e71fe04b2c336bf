"""A run's grid and its explained failures: as plain text, as Markdown and as JSON."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import click

from compatlab.analyse.by_test import OutcomesOf, SuiteResults
from compatlab.analyse.nearest import Difference, Nearest, nearest_pair
from compatlab.analyse.output_groups import output_groups
from compatlab.analyse.rules.condition import listed
from compatlab.analyse.rules.explain import Explanation, explain, subjects
from compatlab.judge.output import label_of
from compatlab.model.cell import axes_text
from compatlab.model.result import Result, is_reported
from compatlab.model.status import SURPRISES, Status
from compatlab.model.tests import without_tests
from compatlab.report import outputs
from compatlab.report.grid import by_case, default_layout, letters, make_grid, signature_of
from compatlab.report.text import code_span, count_tests, plural, printable

_MOST_FAILURES = 10
_MOST_DIFFERENCES = 8
_MOST_TESTS = 5
_MOST_LETTERS = 4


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
    tests: Sequence[str] = ()
    """In a suite, the tests that fail so in these very cells. Empty if the cell itself fails."""
    everywhere: bool = False
    """Whether those tests pass in no cell."""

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
    def is_surprise(self) -> bool:
        return any(result.verdict in SURPRISES for result in self.results)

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


def collect(
    results: Sequence[Result],
    most: int | None = _MOST_FAILURES,
    outcomes_of: OutcomesOf = lambda _: None,
) -> list[ExplainedFailure]:
    """Explain the distinct failures among the results, up to `most` for each subject.

    A suite's failures are groups of its tests, whose rules need the store's `outcomes_of`.
    """
    cells = list(map(without_tests, results))
    letter_of = {case: letters(own) for case, own in by_case(cells).items()}
    taken = {case: len(set(own.values())) for case, own in letter_of.items()}
    found = []
    for (case, _), group in subjects(results).items():
        own = list(map(without_tests, group))
        found += [
            ExplainedFailure(
                letter_of[case][signature_of(each.results[0]) or ""],
                each,
                nearest_pair(each.results, _without(own, each.undecided)),
                list(_controls(each, own)),
            )
            for each in explain(own, most)
        ]
        if not any(result.failed_tests for result in group):
            continue
        for tests in SuiteResults(group, outcomes_of).groups()[:most]:
            rule, letter = tests.explanation(), label_of(taken[case])
            nearest = None if tests.is_flaky else nearest_pair(rule.results, tests.results)
            found.append(ExplainedFailure(letter, rule, nearest, [], tests.tests, tests.everywhere))
            taken[case] += 1
    return found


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


def grid(results: Sequence[Result], found: Sequence[ExplainedFailure] = ()) -> list[str]:
    """Return one subject's cells as a table, with a heading line for each axis across.

    A suite's cell shows the letters of those `found` that occur in it.
    """
    table = make_grid(results, default_layout(results))
    letter_of = letters(map(without_tests, results))

    def mark(result: Result | None) -> str:
        if result is None:
            return "."
        if result.failed_tests:
            return f"{result.status.upper()} {tests_in(result, found)}"
        if result.test_counts and result.status is Status.PASS:
            return f"pass {result.test_counts['passed']:,}"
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


def tests_in(result: Result, found: Sequence[ExplainedFailure]) -> str:
    """Describe a cell's failed tests, as in `3 of 120: A B`."""
    place = (result.cell, result.host)
    own = [it.letter for it in found if place in ((r.cell, r.host) for r in it.results)]
    shown = " ".join(own[:_MOST_LETTERS] + ["..."] * (len(own) > _MOST_LETTERS))
    counts = result.test_counts or {}
    ran = len(result.failed_tests) + counts.get("passed", 0)
    return f"{len(result.failed_tests):,} of {ran:,}" + f": {shown}" * bool(own)


def as_text(results: Sequence[Result], outcomes_of: OutcomesOf) -> str:
    """Return the grid and the failures and output groups of each subject that has any."""
    blocks = []
    for names, own in subjects(results).items():
        found = collect(own, outcomes_of=outcomes_of)
        reports = [each for each in own if is_reported(each)]
        groups = outputs.as_blocks(output_groups(own))
        if found or groups or reports:
            blocks += [[click.style(printable("/".join(names)), bold=True)], grid(own, found)]
            blocks += as_blocks(found, own) + groups
            blocks += [list(reported_lines(each)) for each in reports]
    return "\n\n".join(map("\n".join, blocks))


def as_blocks(found: Sequence[ExplainedFailure], results: Sequence[Result]) -> list[list[str]]:
    """Return the lines of each failure of one subject. Tests that pass nowhere are set apart."""
    blocks = [list(as_lines([each])) for each in found if not each.everywhere]
    if apart := [list(as_lines([each])) for each in found if each.everywhere]:
        blocks += [[click.style("Tests that pass in no cell", bold=True), *apart[0]], *apart[1:]]
    shown = {test for each in found for test in each.tests}
    if left := {test.id for result in results for test in result.failed_tests} - shown:
        more = plural(len(left), "more failing test")
        blocks.append([f"and {more}, which the matrix and `compatlab explain --json` list"])
    return blocks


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
            f"{name} {_extent(failure)}: {explanation.signature}",
            *(f"   {test}" for test in _some_tests(failure)),
            *(f"   {remark}" for remark in _remarks(explanation)),
            *(f"   control: {control}" for control in failure.controls),
        ]
        if nearest:
            lines.append(f"   nearest pass: [{axes_text(nearest.passing.axes)}]")
            lines += [f"     {text}" for text in _differences(nearest)]
        yield from (printable(f"{'  ' * named}{line}") for line in lines)


def _extent(failure: ExplainedFailure) -> str:
    cells = plural(len(failure.results), "cell")
    known = "" if failure.is_surprise else " (known)"
    return f"{count_tests(failure.tests)} in {cells}{known}" if failure.tests else cells


def _some_tests(failure: ExplainedFailure) -> list[str]:
    more = len(failure.tests) - _MOST_TESTS
    return [*failure.tests[:_MOST_TESTS], f"and {more:,} more"] if more > 1 else [*failure.tests]


def tests_as_markdown(found: Sequence[ExplainedFailure]) -> Iterator[str]:
    """Yield a list item for each group of a suite's failing tests."""
    for each in filter(lambda it: it.tests, found):
        yield f"- **{each.letter}**, {_extent(each)}: {code_span(each.signature or '')}"
        yield f"  - {', '.join(map(code_span, _some_tests(each)))}"
        yield f"  - {code_span(f'{each.subject} {each.text}')}"
        yield from (f"    - still open: {code_span(doubt)}" for doubt in each.open)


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
        **({"tests": failure.tests, "everywhere": failure.everywhere} if failure.tests else {}),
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
    if explanation.status is Status.FLAKY and not first.test_counts:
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
