"""What a run takes over from earlier ones, for `--resume` and `--changed`."""

from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from pathlib import Path

from msgspec.structs import replace

from compatlab.axes.package import is_path
from compatlab.model.plan import Plan, pin_key
from compatlab.model.result import Result, content_name
from compatlab.model.status import CONCLUSIVE, Status
from compatlab.packages.context import Context
from compatlab.packages.install import refrt_state
from compatlab.packages.sources import state_of
from compatlab.runner.confirm import awaits_confirmation, was_killed
from compatlab.store import Store, StoredPlan
from compatlab.store.writer import encode_case

_REUSABLE = CONCLUSIVE - {Status.FLAKY, Status.TIMEOUT}
"""The two others may come of a busy machine, so they always run again."""
_RUNS_SEARCHED = 50


def plan_to_resume(
    store: Store, plan: Plan, host: str, shard: tuple[int, int] | None, run_id: str | None
) -> StoredPlan | None:
    """The latest stored plan that set out to do exactly this."""
    cases = {name: content_name(encode_case(case)) for name, case in plan.cases.items()}
    wanted = (tuple(cell.id for cell in plan.cells), cases, host, shard, plan.repeat, plan.as_of)
    for earlier in reversed(store.run_ids(recorded=False)):
        for it in store.run(earlier).plans if run_id in (None, earlier) else ():
            if (it.cells, it.cases, it.host, it.shard, it.repeat, it.as_of) == wanted:
                return it
    return None


def edited_since(results: Iterable[Result], plan: Plan, context: Context) -> str | None:
    """The name of a local package that is no longer what these results measured."""
    for result in results:
        if result.measured.get("source.refrt") not in (None, refrt_state()):
            return "refrt"
        for axis, value in result.axes.items():
            name = axis.removeprefix("pkg.")
            then = result.measured.get(f"source.{name}") if name != axis else None
            place = plan.pins.get(pin_key(axis, value), value)
            if then and is_path(place) and then != state_of(context, Path(place)):
                return name
    return None


def taken_over(old: Result, run_id: str) -> Result:
    """Return a reusable result as a result of the run `run_id`."""
    return replace(old, run=run_id, finished=datetime.now(UTC), reused=old.reused or old.run)


def reusable(store: Store, host: str, inputs: Mapping[str, str], repeat: int) -> dict[str, Result]:
    """For each cell of `inputs`, its latest result with the same inputs, if that may stand."""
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
