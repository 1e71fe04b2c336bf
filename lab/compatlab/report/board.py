"""All that the site shows, gathered once from a store. Every page and file is made from it."""

from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

from msgspec.structs import replace

from compatlab.analyse.history import History, RunRecord, Track
from compatlab.analyse.saved import without_saved_tries
from compatlab.errors import choose
from compatlab.model.case import Case
from compatlab.model.result import Result
from compatlab.report import grid
from compatlab.report.environments import find_environments
from compatlab.report.findings import CaseView
from compatlab.report.look import SURPRISING, in_order, look_of, tally, tone_of
from compatlab.store import Run, Store

TREND_RUNS = 90


class Bar(NamedTuple):
    run: RunRecord
    counts: dict[str, int]


class Board:
    def __init__(self, store: Store, only_cases: Collection[str] = ()) -> None:
        latest = store.latest()
        runs = store.runs()
        if only_cases:
            names = {result.case for run in store.runs() for result in run.results}
            wanted = {choose("case", name, sorted(names)) for name in only_cases}
            runs = (part for run in runs if (part := _narrow(run, wanted)).results)

        self.store = store
        self.history = History(runs)
        records = self.history.runs
        self.latest = records.get(latest.id) or records[next(reversed(records))]
        self.conflicts = latest.conflicts
        matrix = without_saved_tries(self.history, store.case)
        self.cases = {
            name: CaseView(self._case(name), results)
            for name, results in sorted(grid.by_case(matrix).items())
        }
        self.results = [result for view in self.cases.values() for result in view.results]
        self.counts = tally(self.results)
        self.environments = find_environments(self.results)

    def track(self, result: Result) -> Track:
        return self.history.tracks[result.cell, result.host]

    @property
    def older_surprises(self) -> int:
        """Surprises in the matrix that the latest run did not measure."""
        older = (result for result in self.results if result.run != self.latest.id)
        return sum(look_of(result).tone in SURPRISING for result in older)

    def trend(self, case: str | None = None) -> list[Bar]:
        bars: list[Bar] = []
        for run in reversed(self.history.runs.values()):
            if len(bars) < TREND_RUNS and (counts := run_counts(run, case)):
                bars.append(Bar(run, counts))
        return bars[::-1]

    def _case(self, name: str) -> Case:
        """The newest snapshot. The results of a case stand even if that is lost."""
        snapshot = self.store.case(self.history.snapshots.get(name, ""))
        return snapshot or Case(name=name, title=name, subjects={})


def run_counts(run: RunRecord, case: str | None = None) -> dict[str, int]:
    counts: Counter[str] = Counter()
    for (name, status, verdict), count in run.counts.items():
        if case in (None, name):
            counts[tone_of(status, verdict)] += count
    return in_order(counts)


def matrix_run(store: Store) -> Run:
    """The dashboard's matrix in the form of one run, for the exports."""
    matrix = without_saved_tries(History(store.runs()), store.case)
    return replace(store.latest(), results=tuple(matrix))


def _narrow(run: Run, cases: Collection[str]) -> Run:
    return replace(run, results=tuple(result for result in run.results if result.case in cases))
