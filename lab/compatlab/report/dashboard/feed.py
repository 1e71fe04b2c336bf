"""The Atom feed: an entry for each run in which a real result changed."""

from compatlab.analyse.diff import REAL_KINDS
from compatlab.model.case import digest
from compatlab.report.dashboard import pages
from compatlab.report.dashboard.data import Board

_ENTRIES = 50


def feed_xml(board: Board) -> str:
    runs = list(board.history.runs.values())
    entries = [
        (run, real)
        for run in reversed(runs)
        if (real := [change for change in run.changes if change.kind in REAL_KINDS])
    ]
    # A store has no name or address, but its first run stays the same for good.
    identity = f"urn:compatlab:{digest(runs[0].id, runs[0].started)}"
    return pages.fill("feed.xml", board=board, entries=entries[:_ENTRIES], identity=identity)
