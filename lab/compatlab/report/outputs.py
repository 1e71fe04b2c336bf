"""The output groups of a run: as plain text, as Markdown and as JSON."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import msgspec

from compatlab.analyse.output_groups import OutputGroup
from compatlab.judge.output import Comparison, Likeness, compare, read_output
from compatlab.judge.output.record import MOST_LINES, difference_record
from compatlab.judge.printed import printed_in_all_runs
from compatlab.model.cell import axes_text
from compatlab.model.result import OutputDifference, Result
from compatlab.model.status import Status
from compatlab.report.text import code_block, code_span, plural, readable_log

_MOST_GROUPS = 10
_MOST_ROWS = 12
"""Of one line of output, which may be an array that spans many."""
_MOST_VARYING = 3
_MOST_READ_FOR_A_HINT = 200_000
"""Characters. Reading them takes about a second."""


def heading(group: OutputGroup) -> str:
    """Say how a group stands to group A, or how far the cells of A agree."""
    found = group.difference
    if group.letter != "A":
        if not found or found.kind != "different":
            return "close to one cell of A, but not to all of them"
        return found.text.replace("different", "different from A", 1)
    if not any(step.log for result in group.results for step in result.runs):
        return "nothing was printed"
    if found and found.kind == "different":  # as earlier releases stored it
        return "the same, but for something too rare to tell from chance"
    return found.text if found else "the same" if group.results[1:] else ""


def remarks(group: OutputGroup) -> Iterator[str]:
    """Yield a group's rule, and the doubts about it."""
    if group.text:
        yield group.text
    if group.letter != "A" and group.difference and not group.difference.confirmed:
        yield "not confirmed: there was no time for enough repeats to rule out chance"
    if group.letter != "A":  # A has the same edges, from the other side
        yield from (f"open: {doubt}" for doubt in group.open)


def diff(group: OutputGroup) -> list[str]:
    """Return the lines that differ or were set aside: A's after `-`, the group's after `+`."""
    return _rows(group.difference) if group.difference else []


def comparison_rows(found: Comparison) -> list[str]:
    """Return the lines that differ between two outputs, and those that were set aside."""
    return _rows(difference_record(found))


def _rows(found: OutputDifference) -> list[str]:
    rows = []
    if found.onset:
        rows += [f"the values first part here, within {found.onset[0]}:"]
        rows += [*changed_rows(*found.onset[1:]), "and differ by more here:"]
    if found.kind == "different" or not found.set_aside:  # earlier releases stored only `lines`
        rows += [row for old, new in found.lines for row in changed_rows(old, new)]
        rows += [f"  and {plural(found.more_lines, 'more line')}"] if found.more_lines else []
    for reason, lines in itertools.groupby(found.set_aside[:MOST_LINES], key=lambda each: each[0]):
        rows.append(f"set aside ({reason}):")
        rows += [row for _, old, new in lines for row in changed_rows(old, new)]
    if more := found.more_set_aside + len(found.set_aside[MOST_LINES:]):
        rows.append(f"  and {plural(more, 'more line')} set aside")
    return rows


def varying(group: OutputGroup) -> list[str]:
    """Return the start of the first lines that change from run to run, unless `diff` says so."""
    lines, found = group.varying, group.difference
    if found and found.set_aside:
        deciding = {new for _, new in found.lines} if found.kind == "different" else set()
        lines = [line for line in lines if line in deciding]
    return [
        readable_log(line).partition("\n")[0] for line in [*dict.fromkeys(lines)][:_MOST_VARYING]
    ]


def as_blocks(groups: Sequence[OutputGroup]) -> list[list[str]]:
    """Return the lines of each group, for the terminal."""
    blocks = []
    for group in groups[:_MOST_GROUPS]:
        title = f"Output {group.letter}, {plural(len(group.results), 'cell')}"
        lines = [*remarks(group), *diff(group)]
        lines += [f"changes from run to run: {line}" for line in varying(group)]
        top = ": ".join(filter(None, [title, heading(group)]))
        blocks.append([readable_log(line) for line in (top, *(f"   {line}" for line in lines))])
    more = len(groups) - _MOST_GROUPS
    return [*blocks, [f"and {plural(more, 'more output')}"]] if more > 0 else blocks


def as_markdown(groups: Sequence[OutputGroup]) -> Iterator[str]:
    """Yield a list item for each group."""
    for group in groups[:_MOST_GROUPS]:
        title = f"- **Output {group.letter}**, {plural(len(group.results), 'cell')}"
        yield ": ".join(filter(None, [title, heading(group)]))
        yield from (f"  - {code_span(remark)}" for remark in remarks(group))
        yield from (f"  - changes from run to run: {code_span(line)}" for line in varying(group))
        if lines := diff(group):
            block = code_block("\n".join(lines), "diff")
            yield from (f"  {line}" for line in block.split("\n"))


def as_json(groups: Sequence[OutputGroup]) -> dict[str, Any]:
    """Return the key that `--json` gains with `--compare`."""
    records = [
        {
            "case": group.results[0].case,
            "subject": group.results[0].subject,
            "group": group.letter,
            "cells": group.cells,
            "text": group.text,
            "rules": [rule.values for rule in group.explanation.rules] if group.explanation else [],
            "open": group.open,
            "difference": msgspec.to_builtins(group.difference),
            "varies": group.varying,
        }
        for group in groups
    ]
    return {"output_groups": records} if records else {}


def hint(results: Sequence[Result], log: Callable[[str], str | None]) -> list[str]:
    """Say so if passing cells printed different things, in a run that did not compare them."""
    passed = (each for each in results if each.status is Status.PASS and not each.output_group)
    distinct: dict[tuple[str | None, ...], Result] = {}
    for result in passed:
        distinct.setdefault(tuple(step.log for step in result.runs), result)
    if len(distinct) < 2:
        return []
    first, *others = distinct.values()
    usual = read_output(printed_in_all_runs(first, log))
    read = 0
    for other in others:
        printed = printed_in_all_runs(other, log)
        if (read := read + len(printed.text)) > _MOST_READ_FOR_A_HINT:
            return ["The outputs are not all the same text. Add --compare to see how they differ."]
        found = compare(usual, read_output(printed))
        if found.likeness is Likeness.DIFFERENT:
            cells = " and ".join(f"[{axes_text(each.axes)}]" for each in (first, other))
            return [
                readable_log(f"The outputs differ, as between {cells}:"),
                *(f"   {row}" for line in found.lines[:3] for row in changed_rows(*line[:2])),
                "Add --compare to tell that from noise, and to group the cells by their output.",
            ]
    return []


def changed_rows(old: str | None, new: str | None) -> list[str]:
    """Return both forms of a line. Of an array that spans many rows, those that differ."""
    before, after = ([] if text is None else text.split("\n") for text in (old, new))
    if len(before) == len(after) > _MOST_ROWS:
        changed = [pair for pair in zip(before, after, strict=True) if pair[0] != pair[1]]
        before, after = [a for a, _ in changed], [b for _, b in changed]
    # Quotes and escapes show what differs only in its white space.
    only_spaces = (old or "").split() == (new or "").split() and len(before + after) <= 2
    return [
        f"{sign} {row!r}" if only_spaces else f"{sign} {readable_log(row)}"
        for sign, rows in (("-", before), ("+", after))
        for row in ([*rows[:_MOST_ROWS], "…"] if rows[_MOST_ROWS:] else rows)
    ]
