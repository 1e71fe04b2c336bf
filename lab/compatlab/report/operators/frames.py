"""Operator checks as pandas tables: one row for each, or operators down and types across."""

from collections.abc import Sequence

import pandas as pd

from compatlab.model.operators import Accuracy
from compatlab.model.result import Result
from compatlab.operators.table import TYPES
from compatlab.report.exports.csv import inert
from compatlab.report.operators import marks
from compatlab.report.text import code_span

_OF_A_CELL = ["library", "release", "device", "settings", "host", "cell"]
_OF_A_CHECK = ["op", "types", "status", "max_ulp", "input", "got", "want", "reason", "open"]


def checks_frame(results: Sequence[Result]) -> pd.DataFrame:
    """Return a row for each check of each result. `result` is that one's place in `results`."""
    rows = []
    for number, result in enumerate(results):
        named = (result.subject, marks.release_of(result), marks.device_of(result))
        cell = (*named, ", ".join(marks.settings_of(result)), result.host, result.cell)
        for it in marks.checks_in(result):
            found = (it.status.value, it.max_ulp, it.input, it.got, it.want, it.reason)
            place = (number, marks.row_of(it), it.types[0])
            rows.append((*cell, it.op, " ".join(it.types), *found, "; ".join(it.open), *place))
    return pd.DataFrame(rows, columns=[*_OF_A_CELL, *_OF_A_CHECK, "result", "row", "column"])


def pivoted(frame: pd.DataFrame, values: str) -> pd.DataFrame:
    """Return a column of `checks_frame` with operators down, and types within results across."""
    table = frame.pivot(index="row", columns=["result", "column"], values=values)
    columns = sorted(table.columns, key=lambda column: (column[0], TYPES.index(column[1])))
    return table.reindex(index=[row for row in marks.ROWS if row in table.index])[columns]


def as_csv(results: Sequence[Result]) -> str:
    frame = checks_frame(results)[[*_OF_A_CELL, *_OF_A_CHECK]]
    texts = frame.columns.drop("max_ulp")
    frame[texts] = frame[texts].fillna("").map(inert)
    return frame.to_csv(index=False, lineterminator="\n")


def as_markdown(results: Sequence[Result]) -> str:
    """Return a table for each cell, with the findings below it."""
    lines = ["  ".join(f"{mark} {status}" for status, mark in marks.MARKS.items())]
    for result in results:
        lines += ["", f"### {code_span(marks.label_of(result))}", ""]
        if not marks.checks_in(result):
            lines.append(f"No check ran: {code_span(result.signature or result.status)}")
            continue
        table = pivoted(checks_frame([result]), "status")[0].replace(marks.MARKS).fillna(" ")
        lines += [_row("operator", *table.columns), _row("---", *[":-:"] * len(table.columns))]
        lines += [_row(*each) for each in table.itertuples()]
        lines.append("")
        lines += [
            f"- {it.status} in {'-'.join(it.types)}: {code_span(it.finding)}"
            if it.got is not None
            else f"- {it.op}, error in {'-'.join(it.types)}: {code_span(it.reason)}"
            for it in marks.checks_in(result)
            if it.status in (Accuracy.WRONG, Accuracy.ERROR, Accuracy.INACCURATE)
        ]
    return "\n".join(lines).rstrip() + "\n"


def _row(*cells: object) -> str:
    return f"| {' | '.join(map(str, cells))} |"
