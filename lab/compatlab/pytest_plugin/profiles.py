"""Profiles that are named on pytest's own command line."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import pytest

from compatlab.config.lab import Lab
from compatlab.errors import LabError
from compatlab.packages.context import Context
from compatlab.plan.select import keep
from compatlab.runner.planning import plan_cases
from compatlab.runner.progress import Progress
from compatlab.runner.runner import Options, Participant
from compatlab.runner.schedulers.coordinator import Coordinator
from compatlab.runner.schedulers.items import Cells
from compatlab.store import new_run_id


@contextlib.contextmanager
def _as_usage_error() -> Iterator[None]:
    try:
        yield
    except LabError as error:
        raise pytest.UsageError(str(error)) from None


class Door(Coordinator):
    """Plans before collection. Stores and provisions what is left after pytest's selection."""

    confirms = True

    def __init__(self, config: pytest.Config, profiles: Sequence[Path]) -> None:
        super().__init__()
        self._held = contextlib.ExitStack()
        self._held.enter_context(self.exchange)
        config.add_cleanup(self._held.close)
        self._progress = Progress(quiet=True)
        self._context = Context(announce=self._progress.announce)
        lab = Lab(profiles[0].parent.parent)
        self._options = Options(
            store=config.getoption("compatlab_store") or lab.default_store,
            run_id=os.environ.get("COMPATLAB_RUN_ID") or new_run_id(),
            host=os.environ.get("COMPATLAB_HOST_LABEL"),
            folders={"<lab>": lab.root},
        )
        self._plans = {}
        with _as_usage_error():
            self._held.enter_context(self._context.cache.in_use())
            for path in profiles:
                profile = lab.profile(str(path))
                self._plans[path] = plan_cases(
                    self._context, profile, lab.cases(profile), {}, lab.root
                )
                self.offer(path, self._plans[path].cells)
        config.pluginmanager.register(Cells(self.sources, confirms=self.confirms))

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, ids: Sequence[str]) -> None:
        self._begin(ids)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> None:
        if session.items and not session.config.option.collectonly:
            self._begin([item.nodeid for item in session.items])

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        from compatlab.report.dashboard.site import (
            render,  # workers load this package, and must not pay
        )

        for participant in list(self.participants.values())[:1]:
            page = render(participant.store, participant.store.root / "site")
            terminalreporter.write_line(f"compatlab matrix: {page}")

    def _begin(self, node_ids: Sequence[str]) -> None:
        selected = {node_id.partition("::")[::2] for node_id in node_ids}
        selected = {(Path(file).name, cell_id) for file, cell_id in selected}
        for path, plan in self._plans.items():
            cells = [cell for cell in plan.cells if (path.name, cell.id) in selected]
            if cells and path.name not in self.participants:
                with _as_usage_error():
                    participant = Participant(
                        keep(plan, cells), self._options, self._context, self._progress
                    )
                    participant.provision()
                self.hand_over(path, participant)
