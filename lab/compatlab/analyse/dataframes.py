"""History as pandas tables, for `compatlab history`."""

from collections.abc import Iterable, Sequence

import pandas as pd

from compatlab import axes
from compatlab.analyse.history import Track, TrackedTest
from compatlab.errors import unknown
from compatlab.model.result import Result
from compatlab.model.status import FAILING, RAN

_FIELDS = ("run", "finished", "host", "cell", "case", "subject", "status", "verdict", "signature")


def results_frame(results: Iterable[Result]) -> pd.DataFrame:
    """A row for each result, and a column for each axis and fact. A measured value wins."""
    rows = [
        result.axes
        | result.measured
        | {field: getattr(result, field) for field in _FIELDS}
        | {"ran": result.status in RAN, "failed": result.status in FAILING}
        for result in results
    ]
    return pd.DataFrame(rows) if rows else pd.DataFrame(columns=[*_FIELDS, "ran", "failed"])


def cells_frame(tracks: Iterable[Track]) -> pd.DataFrame:
    """A row for each cell and host. The last three columns hold run ids."""
    return pd.DataFrame(
        {
            "cell": track.result.cell,
            "host": track.result.host,
            "status": track.standing.status.value,
            "runs": len(track.points),
            "changes": len(track.changes),
            "flaky": track.flaky,
            "first_failure": track.first_failure,
            "failing_since": track.failing_since,
            "last_pass": track.last_pass,
        }
        for track in tracks
    )


def tests_frame(tests: Iterable[tuple[Track, str, TrackedTest]]) -> pd.DataFrame:
    """A row for each test in each cell and host, with a test's rows together."""
    return pd.DataFrame(
        {
            "test": test,
            "cell": track.result.cell,
            "host": track.result.host,
            "status": tracked.state.value,
            "changes": tracked.changes,
            "flaky": tracked.flaky,
            "first_failure": tracked.first_failure,
            "failing_since": tracked.failing_since,
            "last_pass": tracked.last_pass,
        }
        for track, test, tracked in sorted(tests, key=lambda each: each[1])
    )


def failures_by(frame: pd.DataFrame, columns: Sequence[str]) -> pd.DataFrame:
    """How many results ran and failed for each combination of values, in version order."""
    names = [str(name) for name in frame.columns if name not in ("ran", "failed", "finished")]
    for column in columns:
        if column not in names:
            raise unknown("axis or measured fact", column, names)
    keys = list(dict.fromkeys(columns))
    counts = frame[frame["ran"].astype(bool)].groupby(keys)[["ran", "failed"]].sum().reset_index()
    return counts.sort_values(keys, key=_ranks, ignore_index=True)


def as_text(frame: pd.DataFrame) -> str:
    """Columns flush left, which suits ids better than pandas' own layout."""
    rows = [list(frame.columns), *frame.fillna("-").astype(str).to_numpy().tolist()]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def _ranks(values: "pd.Series[str]") -> "pd.Series[int]":
    ordered = sorted(set(values), key=lambda value: axes.sort_key(str(values.name), value))
    return values.map({value: rank for rank, value in enumerate(ordered)})
