"""One result a row, with a column for each axis and each measured fact."""

import csv
import io

from compatlab.report.text import printable
from compatlab.store import Run, Store

_FIELDS = (
    "run",
    "host",
    "cell",
    "case",
    "subject",
    "status",
    "verdict",
    "signature",
    "evidence",
    "reason",
    "seconds",
)


def write(run: Run, store: Store) -> str:
    axes = sorted({axis for result in run.results for axis in result.axes})
    facts = sorted({fact for result in run.results for fact in result.measured})
    fields = [*_FIELDS, *["output_group"] * any(result.output_group for result in run.results)]
    text = io.StringIO()
    table = csv.writer(text, lineterminator="\n")
    table.writerow(map(_inert, [*fields, "finished", *axes, *(f"measured.{f}" for f in facts)]))
    for result in run.results:
        row = [getattr(result, field) for field in fields]
        row.append(result.finished.isoformat())
        row += map(result.axes.get, axes)
        row += map(result.measured.get, facts)
        table.writerow(map(_inert, row))
    return text.getvalue()


def _inert(value: object) -> str:
    """A leading apostrophe keeps a spreadsheet from taking text for a formula."""
    text = "" if value is None else printable(str(value))
    live = text.startswith(("\t", "\n")) or text.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{text}" if live else text
