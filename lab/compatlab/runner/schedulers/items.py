"""Cells as pytest items, in the process that runs them."""

import time
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from pathlib import Path
from typing import Literal

import msgspec
import pytest

from compatlab.errors import LabError
from compatlab.judge.exit import is_gap
from compatlab.model.plan import Plan
from compatlab.model.result import Result
from compatlab.model.status import SURPRISES, Status
from compatlab.runner.confirm import Confirmation, Repeats, awaits_confirmation
from compatlab.runner.job import Job, Worker
from compatlab.runner.progress import describe
from compatlab.runner.turns import queued_turn
from compatlab.store import Writer

CELLS_FILE = "cells.json"
JOB_FILE = "job.json"


class Source(pytest.File):
    """Its folder holds the cells' ids for collection, and their job by the time one runs."""

    folder: Path
    confirms: bool
    """Whether a surprise runs again before it is reported. `run --xdist` does that afterwards."""

    def collect(self) -> Iterator["CellItem"]:
        for cell_id in msgspec.json.decode((self.folder / CELLS_FILE).read_bytes()):
            # Given as text, pytest parses the id as it does for `--lf`, and so finds it again.
            yield CellItem.from_parent(self, name=cell_id, nodeid=f"{self.nodeid}::{cell_id}")

    @cached_property
    def worker(self) -> Worker:
        worker = Worker(msgspec.json.decode((self.folder / JOB_FILE).read_bytes(), type=Job))
        self.config.add_cleanup(worker.close)
        self._cells = {cell.id: cell for cell in worker.job.plan.cells}
        self._writer = Writer(Path(worker.job.store), worker.job.run)
        return worker

    def run(self, cell_id: str) -> tuple[Result, str]:
        """Runs a cell and stores its result. Returns that, and the output of its last run."""
        with self._turn(alone=False):
            result, logs = self.worker.run(self._cells[cell_id])
        self._writer.add_result(result, logs)
        if self.confirms and awaits_confirmation(result):
            cases = self.worker.job.plan.cases
            confirmation = Confirmation([result], self.worker.run, cases, Repeats.SURPRISES)
            with self._turn(alone=True):
                confirmation.run_alone(crowded=hasattr(self.config, "workerinput"))
            for revised in confirmation.revised():
                self._writer.add_result(*revised)
                result, logs = revised.result, logs | revised.logs
        return result, logs.get(result.runs[-1].log or "", "") if result.runs else ""

    def _turn(self, *, alone: bool) -> AbstractContextManager[None]:
        if not self.confirms:
            return nullcontext()
        return queued_turn(self.folder.parent, self.folder, alone=alone)


class CellItem(pytest.Item):
    def runtest(self) -> None:
        raise NotImplementedError("`Cells.pytest_runtest_protocol` runs a cell")

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name


class Cells:
    """The plugin that collects and runs them."""

    def __init__(self, sources: Mapping[str, str], *, confirms: bool) -> None:
        self._sources = sources
        self._confirms = confirms

    def pytest_collect_file(self, file_path: Path, parent: pytest.Collector) -> Source | None:
        folder = self._sources.get(str(file_path.resolve()))
        if folder is None:
            return None
        source = Source.from_parent(parent, path=file_path)
        source.folder, source.confirms = Path(folder), self._confirms
        return source

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> bool | None:
        """A cell has no set-up or tear-down, so one report does in place of pytest's three."""
        if not isinstance(item.parent, Source):
            return None
        hook, shown = item.config.hook, item.config.pluginmanager.has_plugin("terminalreporter")
        if shown:
            hook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
        hook.pytest_runtest_logreport(report=_report(item, item.parent, shown))
        if shown:
            hook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
        return True


def _report(item: pytest.Item, source: Source, shown: bool) -> pytest.TestReport:
    started = time.monotonic()
    location = (item.nodeid.partition("::")[0], 0, item.name)
    report = pytest.TestReport(item.nodeid, location, {}, "failed", None, "call")
    try:
        result, output = source.run(item.name)
    except LabError as error:
        report.longrepr = str(error)
        report.user_properties.append(("fatal", str(error)))
        return report
    report.duration = time.monotonic() - started
    report.user_properties.append(("result", describe(result)))
    report.outcome = _outcome(result, source.worker.job.plan)
    said = f"{result.status}, {result.verdict}: {result.signature or result.known}"
    if report.failed:
        report.longrepr = f"{said}\n\n{output}" if shown else said
    elif report.skipped:
        report.longrepr = (location[0], 0, said)
        if result.known:
            report.wasxfail = result.known
    return report


def _outcome(result: Result, plan: Plan) -> Literal["passed", "failed", "skipped"]:
    if result.verdict in SURPRISES or is_gap(result, plan.allow_unavailable):
        return "failed"
    return "passed" if result.status is Status.PASS else "skipped"
