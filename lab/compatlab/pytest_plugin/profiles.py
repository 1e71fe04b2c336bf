"""Runs the profiles that are named on pytest's command line."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import pytest

from compatlab.config.lab import Lab
from compatlab.errors import LabError
from compatlab.files import temporary_folder
from compatlab.judge import Judged, Origin, judge
from compatlab.model.cell import parse_cell
from compatlab.model.outcome import Trial
from compatlab.model.plan import Plan
from compatlab.packages.services import Services
from compatlab.plan.select import keep
from compatlab.runner.planning import plan_cases
from compatlab.runner.runner import Options, Runner
from compatlab.runner.schedulers import Lost, Retries
from compatlab.runner.schedulers.pytest_items import Exchange, results_in
from compatlab.runner.worker import Job


@contextlib.contextmanager
def _as_usage_error() -> Iterator[None]:
    try:
        yield
    except LabError as error:
        raise pytest.UsageError(str(error)) from None


class ProfilePlugin:
    """Plans before collection. Stores and provisions what is left after pytest's selection."""

    def __init__(self, config: pytest.Config, profiles: Sequence[Path]) -> None:
        held = contextlib.ExitStack()
        config.add_cleanup(held.close)
        folder = held.enter_context(temporary_folder("run"))
        self._exchange = Exchange(folder, confirms=True)
        self._plans: dict[Path, Plan] = {}
        self._jobs: dict[str, Job] = {}
        """By the name of the profile's file, which begins the ids of its items."""
        self._retries = Retries()
        lab = Lab(profiles[0].parent.parent)
        options = Options(
            store=config.getoption("compatlab_store") or lab.default_store,
            run_id=os.environ.get("COMPATLAB_RUN_ID"),
            host=os.environ.get("COMPATLAB_HOST_LABEL"),
            folders={"<lab>": lab.root},
        )
        with _as_usage_error():
            services = Services()
            for path in profiles:
                profile = lab.profile(str(path))
                self._plans[path] = plan_cases(services, profile, lab.cases(profile), {}, lab.root)
                self._exchange.offer(path, self._plans[path].cells)
            self._runner = held.enter_context(Runner(services, options))
        config.pluginmanager.register(self._exchange)
        config.pluginmanager.register(self._exchange.collector())

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, ids: Sequence[str]) -> None:
        self._begin(ids)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> None:
        if session.items and not session.config.option.collectonly:
            self._begin([item.nodeid for item in session.items])

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        for judged in results_in(report):
            self._record(judged)

    @pytest.hookimpl(optionalhook=True)
    def pytest_handlecrashitem(self, crashitem: str, report: Any, sched: Any) -> None:
        """Run the cell of a worker that died once more, or else record its error."""
        file, _, cell_id = crashitem.partition("::")
        job = self._jobs.get(Path(file).name)
        if job is None:
            return
        cell = parse_cell(cell_id)
        if refusal := self._retries.refusal(Lost(cell)):
            origin = Origin(job.worker.run, job.worker.host, datetime.now(UTC))
            trial = Trial(blocked=refusal.blocked)
            self._record(judge(cell, job.plan.cases[cell.case], trial, origin))
        else:
            report.outcome = "skipped"
            report.longrepr = (crashitem, 0, "its worker died; runs again")
            sched.mark_test_pending(crashitem)

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        from compatlab.report.dashboard.site import render  # slow to import

        if self._jobs and (store := self._runner.store):
            terminalreporter.write_line(f"compatlab matrix: {render(store, store.root / 'site')}")

    def _begin(self, node_ids: Sequence[str]) -> None:
        pairs = (node_id.partition("::")[::2] for node_id in node_ids)
        selected = {(Path(file).name, cell_id) for file, cell_id in pairs}
        for path, plan in self._plans.items():
            cells = [cell for cell in plan.cells if (path.name, cell.id) in selected]
            if cells and path.name not in self._jobs:
                with _as_usage_error():
                    self._jobs[path.name] = self._runner.delegate(keep(plan, cells))
                self._exchange.hand_over(path, self._jobs[path.name])

    def _record(self, judged: Judged) -> None:
        try:
            self._runner.record(judged)
        except LabError as error:
            pytest.exit(str(error), returncode=pytest.ExitCode.INTERRUPTED)
