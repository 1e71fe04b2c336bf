"""Tells Dask which workers may take each cell, and stores one result for each.

Dask places the cells, and moves them when a worker dies.
"""

import time
from collections import deque
from dataclasses import dataclass, field

import msgspec
from msgspec.structs import replace

from compatlab.judge import Judged
from compatlab.model.cell import Cell
from compatlab.model.outcome import Blocked, Needs
from compatlab.model.status import Reason, Status
from compatlab.provision.needs import needs_of
from compatlab.runner.runner import Participant
from compatlab.runner.schedulers.dask.address import Cluster
from compatlab.runner.schedulers.dask.connection import Connection, Reply, connect
from compatlab.runner.schedulers.dask.worker_process import Request

PATIENCE = 10.0
"""Seconds to wait for a first worker, or for one in the place of a lost one."""
_TICK = 0.5
_GONE = Blocked(status=Status.ERROR, summary="the workers that could run it are gone")


@dataclass
class _Ticket:
    cell: Cell
    declined: dict[str, Judged] = field(default_factory=dict)
    """By the workers that could not provide its environment."""
    offered: set[str] = field(default_factory=set)


@dataclass
class _Group:
    """The cells that need the same hardware."""

    hardware: tuple[Needs, ...]
    waiting: deque[_Ticket] = field(default_factory=deque)
    running: dict[str, _Ticket] = field(default_factory=dict)
    asked: dict[str, str] = field(default_factory=dict)
    """Each open question about the hardware, and the worker that it went to."""
    answers: dict[str, Blocked | None] = field(default_factory=dict)
    last_hope: float = field(default_factory=time.monotonic)
    strength: int = 0
    """The most workers that had the hardware at one time."""
    last_at_strength: float = 0.0


def spread(participant: Participant, cluster: Cluster) -> None:
    """Returns when every pending cell has its result in the store."""
    job = participant.worker.job
    groups: dict[tuple[Needs, ...], _Group] = {}
    for cell in participant.pending:
        hardware = tuple(dict.fromkeys(map(_hardware, needs_of(job.plan, cell))))
        groups.setdefault(hardware, _Group(hardware)).waiting.append(_Ticket(cell))
    plan, host = replace(job.plan, cells=()), participant.options.host or ""
    with connect(cluster, replace(job, plan=plan, host=host, store="", folders={})) as connection:
        _Dispatcher(participant, connection).run(list(groups.values()))


def _hardware(needs: Needs) -> Needs:
    if needs.device in ("cpu", "interp"):
        return Needs(platform=needs.platform)
    return Needs(platform=needs.platform, device=needs.device, options=needs.options)


class _Dispatcher:
    def __init__(self, participant: Participant, connection: Connection) -> None:
        self._participant = participant
        self._connection = connection
        self._workers: dict[str, int] = {}

    def run(self, groups: list[_Group]) -> None:
        next_look = 0.0
        while groups:
            if time.monotonic() >= next_look:
                self._workers = self._connection.workers()
                for group in groups:
                    self._follow_workers(group)
                next_look = time.monotonic() + _TICK
            for group in groups:
                self._offer(group)
            groups = [group for group in groups if group.waiting or group.running]
            if groups and (reply := self._connection.next_reply(_TICK)):
                for group in groups:
                    self._take_in(group, reply)

    def _follow_workers(self, group: _Group) -> None:
        """Asks newcomers, and takes back what Dask would keep for the dead for ever."""
        for key, worker in list(group.asked.items()):
            if worker not in self._workers:
                self._connection.withdraw(key)
                del group.asked[key]
        for key, ticket in list(group.running.items()):
            if ticket.offered.isdisjoint(self._workers):
                self._connection.withdraw(key)
                group.waiting.appendleft(group.running.pop(key))
        for worker in self._workers.keys() - group.answers.keys() - set(group.asked.values()):
            group.asked[self._connection.submit(Request(hardware=group.hardware), [worker])] = (
                worker
            )

    def _offer(self, group: _Group) -> None:
        """A few cells at a time, so that a worker that joins later gets its share."""
        able = {w for w, refusal in group.answers.items() if w in self._workers and not refusal}
        if not able and not group.asked:
            self._give_up(group)
            return
        group.last_hope = time.monotonic()
        if len(able) >= group.strength:
            group.strength, group.last_at_strength = len(able), time.monotonic()
        room = 2 * sum(self._workers[worker] for worker in able) - len(group.running)
        for _ in range(min(room, len(group.waiting))):
            ticket = group.waiting.popleft()
            ticket.offered = able - ticket.declined.keys()
            if ticket.offered:
                key = self._connection.submit(Request(cell=ticket.cell), ticket.offered)
                group.running[key] = ticket
            elif group.asked:
                group.waiting.append(ticket)
            else:
                self._settle(group, ticket)

    def _settle(self, group: _Group, ticket: _Ticket) -> None:
        """All who are here have declined. That is no answer if one that was lost has not."""
        if len(ticket.declined) >= group.strength:
            self._participant.record(next(iter(ticket.declined.values())))
        elif time.monotonic() - group.last_at_strength < PATIENCE:
            group.waiting.append(ticket)
        else:
            self._participant.record_blocked(ticket.cell, _GONE)

    def _give_up(self, group: _Group) -> None:
        refusals = [each for each in group.answers.values() if each]
        lost = len(refusals) < len(group.answers)
        if (lost or not refusals) and time.monotonic() - group.last_hope < PATIENCE:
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
            self._participant.record_blocked(group.waiting.popleft().cell, blocked)

    def _take_in(self, group: _Group, reply: Reply) -> None:
        if worker := group.asked.pop(reply.key, None):
            if reply.failure is None:
                group.answers[worker] = msgspec.json.decode(reply.data, type=Blocked | None)
            else:
                self._participant.progress.say(f"the worker {worker} is left out: {reply.failure}")
                group.answers[worker] = Blocked(status=Status.ERROR, summary=reply.failure)
        elif ticket := group.running.pop(reply.key, None):
            if reply.failure is not None:
                self._participant.record_error(ticket.cell, f"on the cluster: {reply.failure}")
                return
            judged = msgspec.json.decode(reply.data, type=Judged)
            if _another_might(judged):
                ticket.declined[reply.worker] = judged
                group.waiting.append(ticket)
            else:
                self._participant.record(judged)


def _another_might(judged: Judged) -> bool:
    """Another worker may have the compiler, the wheel, or the system that the subject asks for."""
    result = judged.result
    if result.status is Status.UNSUPPORTED:
        return result.attempts == 0
    return result.status is Status.UNAVAILABLE and result.reason is not Reason.CONFLICT
