"""The interface of the ways to run cells side by side, and the rule for workers that die."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

from compatlab.judge import Judged
from compatlab.model.cell import Cell
from compatlab.model.outcome import Blocked
from compatlab.model.plan import Plan
from compatlab.model.status import Status


class Lost(NamedTuple):
    """The process that ran a cell died before it gave a result."""

    cell: Cell
    cause: str = ""


class NotRun(NamedTuple):
    """No worker could give a result for a cell."""

    cell: Cell
    blocked: Blocked


Deliver = Callable[[Judged | Lost | NotRun], None]


class Scheduler(Protocol):
    def run(self, plan: Plan, cells: Sequence[Cell], deliver: Deliver) -> None:
        """Run the cells, and call `deliver` once for each, in the calling thread."""

    def close(self) -> None:
        """Release what was kept between calls."""


class Retries:
    """Gives a cell whose worker died one more try. The cell itself may be what kills workers."""

    def __init__(self) -> None:
        self._retried: set[str] = set()

    def refusal(self, lost: Lost) -> NotRun | None:
        """Return None if the cell should run again, or else its error."""
        if lost.cell.id not in self._retried:
            self._retried.add(lost.cell.id)
            return None
        summary = ": ".join(filter(None, ["the worker that ran this cell died, twice", lost.cause]))
        return NotRun(lost.cell, Blocked(status=Status.ERROR, summary=summary))
