"""Joins the runs of the first release to those of later ones. No file of the store is changed.

That release worded signatures differently, and left a URL's user out of a cell's id. Where a later
run has the same failure or cell, the old record is read with the later spelling. So the rest of
the lab compares signatures and ids for equality.
"""

import contextlib
from collections.abc import Callable, Iterable
from functools import cached_property

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from compatlab.judge.normalise import normalise
from compatlab.judge.patterns import pattern_of, search
from compatlab.judge.scripts import Scripts
from compatlab.judge.signature import build_signature, signature_of
from compatlab.model.case import Case
from compatlab.model.cell import Cell, make_cell, without_credentials
from compatlab.model.outcome import Outcome
from compatlab.model.result import Result, Step
from compatlab.model.status import FAILING, Status
from compatlab.store.run import Run


class _Record(Struct, gc=False):
    """The part of a stored result that is needed here."""

    run: str
    case: str
    subject: str
    axes: dict[str, str]
    status: Status
    signature: str | None = None
    signature_v1: str | None = None
    """The first release's wording, which the second stored beside its own."""
    runs: tuple[Step, ...] = ()


def is_first_release(plan: bytes) -> bool:
    """Whether the first release wrote a plan. Every later one has the key `after`."""
    return b'"after"' not in plan


class Migration:
    def __init__(
        self,
        lines: Callable[[], Iterable[bytes]],
        is_old: Callable[[str], bool],
        log: Callable[[str], str | None],
        case: Callable[[str], Case | None],
    ) -> None:
        """`lines` reads every stored result, oldest first. `is_old` takes a run's id."""
        self._lines, self._is_old, self._log, self._case = lines, is_old, log, case
        self._signatures: dict[object, str] = {}

    def apply(self, run: Run) -> Run:
        """Return a run with the signatures and cell ids of the store's later runs."""
        if not self._is_old(run.id):
            return run
        snapshots = run.snapshots
        results = [self._reworded(each, snapshots.get(each.case, "")) for each in run.results]
        cells = self._cells_with_users if any("://" in each.cell for each in results) else {}
        for index, result in enumerate(results):
            if cell := cells.get(result.cell):
                results[index] = replace(result, cell=cell.id, axes=cell.axes)
        plans = (
            replace(plan, cells=tuple(cells[it].id if it in cells else it for it in plan.cells))
            for plan in run.plans
        )
        return replace(run, results=tuple(results), plans=tuple(plans))

    def _reworded(self, result: Result, snapshot: str) -> Result:
        if result.status not in FAILING or not result.signature:
            return result
        key = (result.cell, result.signature, snapshot, *(step.log for step in result.runs))
        if key not in self._signatures:
            self._signatures[key] = self._signature(result, snapshot)
        if self._signatures[key] == result.signature:
            return result
        detail = "\n".join(filter(None, [result.detail, f"first stored as: {result.signature}"]))
        return replace(result, signature=self._signatures[key], detail=detail)

    def _signature(self, result: Result, snapshot: str) -> str:
        """Return the later wording of a failure, or else the first of its old wordings."""
        old = normalise(result.signature or "")
        own = [r for r in self._records if r.status in FAILING and r.case == result.case]
        own.sort(key=lambda each: (each.subject != result.subject, each.axes != result.axes))
        later = [each for each in own if not self._is_old(each.run)]
        if later and (today := self._from_log(result, snapshot)):
            alike = (each for each in later if each.signature == today)
        else:
            alike = (each for each in later if self._has_words(each, old))
        same = next(alike, None) or next(
            (r for r in own if self._is_old(r.run) and normalise(r.signature or "") == old), None
        )
        return (same or result).signature or ""

    def _from_log(self, result: Result, snapshot: str) -> str | None:
        """Judge a failure's output again. None if it is gone, or was not what decided."""
        step = result.runs[-1] if result.runs else None
        output = self._log(step.log) if step and step.log else None
        stopped = result.signature in ("timed out", "exceeded the memory limit")
        if step is None or output is None or stopped or step.exit_code in (0, 77):
            return None
        if result.phase == "build":
            return build_signature(output)
        case = self._case(snapshot)
        outcome = Outcome(exit_code=step.exit_code, signal=step.signal, output=output)
        return signature_of(outcome, None, Scripts(case.files if case else {}))

    def _has_words(self, later: _Record, old: str) -> bool:
        """Whether a later failure has the words of an old signature."""
        if later.signature_v1:
            return normalise(later.signature_v1) == old
        pattern = pattern_of(old).removeprefix("^").removesuffix("$")
        logs = (self._log(step.log) or "" for step in later.runs[-1:] if step.log)
        return any(search(pattern, " ".join(it.split())) for it in (later.signature or "", *logs))

    @cached_property
    def _records(self) -> list[_Record]:
        """The newest record of each cell and signature, for the old runs and for the later."""
        found: dict[object, _Record] = {}
        for line in self._lines():
            with contextlib.suppress(ValueError, RecursionError):  # the reader reports damage
                each = msgspec.json.decode(line, type=_Record)
                cell = (each.case, each.subject, *each.axes.items())
                found[cell, each.signature, each.signature_v1, self._is_old(each.run)] = each
        return list(found.values())

    @cached_property
    def _cells_with_users(self) -> dict[str, Cell]:
        """The cells of later runs by their old ids, where only one has that id."""
        found: dict[str, dict[str, Cell]] = {}
        for each in (record for record in self._records if not self._is_old(record.run)):
            axes = {axis: without_credentials(value) for axis, value in each.axes.items()}
            cell = make_cell(each.case, each.subject, each.axes)
            found.setdefault(make_cell(each.case, each.subject, axes).id, {})[cell.id] = cell
        return {old: cells.popitem()[1] for old, cells in found.items() if len(cells) == 1}
