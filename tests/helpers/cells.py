"""Results made by hand, for the tests of what is concluded from them."""

import itertools
from datetime import UTC, datetime

from compatlab.model.cell import make_cell
from compatlab.model.result import Result, Step
from compatlab.model.status import CONCLUSIVE, FAILING, Status, Verdict


def result(axes, outcome="pass", *, measured=None, host="linux", subject="s"):
    """`outcome` is a status, or else the signature of a failure."""
    named = outcome in list(Status)
    status = Status(outcome) if named else Status.FAIL
    cell = make_cell("bug", subject, axes)
    return Result(
        schema=1,
        run="r",
        host=host,
        cell=cell.id,
        case=cell.case,
        subject=cell.subject,
        axes=cell.axes,
        status=status,
        verdict=Verdict.UNEXPECTED if status in FAILING else Verdict.EXPECTED,
        signature=None if status is Status.PASS else outcome,
        finished=datetime(2025, 1, 1, tzinfo=UTC),
        runs=(Step(status=status),) if status in CONCLUSIVE else (),
        measured=measured or {},
    )


def matrix(values, outcome_of):
    """Every combination. `outcome_of` gets a cell's values in order, and gives None to omit it."""
    places = itertools.product(*values.values())
    outcomes = [(dict(zip(values, place, strict=True)), outcome_of(*place)) for place in places]
    return [result(axes, outcome) for axes, outcome in outcomes if outcome]
