"""Adds to the result of a suite of operators what its checks found."""

from collections.abc import Sequence

from msgspec.structs import replace

from compatlab.model.operators import Accuracy, OpCheck
from compatlab.model.outcome import Outcome
from compatlab.model.result import Result

DEVICE = "device.computed"
"""The measured fact that names the device which the library says it used."""
_SEVERITY = (
    Accuracy.UNSUPPORTED,
    Accuracy.EXACT,
    Accuracy.CLOSE,
    Accuracy.INACCURATE,
    Accuracy.WRONG,
    Accuracy.ERROR,
)


def with_operators(result: Result, attempts: Sequence[Outcome]) -> Result:
    """Return the result with each check's worst record. That of another suite is unchanged."""
    outcomes = [each.suite.ops for each in attempts if each.suite and each.suite.ops]
    if not outcomes:
        return result
    first = outcomes[0]
    if first.declined:
        return replace(result, signature=first.declined, ops=())
    worst: dict[str, OpCheck] = {}
    for check in (each for outcome in outcomes for each in outcome.checks):
        seen = worst.get(check.id, check)
        worst[check.id] = max(seen, check, key=lambda each: _SEVERITY.index(each.status))
    result = replace(result, ops=tuple(worst.values()))
    if first.dialect is None:  # the library could not be loaded
        return result
    notes = result.notes
    if first.device is None and result.axes.get("device", "cpu") != "cpu":
        notes += ("the library does not say where it computes, so the lab cannot tell the device",)
    measured = result.measured | ({DEVICE: first.device} if first.device else {})
    return replace(result, ops_dialect=first.dialect, measured=measured, notes=notes)
