"""Keeps the plans, results and logs of one run: in a store, or else in memory."""

from collections.abc import Sequence
from datetime import UTC, datetime

from msgspec.structs import replace

from compatlab.judge import Judged
from compatlab.model.case import digest
from compatlab.model.cell import Cell
from compatlab.model.plan import Plan
from compatlab.model.result import Result
from compatlab.model.status import CONCLUSIVE, RAN, Status
from compatlab.plan.file import public_case
from compatlab.plan.select import keep
from compatlab.provision.needs import needs_of
from compatlab.runner.confirm import combine
from compatlab.store import Store, Writer


class Recorder:
    """Holds one current result for each cell.

    A cell's id does not name its script or its pins. Those are its definition, and attempts are
    added up only within one definition.
    """

    def __init__(self, store: Store | None, run_id: str, host: str, *, any_host: bool) -> None:
        self.run_id = run_id
        self._store, self._host, self._any_host = store, host, any_host
        self._writer = store and Writer(store.root, run_id, store)
        self._plans: dict[str, Plan] = {}
        """For each cell, the last plan that lists it."""
        self._results: dict[str, Result] = {}
        self._superseded: dict[tuple[str, str], Result] = {}
        """By cell and definition, the results that another definition has replaced."""
        self._logs: dict[str, str] = {}

    def load(self) -> None:
        """Take over what the store already holds of this run."""
        if self._store is None or self.run_id not in self._store.run_ids(recorded=False):
            return
        for stored in self._store.run(self.run_id).plans:
            plan = self._store.plan(stored)
            self._plans |= dict.fromkeys(stored.cells, plan)
        self._results = {cell: each for cell, each in self.stored().items() if _is_answer(each)}

    def stored(self) -> dict[str, Result]:
        """Return each cell's result as the store has it, which other processes may add to."""
        if self._store is None:
            return dict(self._results)
        results = self._store.run(self.run_id).results
        own = (each for each in results if self._any_host or each.host == self._host)
        # A cluster's workers have labels of their own, and a resumed cell may have met two.
        ranked = sorted(own, key=lambda each: (each.status in CONCLUSIVE, each.finished))
        return {each.cell: each for each in ranked}

    def results(self) -> list[Result]:
        return list(self._results.values())

    def log(self, name: str) -> str | None:
        return self._store.log(name) if self._store else self._logs.get(name)

    def add_plan(
        self, plan: Plan, *, shard: tuple[int, int] | None = None, search: bool = False
    ) -> None:
        if self._writer:
            self._writer.add_plan(
                plan, self._host, shard=shard, any_host=self._any_host, search=search
            )
        self._plans |= {cell.id: plan for cell in plan.cells}

    def add(self, judged: Judged) -> None:
        """Keep a result as it is."""
        if self._writer:
            self._writer.add_result(*judged)
        else:
            self._logs |= judged.logs
        self._results[judged.result.cell] = judged.result

    def expect(self, plan: Plan, cells: Sequence[Cell]) -> None:
        """Record a plan of those cells that are new to the run."""
        if new := [cell for cell in cells if cell.id not in self._plans]:
            self.add_plan(keep(plan, new), search=True)

    def add_attempt(self, plan: Plan, cell: Cell, judged: Judged) -> Result:
        """Add an attempt to the cell's one result, and return that result."""
        result, before = judged.result, self.recall(plan, cell)
        current, redefined = self._results.get(cell.id), not self._is_current(plan, cell)
        if before and before.status in RAN and result.status not in RAN:
            result = before  # an attempt that tested nothing takes nothing away
        elif before and before.status in RAN and result.inputs and result.inputs == before.inputs:
            result = combine(before, result, plan.cases[cell.case])
        if redefined:
            if current and (old := self._definition(cell)):
                self._superseded[cell.id, old] = current
            self.add_plan(keep(plan, [cell]), search=True)
        result = replace(result, finished=datetime.now(UTC), replaces=current and current.finished)
        self.add(Judged(result, judged.logs))
        return result

    def recall(self, plan: Plan, cell: Cell) -> Result | None:
        """Return the result of all attempts so far at this definition of the cell."""
        if self._is_current(plan, cell):
            return self._results.get(cell.id)
        return self._superseded.get((cell.id, _definition(plan, cell)))

    def _is_current(self, plan: Plan, cell: Cell) -> bool:
        if self._plans.get(cell.id) is plan:
            return True
        same = self._definition(cell) == _definition(plan, cell)
        if same:
            self._plans[cell.id] = plan  # so that a repeat hashes nothing
        return same

    def _definition(self, cell: Cell) -> str | None:
        """Return None if the run does not have the cell, or the store has lost its case."""
        plan = self._plans.get(cell.id)
        return _definition(plan, cell) if plan and cell.case in plan.cases else None


def _definition(plan: Plan, cell: Cell) -> str:
    """Hash a cell's case and needs, alike for a plan and for its stored copy."""
    stored = replace(plan, cases={cell.case: public_case(plan.cases[cell.case])})
    return digest(stored.cases, needs_of(stored, cell))


def _is_answer(result: Result) -> bool:
    return result.status is not Status.MISSING
