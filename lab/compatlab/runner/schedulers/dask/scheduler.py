"""Tells Dask which workers may take each cell, and delivers one result for each.

Dask places the cells, and moves them when a worker dies.
"""

import time
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field

import msgspec
from msgspec.structs import replace

from compatlab.events import Message, OnEvent
from compatlab.judge import Judged
from compatlab.model.cell import Cell
from compatlab.model.outcome import Blocked, Needs
from compatlab.model.plan import Plan
from compatlab.model.status import Reason, Status
from compatlab.provision.needs import needs_of
from compatlab.runner.schedulers import Deliver, Lost, NotRun
from compatlab.runner.schedulers.dask.address import Cluster
from compatlab.runner.schedulers.dask.connection import Connection, Reply
from compatlab.runner.schedulers.dask.worker_process import Request
from compatlab.runner.worker import Job, WorkerSettings

PATIENCE = 10.0
"""Seconds to wait for a first worker, or for one in the place of a lost one."""
_TICK = 0.5
_GONE = Blocked(status=Status.ERROR, summary="the workers that could run it are gone")


@dataclass
class _Pending:
    cell: Cell
    declined: dict[str, Judged] = field(default_factory=dict)
    """By the workers that could not provide its environment."""
    offered: set[str] = field(default_factory=set)


@dataclass
class _Group:
    """The cells that need the same hardware."""

    hardware: tuple[Needs, ...]
    waiting: deque[_Pending] = field(default_factory=deque)
    running: dict[str, _Pending] = field(default_factory=dict)
    asked: dict[str, str] = field(default_factory=dict)
    """Each open question about the hardware, and the worker that it went to."""
    answers: dict[str, Blocked | None] = field(default_factory=dict)
    last_able: float = 0.0
    """When a worker last had the hardware, or was being asked about it."""
    most_able: int = 0
    """The most workers that had the hardware at one time."""
    last_at_most: float = 0.0


def _hardware(needs: Needs) -> Needs:
    if needs.device in ("cpu", "interp"):
        return Needs(platform=needs.platform)
    return Needs(platform=needs.platform, device=needs.device, options=needs.options)


class DaskScheduler:
    """Stays connected between calls. A cell that runs again goes to the worker that ran it."""

    def __init__(self, cluster: Cluster, settings: WorkerSettings, on_event: OnEvent) -> None:
        self._connection = Connection(cluster)
        self._settings, self._on_event = settings, on_event
        self._groups: dict[tuple[Needs, ...], _Group] = {}
        self._workers: dict[str, int] = {}
        self._ran_on: dict[str, str] = {}
        self._deliver: Deliver

    def run(self, plan: Plan, cells: Sequence[Cell], deliver: Deliver) -> None:
        self._deliver = deliver
        for cell in cells:
            hardware = tuple(dict.fromkeys(map(_hardware, needs_of(plan, cell))))
            group = self._groups.setdefault(hardware, _Group(hardware))
            group.waiting.append(_Pending(cell))
            group.last_able = time.monotonic()
        with self._connection.explaining_loss():
            self._connection.use(Job(worker=self._settings, plan=replace(plan, cells=())))
            self._dispatch()

    def close(self) -> None:
        self._connection.close()

    def _busy(self) -> list[_Group]:
        return [group for group in self._groups.values() if group.waiting or group.running]

    def _dispatch(self) -> None:
        next_check = 0.0
        while groups := self._busy():
            if time.monotonic() >= next_check:
                self._workers = self._connection.workers()
                for group in groups:
                    self._follow_workers(group)
                next_check = time.monotonic() + _TICK
            for group in groups:
                self._offer(group)
            if self._busy() and (reply := self._connection.next_reply(_TICK)):
                for group in self._groups.values():
                    self._handle_reply(group, reply)

    def _follow_workers(self, group: _Group) -> None:
        """Ask new workers about the hardware, and withdraw requests that wait for dead ones."""
        for key, worker in list(group.asked.items()):
            if worker not in self._workers:
                self._connection.withdraw(key)
                del group.asked[key]
        for key, pending in list(group.running.items()):
            if pending.offered.isdisjoint(self._workers):
                self._connection.withdraw(key)
                group.waiting.appendleft(group.running.pop(key))
        for worker in self._workers.keys() - group.answers.keys() - set(group.asked.values()):
            group.asked[self._connection.submit(Request(hardware=group.hardware), [worker])] = (
                worker
            )

    def _offer(self, group: _Group) -> None:
        """Submit a few cells at a time, so that a worker that joins later gets its share."""
        able = {w for w, refusal in group.answers.items() if w in self._workers and not refusal}
        if not able and not group.asked:
            self._give_up(group)
            return
        group.last_able = time.monotonic()
        if len(able) >= group.most_able:
            group.most_able, group.last_at_most = len(able), time.monotonic()
        room = 2 * sum(self._workers[worker] for worker in able) - len(group.running)
        for _ in range(min(room, len(group.waiting))):
            pending = group.waiting.popleft()
            pending.offered = able - pending.declined.keys()
            if (before := self._ran_on.get(pending.cell.id, "")) in pending.offered:
                pending.offered = {before}
            if pending.offered:
                key = self._connection.submit(Request(cell=pending.cell), pending.offered)
                group.running[key] = pending
            elif group.asked:
                group.waiting.append(pending)
            else:
                self._deliver_refused(group, pending)

    def _deliver_refused(self, group: _Group, pending: _Pending) -> None:
        """Deliver a cell that every live worker refused. Wait first if one died before trying."""
        if len(pending.declined) >= group.most_able:
            self._deliver(next(iter(pending.declined.values())))
        elif time.monotonic() - group.last_at_most < PATIENCE:
            group.waiting.append(pending)
        else:
            self._deliver(NotRun(pending.cell, _GONE))

    def _give_up(self, group: _Group) -> None:
        refusals = [each for each in group.answers.values() if each]
        lost = len(refusals) < len(group.answers)
        if (lost or not refusals) and time.monotonic() - group.last_able < PATIENCE:
            return
        if lost:
            blocked = _GONE
        elif refusals:
            first = min(refusals, key=lambda each: each.status is not Status.ERROR)
            blocked = replace(first, summary=f"no worker can run it: {first.summary}")
        else:
            summary = "the scheduler has no worker"
            blocked = Blocked(status=Status.UNAVAILABLE, reason=Reason.NO_HARDWARE, summary=summary)
        while group.waiting:
            self._deliver(NotRun(group.waiting.popleft().cell, blocked))

    def _handle_reply(self, group: _Group, reply: Reply) -> None:
        if worker := group.asked.pop(reply.key, None):
            if reply.failure is None:
                group.answers[worker] = msgspec.json.decode(reply.data, type=Blocked | None)
            else:
                self._on_event(Message(f"the worker {worker} is left out: {reply.failure}"))
                group.answers[worker] = Blocked(status=Status.ERROR, summary=reply.failure)
        elif pending := group.running.pop(reply.key, None):
            if reply.failure is not None:
                error = Blocked(status=Status.ERROR, summary=f"on the cluster: {reply.failure}")
                cell = pending.cell
                self._deliver(Lost(cell, reply.failure) if reply.died else NotRun(cell, error))
                return
            judged = msgspec.json.decode(reply.data, type=Judged)
            if _may_run_elsewhere(judged):
                pending.declined[reply.worker] = judged
                group.waiting.append(pending)
            else:
                self._ran_on[pending.cell.id] = reply.worker
                self._deliver(judged)


def _may_run_elsewhere(judged: Judged) -> bool:
    """Whether another worker may have the compiler, wheel or system that this one lacks."""
    result = judged.result
    if result.status is Status.UNSUPPORTED:
        return result.attempts == 0
    return result.status is Status.UNAVAILABLE and result.reason is not Reason.CONFLICT
