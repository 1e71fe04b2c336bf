"""Reads the runs of the first release as today's. No file of the store is changed.

That release worded signatures differently, and left a URL's user out of a cell's id. Each is
brought up to date here, so that the rest of the lab can compare them for equality.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property

from msgspec.structs import replace

from compatlab.judge.normalise import normalise
from compatlab.judge.patterns import pattern_of, search
from compatlab.judge.scripts import Scripts
from compatlab.judge.signature import build_signature, signature_of
from compatlab.model.case import Case
from compatlab.model.cell import Cell, make_cell, without_credentials
from compatlab.model.outcome import Outcome
from compatlab.model.result import Result
from compatlab.model.status import FAILING
from compatlab.store.run import Run

_LIMITS = ("timed out", "exceeded the memory limit")


def is_first_release(plan: bytes) -> bool:
    """Whether the first release wrote a plan. Every later one has the key `after`."""
    return b'"after"' not in plan


class Migration:
    def __init__(
        self,
        runs: Callable[[], Iterable[Run]],
        is_old: Callable[[str], bool],
        log: Callable[[str], str | None],
        case: Callable[[str], Case | None],
    ) -> None:
        """`runs` reads the store's runs as they were written. `is_old` takes a run's id."""
        self._runs, self._is_old, self._log, self._case = runs, is_old, log, case
        self._by_log: dict[object, str | None] = {}
        self._by_wording: dict[object, str] = {}

    def apply(self, run: Run) -> Run:
        """Return a run with today's signatures and cell ids."""
        if not self._is_old(run.id):
            return run
        results = [self._reworded(result, run) for result in run.results]
        if not any("://" in result.cell for result in results):
            return replace(run, results=tuple(results))
        cells = self._cells_with_users
        for index, result in enumerate(results):
            if cell := cells.get(result.cell):
                results[index] = replace(result, cell=cell.id, axes=cell.axes)
        plans = (
            replace(plan, cells=tuple(cells[it].id if it in cells else it for it in plan.cells))
            for plan in run.plans
        )
        return replace(run, results=tuple(results), plans=tuple(plans))

    def _reworded(self, result: Result, run: Run) -> Result:
        if result.status not in FAILING or not result.signature:
            return result
        signature = self._from_log(result, run) or self._from_other_runs(result)
        if signature == result.signature:
            return result
        detail = "\n".join(filter(None, [result.detail, f"first stored as: {result.signature}"]))
        return replace(result, signature=signature, detail=detail)

    def _from_log(self, result: Result, run: Run) -> str | None:
        """Judge a failure's output again. None if its log was pruned."""
        if result.signature in _LIMITS or not result.runs:
            return result.signature
        step = result.runs[-1]
        if step.exit_code in (0, 77):  # the line that matched `fail_on`
            return normalise(result.signature or "")
        snapshot = next((p.cases[result.case] for p in run.plans if result.case in p.cases), "")
        key = (step.log, step.exit_code, step.signal, result.phase, snapshot)
        if key not in self._by_log:
            output, case = self._log(step.log) if step.log else "", self._case(snapshot)
            if output is None:
                self._by_log[key] = None
            elif result.phase == "build":
                self._by_log[key] = build_signature(output)
            else:
                outcome = Outcome(exit_code=step.exit_code, signal=step.signal, output=output)
                self._by_log[key] = signature_of(outcome, None, Scripts(case.files if case else {}))
        return self._by_log[key]

    def _from_other_runs(self, result: Result) -> str:
        """Return the signature of another failure of the subject that has the same words.

        The cell's own failures come first, and of those the oldest.
        """
        key, old = (result.cell, result.signature), normalise(result.signature or "")
        if key not in self._by_wording:
            alike = (
                (other.cell != result.cell, index, signature)
                for index, (other, signature) in enumerate(self._failures)
                if (other.case, other.subject) == (result.case, result.subject)
                if any(_has_words(text, old) for text in self._texts(other))
            )
            self._by_wording[key] = min(alike, default=(0, 0, old))[2]
        return self._by_wording[key]

    def _texts(self, result: Result) -> Iterator[str]:
        yield result.signature or ""
        yield from (self._log(step.log) or "" for step in result.runs[-1:] if step.log)

    @cached_property
    def _failures(self) -> list[tuple[Result, str]]:
        """Each cell's distinct failures whose signature of today is known, oldest first."""
        found: dict[object, tuple[Result, str]] = {}
        for run in self._runs():
            for result in (each for each in run.results if each.status in FAILING):
                is_old = self._is_old(run.id)
                if signature := self._from_log(result, run) if is_old else result.signature:
                    found[result.cell, result.signature, signature] = result, signature
        return list(found.values())

    @cached_property
    def _cells_with_users(self) -> dict[str, Cell]:
        """The later cells that have a URL with a user, by their old ids where those are unique."""
        found: dict[str, dict[str, Cell]] = {}
        for run in self._runs():
            for each in () if self._is_old(run.id) else run.results:
                axes = {axis: without_credentials(value) for axis, value in each.axes.items()}
                cell = Cell(each.cell, each.case, each.subject, each.axes)
                found.setdefault(make_cell(each.case, each.subject, axes).id, {})[cell.id] = cell
        return {old: cells.popitem()[1] for old, cells in found.items() if len(cells) == 1}


def _has_words(text: str, signature: str) -> bool:
    return search(pattern_of(signature).removeprefix("^").removesuffix("$"), text) is not None
