"""The last job of a night: append to the history, render the site, and say how it went."""

import tempfile
from collections.abc import Iterator, Sequence
from datetime import timedelta
from pathlib import Path
from typing import NamedTuple

from compatlab.analyse.history import History, RunRecord, leave_of
from compatlab.judge.exit import AS_EXPECTED, INCOMPLETE, SURPRISED, exit_code
from compatlab.model.status import REAL
from compatlab.publish.branch import Branch
from compatlab.report import changes
from compatlab.report.exports import export
from compatlab.report.look import headline, tally, tally_text
from compatlab.report.site import render
from compatlab.report.text import code_span, table_row
from compatlab.store import Run, Store
from compatlab.store.merge import merge
from compatlab.store.prune import prune_logs

__all__ = ["Published", "publish"]

_LONGEST_SUMMARY = 900_000
"""In bytes. GitHub drops a step summary of more than 1 MiB."""
_NO_RUN = "No job left a store, so there is no new run"


class Published(NamedTuple):
    exit_code: int
    headline: str
    summary: str
    """Markdown."""
    page: Path | None


def publish(
    sources: Sequence[Path], remote: str, branch: str, out: Path, log_age: timedelta
) -> Published:
    """Judges only the newest run among `sources`. A source that is absent is a job that died."""
    stores = [store for store in map(Store, sources) if store.run_ids(recorded=False)]
    runs = [store.latest() for store in stores]
    run_id = max(runs, key=lambda run: run.started).id if runs else None

    def append(folder: Path) -> str:
        if stores:
            merge([store.root for store in stores], folder)
        prune_logs(Store(folder), log_age)
        return f"Add run {run_id}" if run_id else "Prune old logs"

    with tempfile.TemporaryDirectory(prefix="compatlab-history-") as scratch:
        Branch(remote, branch, Path(scratch)).update(append)
        history = Store(Path(scratch))
        page = render(history, out) if history.run_ids() else None
        if run_id is None:
            return Published(INCOMPLETE, _NO_RUN, f"## {_NO_RUN}\n", page)
        run = history.run(run_id)
        record = History(history.runs()).runs[run_id]
        _, words = headline(tally(run.results), record.unexcused)
        return Published(_exit_code(run), words, _summary(run, record, history), page)


def _exit_code(run: Run) -> int:
    """Each host is judged alone, with the leave of its own profile. 1 wins over 3."""
    codes = set()
    for host in {result.host for result in run.results}:
        results = [result for result in run.results if result.host == host]
        codes.add(exit_code(results, leave_of(run, host)))
    if SURPRISED in codes:
        return SURPRISED
    return AS_EXPECTED if codes == {AS_EXPECTED} else INCOMPLETE


def _summary(run: Run, record: RunRecord, store: Store) -> str:
    opening, _, grids = export(run, store, "markdown").partition("\n### ")
    lines = [opening, *_hosts(run)]
    if record.previous:
        lines += ["", f"### Since {code_span(record.previous)}", ""]
        lines += [f"{changes.summary(record.changes)}.", "", *changes.as_markdown(record.changes)]
    whole = "\n".join([*lines, "", f"### {grids}" if grids else ""]).encode()
    if len(whole) > _LONGEST_SUMMARY:
        whole = whole[:_LONGEST_SUMMARY].rpartition(b"\n")[0] + b"\n\nThe site has the rest.\n"
    return whole.decode()


def _hosts(run: Run) -> Iterator[str]:
    yield from ("| host | cells | with a result | counts |", "| --- | --- | --- | --- |")
    for host in sorted({result.host for result in run.results}):
        results = [result for result in run.results if result.host == host]
        real = sum(result.status in REAL for result in results)
        yield table_row(code_span(host), len(results), real, tally_text(tally(results)))
