"""The last job of a night: append to the history, render the site, and say how it went."""

import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import timedelta
from pathlib import Path
from typing import NamedTuple

from compatlab.analyse.history import History, RunRecord, leave_of
from compatlab.judge.exit import (
    AS_EXPECTED,
    INCOMPLETE,
    SURPRISED,
    advisory_surprises,
    exit_code,
    is_gap,
)
from compatlab.model.plan import Plan
from compatlab.model.result import Result
from compatlab.model.status import CONCLUSIVE, RAN, Reason, Verdict
from compatlab.nightly.branch import Branch
from compatlab.report import changes
from compatlab.report.dashboard.site import render
from compatlab.report.exports import export
from compatlab.report.legend import headline, tally, tally_text
from compatlab.report.text import code_span, plural, table_row
from compatlab.store import Run, Store
from compatlab.store.merge import merge
from compatlab.store.prune import prune_logs

__all__ = ["Published", "publish"]

_LONGEST_SUMMARY = 900_000
"""In bytes. GitHub drops a step summary of more than 1 MiB."""
_NO_RUN = "No job left a store, so there is no new run"
_FAILS = {AS_EXPECTED: "no", SURPRISED: "**yes**: surprises", INCOMPLETE: "**yes**: incomplete"}


class Published(NamedTuple):
    exit_code: int
    headline: str
    summary: str
    """Markdown."""
    page: Path | None
    notices: Sequence[str] = ()
    """Warnings that the exit code does not show."""


class _Host(NamedTuple):
    """One host's part of a run."""

    name: str
    results: list[Result]
    allowed: set[Reason]
    plan: Plan

    @property
    def exit_code(self) -> int:
        return exit_code(self.results, self.allowed, self.plan)

    @property
    def advisory(self) -> list[Result]:
        return advisory_surprises(self.results, self.plan)


def publish(
    sources: Sequence[Path], remote: str, branch: str, out: Path, log_age: timedelta
) -> Published:
    """Append `sources` to the history, render it, and judge the newest run among them.

    A source that is absent is a job that died.
    """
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
        hosts = _hosts(run, history)
        _, words = headline(tally(run.results), record.unexcused)
        notices = [notice for host in hosts for notice in _notices(host)]
        summary = _summary(run, record, hosts, notices, history)
        return Published(_exit_code(hosts), words, summary, page, notices)


def _hosts(run: Run, store: Store) -> list[_Host]:
    hosts = []
    for name in sorted({result.host for result in run.results}):
        results = [result for result in run.results if result.host == name]
        stored = [plan for plan in run.plans if plan.host == name or plan.any_host]
        plan = store.plan(stored[-1]) if stored else Plan(profile="", cases={}, cells=())
        hosts.append(_Host(name, results, leave_of(run, name), plan))
    return hosts


def _exit_code(hosts: Sequence[_Host]) -> int:
    """Combine the exit codes of the hosts, each judged under its own plan. 1 wins over 3."""
    codes = {host.exit_code for host in hosts}
    if SURPRISED in codes:
        return SURPRISED
    return AS_EXPECTED if codes == {AS_EXPECTED} else INCOMPLETE


def _notices(host: _Host) -> Iterator[str]:
    """What a green night would hide about a host, in Markdown."""
    name = code_span(host.name)
    excused = [r for r in host.results if r.status not in RAN and not is_gap(r, host.allowed)]
    if 2 * len(excused) > len(host.results):
        causes = Counter((each.reason or each.status, each.signature) for each in excused)
        (code, cause), count = causes.most_common(1)[0]
        yield (
            f"{name} excused {len(excused):,} of its {plural(len(host.results), 'cell')}, so this "
            f"night says little about it. The commonest cause, in {count:,}, is {code}"
            + (f": {code_span(cause)}" if cause else ".")
        )
    if host.advisory:
        yield (
            f"{name} has {plural(len(host.advisory), 'advisory surprise')}, which cannot fail the "
            "night. Correct the known failures, then remove `advisory`."
        )


def _summary(
    run: Run, record: RunRecord, hosts: Sequence[_Host], notices: Sequence[str], store: Store
) -> str:
    opening, _, grids = export(run, store, "markdown").partition("\n### ")
    lines = [opening, *(f"> [!WARNING]\n> {notice}\n" for notice in notices)]
    lines += [*_host_table(hosts), *_advisory_section(hosts)]
    if record.previous:
        lines += ["", f"### Since {code_span(record.previous)}", ""]
        lines += [f"{changes.summary(record.changes)}.", "", *changes.as_markdown(record.changes)]
    whole = "\n".join([*lines, "", f"### {grids}" if grids else ""]).encode()
    if len(whole) > _LONGEST_SUMMARY:
        whole = whole[:_LONGEST_SUMMARY].rpartition(b"\n")[0] + b"\n\nThe site has the rest.\n"
    return whole.decode()


def _host_table(hosts: Sequence[_Host]) -> Iterator[str]:
    yield table_row("host", "cells", "with a result", "counts", "fails the night")
    yield table_row(*["---"] * 5)
    for host in hosts:
        label = code_span(host.name) + " (advisory)" * host.plan.advisory
        real = sum(result.status in CONCLUSIVE for result in host.results)
        counts = tally_text(tally(host.results))
        yield table_row(label, len(host.results), real, counts, _FAILS[host.exit_code])


def _advisory_section(hosts: Sequence[_Host]) -> Iterator[str]:
    lines = []
    for host in hosts:
        lines += [
            f"- {code_span(host.name)}, {each.verdict}: {code_span(each.cell)}"
            + (f": {code_span(each.signature)}" if each.signature else "")
            for each in host.advisory
        ]
        ran = (each.status in RAN and each.verdict is Verdict.EXPECTED for each in host.results)
        if host.plan.advisory and all(ran):
            lines.append(
                f"- {code_span(host.name)} is confirmed: every cell ran and went as expected. "
                "Remove `advisory` from its job."
            )
    if lines:
        yield from ("", "### Advisory", "", *lines)
