"""Draws a case's cells as a grid, in colour, and folds it to the width of the terminal."""

import os
import shutil
import sys
import textwrap
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import click

from compatlab.model.result import Result
from compatlab.model.status import FAILING, SURPRISES, Status
from compatlab.report.grid import Grid, Row, default_layout, make_grid
from compatlab.report.text import plural, printable

_GAP = "  "


class _Line(NamedTuple):
    label: str
    marks: list[str]
    colours: list[str | None]


def width() -> int | None:
    """Return how many characters fit on a line of standard output. None for a file or a pipe."""
    known = sys.stdout.isatty() or os.environ.get("COLUMNS", "").isdecimal()
    return max(shutil.get_terminal_size().columns, 20) if known else None


def clipped(line: str) -> str:
    """Return plain text that takes one line of the terminal."""
    line, most = printable(" ".join(line.splitlines())), width()
    return line if most is None or len(line) <= most else f"{line[: most - 3]}..."


def wrapped(text: str) -> str:
    """Break the lines that a terminal would cut within a word, and indent what follows.

    A line with a command of the lab stays whole, so that it can be copied.
    """
    most = width() if sys.stdout.isatty() else None

    def wrap(line: str) -> str:
        plain = click.unstyle(line)
        if most is None or len(plain) <= most or "compatlab " in plain:
            return line
        indent = " " * (len(plain) - len(plain.lstrip()) + 4)
        return textwrap.fill(
            line, most, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
        )

    return "\n".join(map(wrap, text.split("\n")))


def _colour(result: Result) -> str | None:
    """Return red for a surprise, yellow for a known failure, and green for a pass."""
    if result.verdict in SURPRISES:
        return "red"
    return (
        "yellow" if result.status in FAILING else "green" if result.status is Status.PASS else None
    )


def draw(
    results: Sequence[Result], mark: Callable[[Result], str], most_rows: int | None
) -> list[str]:
    """Return one case's cells as a table, with a heading line for each axis across.

    Columns that do not fit go to further tables below. Of too many rows, the failing ones stay.
    """
    table = make_grid(results, default_layout(results))
    rows = table.rows[results[0].case]
    kept = sorted(sorted(range(len(rows)), key=lambda n: _row_priority(rows[n]))[:most_rows])
    named = len({row.subject for row in rows}) > 1
    body = [_line(rows[n], mark, named=named) for n in kept]
    lines = [line for band in _bands(table, body) for line in ("", *band)][1:]
    more = len(rows) - len(kept)
    return [*lines, f"and {plural(more, 'more row')}"] if more else lines


def _row_priority(row: Row) -> tuple[bool, bool, bool]:
    found = [each for each in row.results if each]
    return (
        not any(each.verdict in SURPRISES for each in found),
        not any(each.status in FAILING for each in found),
        all(each.status is Status.PASS for each in found),
    )


def _line(row: Row, mark: Callable[[Result], str], *, named: bool) -> _Line:
    words = [f"{axis}={value}" for axis, value in row.values]
    label = " ".join([row.subject, *words] if named or not words else words)
    return _Line(
        printable(label).replace("\n", "␊"),
        [mark(each) if each else "" for each in row.results],
        [_colour(each) if each else None for each in row.results],
    )


def _bands(table: Grid, body: Sequence[_Line]) -> Iterator[list[str]]:
    """Yield tables of as many columns as fit. Each has the rows with a cell in its columns."""
    most = width() or sys.maxsize
    labels = [*table.axes, *(line.label for line in body)]
    indent = max((len(label) for label in labels if len(label) <= most * 2 // 3), default=0)
    columns = [n for n in range(len(table.columns)) if any(line.marks[n] for line in body)]
    while columns:
        count = 1
        while count < len(columns):
            wider = _widths(_band(table, body, columns[: count + 1]))
            if indent + sum(len(_GAP) + each for each in wider) > most:
                break
            count += 1
        yield list(_drawn(_band(table, body, columns[:count]), indent))
        columns = columns[count:]


def _band(table: Grid, body: Sequence[_Line], columns: Sequence[int]) -> list[_Line]:
    part = table._replace(columns=[table.columns[n] for n in columns])
    lines = []
    for level, axis in enumerate(part.axes):
        spans = ([printable(value), *[""] * (span - 1)] for value, span in part.headings(level))
        lines.append(_Line(axis, [each for span in spans for each in span], [None] * len(columns)))
    for label, marks, colours in body:
        if any(marks[n] for n in columns):
            own = [marks[n] or "." for n in columns]
            lines.append(_Line(label, own, [colours[n] for n in columns]))
    return lines


def _widths(lines: Sequence[_Line]) -> list[int]:
    return [max(map(len, column)) for column in zip(*(line.marks for line in lines), strict=True)]


def _drawn(lines: Sequence[_Line], indent: int) -> Iterator[str]:
    """A label that is too long for its column, such as a URL, gets a line of its own."""
    widths = _widths(lines)
    for label, marks, colours in lines:
        if len(label) > indent:
            yield label
        padded = [
            (click.style(mark, fg=fg) if fg else mark) + " " * (wide - len(mark))
            for mark, fg, wide in zip(marks, colours, widths, strict=True)
        ]
        yield _GAP.join([(label if len(label) <= indent else "").ljust(indent), *padded]).rstrip()
