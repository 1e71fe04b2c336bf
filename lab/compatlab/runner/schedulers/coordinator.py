"""The side of pytest that hands cells to workers, and answers for workers that die."""

import os
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import msgspec
import pytest

from compatlab.model.cell import Cell, parse_cell
from compatlab.pytest_plugin import WORKER_KEY
from compatlab.runner.runner import Participant
from compatlab.runner.schedulers.items import CELLS_FILE, JOB_FILE


class Coordinator:
    confirms = False
    """Whether the workers themselves run a surprise again, before they report it."""

    def __init__(self) -> None:
        self.exchange = TemporaryDirectory(prefix="compatlab-run-")
        self.sources: dict[str, str] = {}
        """Each file that pytest collects, and the folder through which its cells are handed on."""
        self.participants: dict[str, Participant] = {}
        """By the file's name, which begins the ids of its items."""
        self.fatal: str | None = None
        self._retried: set[str] = set()

    def offer(self, source: Path, cells: Iterable[Cell]) -> None:
        folder = Path(self.exchange.name, str(len(self.sources)))
        folder.mkdir()
        (folder / CELLS_FILE).write_bytes(msgspec.json.encode([cell.id for cell in cells]))
        self.sources[str(source.resolve())] = str(folder)

    def hand_over(self, source: Path, participant: Participant) -> None:
        folder = Path(self.sources[str(source.resolve())])
        (folder / JOB_FILE).write_bytes(msgspec.json.encode(participant.job()))
        self.participants[source.name] = participant

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput[WORKER_KEY] = {
            "parent": os.getpid(),
            "sources": self.sources,
            "confirms": self.confirms,
        }

    @pytest.hookimpl(optionalhook=True)
    def pytest_handlecrashitem(self, crashitem: str, report: Any, sched: Any) -> None:
        """A worker died. Its cell gets one more try, since the cell may be what kills workers."""
        participant = self._participant_of(crashitem)
        if participant is None:
            return
        if crashitem in self._retried:
            cell = parse_cell(crashitem.partition("::")[2])
            participant.record_error(cell, "the worker that ran this cell died, twice")
            return
        self._retried.add(crashitem)
        participant.progress.say(f"a worker died; {crashitem.partition('::')[2]} runs again")
        report.outcome, report.longrepr = "skipped", (crashitem, 0, "its worker died; runs again")
        sched.mark_test_pending(crashitem)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        told = dict(report.user_properties)
        participant = self._participant_of(report.nodeid)
        if participant and "result" in told:
            participant.progress.advance(str(told["result"]))
        elif participant and "fatal" in told:
            self.fatal = str(told["fatal"])
            pytest.exit(self.fatal, returncode=pytest.ExitCode.INTERRUPTED)

    def _participant_of(self, node_id: str) -> Participant | None:
        return self.participants.get(node_id.partition("::")[0].rpartition("/")[2])
