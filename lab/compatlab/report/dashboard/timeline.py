"""Since when some cells have had their present results, and what moved at that time."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from compatlab.analyse.diff import Change
from compatlab.analyse.history import History, RunRecord
from compatlab.model.result import Result
from compatlab.model.status import FAILING
from compatlab.report.changes import ChangeGroup, group_changes


class Transition(NamedTuple):
    """Cells that changed in the same way between the same two runs."""

    group: ChangeGroup
    before: RunRecord
    after: RunRecord


class Steady(NamedTuple):
    """Cells of one case that have failed, or have not, ever since their first conclusive result."""

    results: list[Result]
    failing: bool
    since: RunRecord


class Timeline(NamedTuple):
    turns: list[Transition]
    """Newest first."""
    steady: list[Steady]


def timeline(history: History, results: Iterable[Result]) -> Timeline:
    """Trace conclusive results of the matrix back to the changes that led to them."""
    changes: dict[tuple[str, str], list[Change]] = defaultdict(list)
    steady: dict[tuple[str, bool, str], list[Result]] = defaultdict(list)
    for result in results:
        track = history.tracks[result.cell, result.host]
        failing = result.status in FAILING
        onset = track.onset if failing else None
        last = track.changes[-1] if track.changes else None
        for change in (onset, None if last is onset else last):
            if change and change.before:
                changes[change.result.run, change.before.run].append(change)
        if not (onset if failing else last):
            steady[result.case, failing, track.first_conclusive or result.run].append(result)

    runs = history.runs
    order = {run: index for index, run in enumerate(runs)}
    return Timeline(
        [
            Transition(group, runs[before], runs[after])
            for after, before in sorted(changes, key=lambda pair: -order[pair[0]])
            for group in group_changes(changes[after, before])
        ],
        [Steady(own, failing, runs[since]) for (_, failing, since), own in steady.items()],
    )
