"""Cells as pytest items, for `run --xdist` and for the pytest plugin.

The process that leads pytest hands cells to its workers through an `Exchange`. Results come back
on the items' reports, so a worker stores nothing.
"""

import gc
import os
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Literal

import msgspec
import pytest

from compatlab import files, processes
from compatlab.events import describe
from compatlab.judge import Judged
from compatlab.judge.exit import is_advisory, is_gap
from compatlab.model.cell import Cell
from compatlab.model.plan import Plan
from compatlab.model.result import Result
from compatlab.model.status import SURPRISES, Status
from compatlab.runner.confirm import Confirmation, Repeats, awaits_confirmation
from compatlab.runner.worker import Job, Worker

_CELLS_FILE = "cells.json"
_JOB_FILE = "job.json"
_TURN = "turn.lock"
_RESULTS = "compatlab_results"
"""The attribute of a report that holds its cell's results as JSON."""


class Exchange:
    """The plugin that hands cells to xdist workers, through files in a private folder."""

    def __init__(self, folder: Path, *, confirms: bool) -> None:
        """With `confirms`, a worker runs a surprise again before it reports it."""
        self._folder, self._confirms = folder, confirms
        self._sources: dict[str, str] = {}
        """Each file that pytest collects, and the folder that holds its cells."""

    def offer(self, source: Path, cells: Iterable[Cell]) -> None:
        """Make pytest collect these cells as the items of the file `source`."""
        folder = self._folder / str(len(self._sources))
        folder.mkdir()
        (folder / _CELLS_FILE).write_bytes(msgspec.json.encode([cell.id for cell in cells]))
        self._sources[str(source.resolve())] = str(folder)

    def hand_over(self, source: Path, job: Job) -> None:
        """Provide what the items of `source` need to run."""
        folder = Path(self._sources[str(source.resolve())])
        (folder / _JOB_FILE).write_bytes(msgspec.json.encode(job))

    def collector(self) -> "CellCollector":
        """Return the plugin that collects and runs the cells in this process."""
        return CellCollector(self._sources, confirms=self._confirms)

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput["compatlab"] = (os.getpid(), self._sources, self._confirms)


def pytest_configure(config: pytest.Config) -> None:
    """Set up an xdist worker that an `Exchange` has configured."""
    if handed := getattr(config, "workerinput", {}).get("compatlab"):
        parent, sources, confirms = handed
        gc.set_threshold(100_000)  # as the command does, for a quick start and a quick end
        config.add_cleanup(gc.freeze)
        processes.exit_with_parent(parent)  # or it would work through its queue
        config.pluginmanager.register(CellCollector(sources, confirms=confirms))


def results_in(report: pytest.TestReport) -> list[Judged]:
    """Return a cell's first result and any that supersedes it. Other reports have none."""
    return msgspec.json.decode(getattr(report, _RESULTS, "[]"), type=list[Judged])


class CellFile(pytest.File):
    """Its folder holds the cells' ids for collection, and their job by the time one runs."""

    folder: Path
    confirms: bool

    def collect(self) -> Iterator["CellItem"]:
        for cell_id in msgspec.json.decode((self.folder / _CELLS_FILE).read_bytes()):
            # Given as text, pytest parses the id as it does for `--lf`, and so finds it again.
            yield CellItem.from_parent(self, name=cell_id, nodeid=f"{self.nodeid}::{cell_id}")

    @cached_property
    def job(self) -> Job:
        return msgspec.json.decode((self.folder / _JOB_FILE).read_bytes(), type=Job)

    @cached_property
    def _worker(self) -> Worker:
        worker = Worker.for_job(self.job)
        self.config.add_cleanup(worker.close)
        return worker

    @cached_property
    def _cells(self) -> dict[str, Cell]:
        return {cell.id: cell for cell in self.job.plan.cells}

    def run(self, cell_id: str) -> list[Judged]:
        """Run a cell. Return its first result, and any that supersedes it."""
        run = partial(self._worker.run, self.job.plan)
        with self._turn(alone=False):
            first = run(self._cells[cell_id])
        if not (self.confirms and awaits_confirmation(first.result)):
            return [first]
        confirmation = Confirmation([first.result], run, self.job.plan.cases, Repeats.SURPRISES)
        with self._turn(alone=True):
            confirmation.run_alone(crowded=hasattr(self.config, "workerinput"))
        return [first, *confirmation.revised()]

    def _turn(self, *, alone: bool) -> AbstractContextManager[None]:
        if not self.confirms:
            return nullcontext()
        return files.queued_lock(self.folder.parent / _TURN, self.folder, shared=not alone)


class CellItem(pytest.Item):
    def runtest(self) -> None:
        raise NotImplementedError("`CellCollector.pytest_runtest_protocol` runs a cell")

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name


class CellCollector:
    """The plugin that collects and runs cells."""

    def __init__(self, sources: Mapping[str, str], *, confirms: bool) -> None:
        self._sources = sources
        self._confirms = confirms

    def pytest_collect_file(self, file_path: Path, parent: pytest.Collector) -> CellFile | None:
        folder = self._sources.get(str(file_path.resolve()))
        if folder is None:
            return None
        source = CellFile.from_parent(parent, path=file_path)
        source.folder, source.confirms = Path(folder), self._confirms
        return source

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> bool | None:
        """Run a cell. It has no set-up or tear-down, so one report replaces pytest's three."""
        if not isinstance(item.parent, CellFile):
            return None
        hook, shown = item.config.hook, item.config.pluginmanager.has_plugin("terminalreporter")
        if shown:
            hook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
        hook.pytest_runtest_logreport(report=_run_item(item, item.parent, shown))
        if shown:
            hook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
        return True


def _run_item(item: pytest.Item, source: CellFile, shown: bool) -> pytest.TestReport:
    started = time.monotonic()
    results = source.run(item.name)
    result = results[-1].result
    location = (item.nodeid.partition("::")[0], 0, item.name)
    outcome = _outcome(result, source.job.plan)
    report = pytest.TestReport(item.nodeid, location, {}, outcome, None, "call")
    setattr(report, _RESULTS, msgspec.json.encode(results).decode())
    report.duration = time.monotonic() - started
    report.user_properties.append(("result", describe(result)))
    summary = f"{result.status}, {result.verdict}: {result.signature or result.known}"
    if report.failed:
        logs = {name: text for each in results for name, text in each.logs.items()}
        output = logs.get(result.runs[-1].log or "", "") if result.runs else ""
        report.longrepr = f"{summary}\n\n{output}" if shown else summary
    elif report.skipped:
        report.longrepr = (location[0], 0, summary)
    if not report.failed and result.verdict in SURPRISES:
        report.wasxfail = f"advisory, so it fails no run: {summary}"
    elif report.skipped and result.known:
        report.wasxfail = result.known
    return report


def _outcome(result: Result, plan: Plan) -> Literal["passed", "failed", "skipped"]:
    """Fail an item exactly where its result would make `compatlab run` fail."""
    advisory = is_advisory(result, plan.cases[result.case], plan.advisory)
    if (result.verdict in SURPRISES and not advisory) or is_gap(result, plan.allow_unavailable):
        return "failed"
    return "passed" if result.status is Status.PASS else "skipped"
