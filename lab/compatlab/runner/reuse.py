"""Finds the stored results that a run can reuse, for `--resume` and `--changed`."""

from collections.abc import Iterable, Mapping
from datetime import UTC, datetime

from msgspec.structs import replace

from compatlab import axes
from compatlab.model.plan import Plan, pin_key
from compatlab.model.result import Result, content_name
from compatlab.model.status import CONCLUSIVE, Status
from compatlab.packages.services import Services
from compatlab.packages.sources import current_state
from compatlab.runner.confirm import awaits_confirmation, was_killed
from compatlab.store import Store, StoredPlan
from compatlab.store.writer import encode_case

_REUSABLE = CONCLUSIVE - {Status.FLAKY, Status.TIMEOUT}
"""A busy machine can cause `flaky` and `timeout`, so those always run again."""
_RUNS_SEARCHED = 50


def plan_to_resume(
    store: Store, plan: Plan, host: str, shard: tuple[int, int] | None, run_id: str | None
) -> StoredPlan | None:
    """Return the latest stored plan that set out to do exactly this."""
    cases = {name: content_name(encode_case(case)) for name, case in plan.cases.items()}
    wanted = (tuple(cell.id for cell in plan.cells), cases, host, shard, plan.repeat, plan.as_of)
    for stored_id in reversed(store.run_ids(recorded=False)):
        for it in store.run(stored_id).plans if run_id in (None, stored_id) else ():
            if (it.cells, it.cases, it.host, it.shard, it.repeat, it.as_of) == wanted:
                return it
    return None


def edited_since(results: Iterable[Result], plan: Plan, services: Services) -> str | None:
    """Return the name of a local or bundled package that has changed since these results."""
    for result in results:
        for key, then in result.measured.items():
            kind, _, name = key.partition(".")
            if kind == "source":
                packages = filter(axes.is_package, result.axes)
                axis = next((a for a in packages if a.partition(".")[2] == name), None)
                value = result.axes[axis] if axis else ""
                pinned = plan.pins.get(pin_key(axis, value), value) if axis else ""
                if current_state(services, axis or f"pkg.{name}", pinned) not in (None, then):
                    return name
    return None


def taken_over(old: Result, run_id: str) -> Result:
    """Return a reusable result as a result of the run `run_id`."""
    old = replace(old, output_group=None, output_difference=None, output_varies=())
    return replace(old, run=run_id, finished=datetime.now(UTC), reused=old.reused or old.run)


def reusable(store: Store, host: str, inputs: Mapping[str, str], repeat: int) -> dict[str, Result]:
    """Return each cell's latest result with the same inputs, where that can be reused."""
    latest: dict[str, Result] = {}
    for run_id in store.run_ids(recorded=False)[: -_RUNS_SEARCHED - 1 : -1]:
        for result in store.run(run_id).results:
            if result.host == host and result.inputs and inputs.get(result.cell) == result.inputs:
                latest.setdefault(result.cell, result)
        if len(latest) == len(inputs):
            break
    return {
        cell: result
        for cell, result in latest.items()
        if result.status in _REUSABLE
        and not was_killed(result)
        and not awaits_confirmation(result)
        and result.attempts >= repeat
        and all(store.log(step.log) for step in result.runs if step.log)
    }
