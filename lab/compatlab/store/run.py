"""One run, put together from the plans and results of all its runners."""

import contextlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime

from msgspec import Struct

from compatlab.errors import BadInput
from compatlab.model.case import digest
from compatlab.model.cell import parse_cell
from compatlab.model.plan import SCHEMA
from compatlab.model.result import Result
from compatlab.model.status import CONCLUSIVE, Reason, Status, Verdict
from compatlab.plan.select import shard_of


class StoredPlan(Struct, frozen=True, kw_only=True):
    """The cells that one runner planned. A shard stores the whole plan."""

    schema: int
    run: str
    started: datetime
    profile: str
    host: str
    any_host: bool = False
    """A cluster ran it, so a result from any host answers a cell."""
    shard: tuple[int, int] | None = None
    cases: dict[str, str]
    """Each case's name, and the name of its snapshot in the store."""
    cells: tuple[str, ...]
    pins: dict[str, str] = {}
    allow_unavailable: tuple[Reason, ...] = ()
    as_of: str | None = None
    repeat: int = 1
    advisory: bool = False
    overrides: str = ""
    complete: bool = False
    """These two are as in `Plan`."""
    version: str = ""
    """The release of compatlab that wrote it."""
    after: tuple[str, ...] = ()
    """The newest runs that the store held when this run began. See `store.order`."""
    search: bool = False
    """Its cells are the experiments of `bisect` or `why`, and no part of the history."""
    relative_paths: dict[str, str] = {}
    """Each local project's path from the store or the working folder; see `plan.relocation`."""


class Conflict(Struct, frozen=True):
    """Conclusive results of one cell, host and run that disagree. The last one counts."""

    run: str
    cell: str
    host: str
    statuses: tuple[Status, ...]


class Run(Struct, frozen=True, kw_only=True):
    id: str
    started: datetime
    plans: tuple[StoredPlan, ...]
    results: tuple[Result, ...]
    """One for each cell and host, in the order of the plan, the missing ones among them."""
    conflicts: tuple[Conflict, ...] = ()

    @property
    def profiles(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(plan.profile for plan in self.plans))

    @property
    def snapshots(self) -> dict[str, str]:
        """The name of each case's snapshot."""
        return {name: key for plan in self.plans for name, key in plan.cases.items()}

    def plans_for(self, host: str) -> list[StoredPlan]:
        """Return the plans that a host's results answer."""
        return [plan for plan in self.plans if plan.host == host or plan.any_host]

    @property
    def is_search(self) -> bool:
        return any(plan.search for plan in self.plans)


def assemble(run_id: str, plans: Sequence[StoredPlan], records: Iterable[Result]) -> Run:
    """Build a run from its plans and its results. At least one of the two must not be empty."""
    plans = sorted(plans, key=lambda plan: plan.started)
    written: dict[tuple[str, str], list[Result]] = defaultdict(list)
    for record in sorted(records, key=lambda record: record.finished):
        written[record.cell, record.host].append(record)

    standing: dict[tuple[str, str], Result] = {}
    conflicts = []
    for (cell, host), every in written.items():
        superseded = {version.replaces for version in every}
        versions = [each for each in every if each.finished not in superseded] or every
        conclusive = [version for version in versions if version.status in CONCLUSIVE]
        standing[cell, host] = (conclusive or versions)[-1]
        if len({(version.status, version.signature) for version in conclusive}) > 1:
            conflicts.append(
                Conflict(run_id, cell, host, tuple(each.status for each in conclusive))
            )

    answered = {cell for cell, _ in standing}
    for cell, plan in _planned(plans):
        if (cell, plan.host) not in standing and not (plan.any_host and cell in answered):
            with contextlib.suppress(BadInput):  # a damaged id names no cell
                standing[cell, plan.host] = _missing(cell, plan)

    planned = dict.fromkeys(cell for plan in plans for cell in plan.cells)
    place = {cell: index for index, cell in enumerate(planned)}
    keys = sorted(standing, key=lambda key: (place.get(key[0], len(place)), key))
    return Run(
        id=run_id,
        started=plans[0].started if plans else min(each.finished for each in standing.values()),
        plans=tuple(plans),
        results=tuple(standing[key] for key in keys),
        conflicts=tuple(conflicts),
    )


def _planned(plans: Sequence[StoredPlan]) -> Iterator[tuple[str, StoredPlan]]:
    """Each cell that must have a result, with the plan whose host should run it."""
    pools: dict[str, list[StoredPlan]] = defaultdict(list)
    for plan in plans:
        if plan.shard is None:
            yield from ((cell, plan) for cell in plan.cells)
        else:
            pools[digest(plan.cells, plan.shard[1])].append(plan)

    for pool in pools.values():
        takers = {(plan.host, plan.shard[0]): plan for plan in pool if plan.shard}
        by_index = {index: plan for (_, index), plan in takers.items()}
        count = pool[0].shard[1] if pool[0].shard else 1
        if len(by_index) == len(takers):  # the hosts divided the shards among them
            for cell, index in shard_of(pool[0].cells, count).items():
                yield cell, by_index.get(index, pool[0])
        else:  # each host runs the whole plan in shards of its own
            yield from ((cell, plan) for plan in takers.values() for cell in plan.cells)


def _missing(cell_id: str, plan: StoredPlan) -> Result:
    cell = parse_cell(cell_id)
    return Result(
        schema=SCHEMA,
        run=plan.run,
        host=plan.host,
        cell=cell_id,
        case=cell.case,
        subject=cell.subject,
        axes=cell.axes,
        status=Status.MISSING,
        verdict=Verdict.UNKNOWN,
        signature="planned, but no result was stored",
        finished=plan.started,
    )
