"""The exit code of `run` and `try`."""

from collections.abc import Collection, Sequence

from compatlab.model.result import Result
from compatlab.model.status import RAN, REAL, SURPRISES, Reason, Status

AS_EXPECTED, SURPRISED, INCOMPLETE = 0, 1, 3


def is_gap(result: Result, allowed: Collection[Reason]) -> bool:
    """Whether a result leaves its run incomplete."""
    has_leave = result.status is Status.UNAVAILABLE and result.reason in allowed
    return result.status not in REAL and not has_leave


def exit_code(results: Sequence[Result], allowed: Collection[Reason] = ()) -> int:
    if any(result.verdict in SURPRISES for result in results):
        return SURPRISED
    ran = any(result.status in RAN for result in results)
    return AS_EXPECTED if ran and not any(is_gap(r, allowed) for r in results) else INCOMPLETE
