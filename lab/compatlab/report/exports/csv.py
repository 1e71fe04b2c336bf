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
_COUNTS = ("passed", "failed", "skipped")


def write(run: Run, store: Store) -> str:
    axes = sorted({axis for result in run.results for axis in result.axes})
    facts = sorted({fact for result in run.results for fact in result.measured})
    fields = [*_FIELDS]
    if any(result.output_group for result in run.results):
        fields.append("output_group")
    caveats = ["caveats"] if any(result.caveats for result in run.results) else []
    text = io.StringIO()
    table = csv.writer(text, lineterminator="\n")
    has_suite = any(result.test_counts for result in run.results)
    tests = [*(f"test_counts.{each}" for each in _COUNTS), "failed_tests"] if has_suite else []
    measured = [f"measured.{fact}" for fact in facts]
    table.writerow(map(inert, [*fields, "finished", *axes, *measured, *tests, *caveats]))
    for result in run.results:
        row = [getattr(result, field) for field in fields]
        row.append(result.finished.isoformat())
        row += map(result.axes.get, axes)
        row += map(result.measured.get, facts)
        if has_suite:
            row += map((result.test_counts or {}).get, _COUNTS)
            row.append("\n".join(each.id for each in result.failed_tests))
        if caveats:
            row.append("\n".join(result.caveats))
        table.writerow(map(inert, row))
    return text.getvalue()


def inert(value: object) -> str:
    """A leading apostrophe keeps a spreadsheet from taking text for a formula."""
    text = "" if value is None else printable(str(value))
    live = text.startswith(("\t", "\n")) or text.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{text}" if live else text
