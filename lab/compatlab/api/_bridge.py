"""The Runner's interface over the present workflow, until the runner package has its own."""

from dataclasses import replace
from typing import NamedTuple, Self

from compatlab import host
from compatlab.events import Message, OnEvent, Output
from compatlab.model.cell import Cell
from compatlab.model.outcome import Blocked, Environment
from compatlab.model.plan import Plan
from compatlab.model.result import Result
from compatlab.packages.context import Context
from compatlab.provision.needs import needs_of
from compatlab.provision.provisioner import Provisioner
from compatlab.runner.confirm import Repeats
from compatlab.runner.job import Job, Worker
from compatlab.runner.progress import Progress
from compatlab.runner.runner import Options
from compatlab.runner.single import open_shell
from compatlab.runner.workflow import Finished, run_plan


class _Evaluation(NamedTuple):
    result: Result
    logs: dict[str, str]


class Runner:
    def __init__(self, context: Context, options: Options, on_event: OnEvent) -> None:
        self._context, self._options, self._on_event = context, options, on_event
        self._provisioner = Provisioner(context)
        self._in_use = context.cache.in_use()

    def __enter__(self) -> Self:
        self._in_use.__enter__()
        return self

    def __exit__(self, *_: object) -> None:
        self._provisioner.close()
        self._in_use.__exit__(None, None, None)

    def run(
        self,
        plan: Plan,
        *,
        shard: tuple[int, int] | None = None,
        changed: bool = False,
        repeats: Repeats = Repeats.SURPRISES,
        controls: bool = False,
    ) -> Finished:
        options = replace(
            self._options, shard=shard, changed=changed, repeats=repeats, controls=controls
        )
        return run_plan(plan, options, self._context, Progress())

    def evaluate(self, plan: Plan, *, live: bool) -> list[_Evaluation]:
        cell = plan.cells[0]
        judged = self._worker(plan).run(cell, lambda data: self._on_event(Output(cell.id, data)))
        return [_Evaluation(*judged)]

    def environments(self, plan: Plan, cell: Cell) -> list[Environment | Blocked]:
        return [self._provisioner.get(needs) for needs in needs_of(plan, cell)]

    def shell(self, plan: Plan) -> int:
        return open_shell(self._worker(plan), lambda text: self._on_event(Message(text)))

    def _worker(self, plan: Plan) -> Worker:
        settings = self._context.settings
        job = Job(plan=plan, run="repro", host=host.host_label(), store="", settings=settings)
        return Worker(job, self._provisioner)
