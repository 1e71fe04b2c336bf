"""The page of operators, as one file, with the same table as CSV and as Markdown."""

import base64
import gzip
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import jinja2
import msgspec
from markupsafe import Markup
from msgspec.structs import replace

from compatlab import __version__, axes
from compatlab.model.operators import OpCheck
from compatlab.model.result import Result, measured_here
from compatlab.operators import plots
from compatlab.operators.table import OPERATORS, TYPES, limit_of
from compatlab.report.operators import marks
from compatlab.report.operators.frames import as_csv, as_markdown, checks_frame, pivoted
from compatlab.store import Run

_HERE = Path(__file__).parent
_SHARED = _HERE.parent / "dashboard" / "assets"


def documents(runs: Iterable[Run]) -> Iterator[tuple[str, str]]:
    """Yield each file's name and text. `runs` are oldest first."""
    results = newest_results(runs)
    yield "ops.html", page_of(results)
    yield "ops.csv", as_csv(results)
    yield "ops.md", as_markdown(results)


def newest_results(runs: Iterable[Run]) -> list[Result]:
    """Return the newest record of each check, for each release that was ever checked.

    They are in the order of the table's columns.
    """
    found: dict[tuple[str, ...], list[Result]] = {}
    for run in runs:
        for result in () if run.is_search else measured_here(run.results):
            if marks.checks_in(result):
                key = (*_series_of(result), marks.release_of(result))
                found[key] = [*(found.get(key, ()) if result.test_selection else ()), result]

    def overlaid(results: Sequence[Result]) -> Result:
        checks = {check.id: check for result in results for check in marks.checks_in(result)}
        return replace(results[-1], ops=tuple(checks.values()))

    def place(result: Result) -> tuple[object, ...]:
        return _series_of(result), axes.sort_key("pkg.any", marks.release_of(result) or "0")

    return sorted(map(overlaid, found.values()), key=place)


def _series_of(result: Result) -> tuple[str, ...]:
    """Return what the results share that differ only in the library's release."""
    return result.subject, marks.device_of(result), result.host, *marks.settings_of(result)


def page_of(results: Sequence[Result]) -> str:
    packed = gzip.compress(msgspec.json.encode(_data(results)), compresslevel=6, mtime=0)
    templates = jinja2.Environment(autoescape=True, trim_blocks=True)
    template = templates.from_string(_text(_HERE / "page.html"))
    return template.render(
        version=__version__,
        marks=marks.MARKS,
        style=Markup(_text(_SHARED / "base.css") + _text(_HERE / "page.css")),
        script=Markup(_text(_SHARED / "dom.js") + _text(_HERE / "page.js")),
        data=base64.b64encode(packed).decode(),
    )


def _text(path: Path) -> str:
    return path.read_text(encoding="utf-8")


def _data(results: Sequence[Result]) -> dict[str, object]:
    """Return what page.js draws. Checks that ended alike share a record."""
    records: dict[OpCheck, int] = {}
    checks = [check for result in results for check in marks.checks_in(result)]
    frame = checks_frame(results).assign(
        record=[records.setdefault(check, len(records)) for check in checks]
    )
    table = pivoted(frame, "record").fillna(-1).astype(int)
    series: dict[tuple[str, ...], int] = {}
    cells = [
        {
            "id": result.cell,
            "library": result.subject,
            "release": marks.release_of(result),
            "device": marks.device_of(result),
            "kind": result.axes.get("device", "cpu"),
            "settings": marks.settings_of(result),
            "host": result.host,
            "evidence": result.evidence,
            "finished": result.finished,
            "series": series.setdefault(_series_of(result), len(series)),
        }
        for result in results
    ]
    return {
        "marks": marks.MARKS,
        "types": TYPES,
        "cells": cells,
        "columns": list(table.columns),
        "rows": [(name, OPERATORS[name.split()[0]].group) for name in table.index],
        "grid": table.to_numpy().tolist(),
        "records": list(records),
        "limits": {name: [limit_of(name, False), limit_of(name, True)] for name in OPERATORS},
        "edges": plots.EDGES,
        "levels": plots.LEVELS,
    }
