"""One process's part in a run: it stores the plan, provisions, and takes in results."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from msgspec.structs import replace

from compatlab import host as machine
from compatlab.judge import Judged
from compatlab.model.cell import Cell
from compatlab.model.outcome import Blocked, Environment, Trial
from compatlab.model.plan import Plan
from compatlab.model.result import Result
from compatlab.model.status import CONCLUSIVE, Status
from compatlab.packages.context import Context
from compatlab.plan.select import keep
from compatlab.plan.shard import shard_of
from compatlab.provision.needs import needs_of
from compatlab.provision.provisioner import Provisioner
from compatlab.runner import reuse
from compatlab.runner.confirm import Repeats
from compatlab.runner.job import DEFAULT_GPU_JOBS, Job, Worker
from compatlab.runner.progress import Progress, describe
from compatlab.runner.schedulers.dask.address import Cluster
from compatlab.store import Store, Writer, layout, new_run_id


@dataclass(frozen=True, kw_only=True)
class Options:
    store: Path
    run_id: str | None = None
    host: str | None = None
    jobs: int = 1
    xdist: bool = False
    gpu_jobs: int = DEFAULT_GPU_JOBS
    shard: tuple[int, int] | None = None
    changed: bool = False
    resume: bool = False
    cluster: Cluster | None = None
    repeats: Repeats = Repeats.SURPRISES
    controls: bool = False
    """Whether to run the cells that tell an axis from the dependencies that moved with it."""
    folders: dict[str, Path] = field(default_factory=dict)
    """Placeholders such as `<lab>`, and the folders that they replace in stored output."""


class Participant:
    """Making one stores the plan, before anything else can go wrong."""

    def __init__(self, plan: Plan, options: Options, context: Context, progress: Progress) -> None:
        self.options = options
        self.progress = progress
        self.store = Store(options.store)
        self.store.run_ids()  # refuses a store of a newer schema before anything is added to it
        host = options.host or machine.host_label()

        resumed = None
        if options.resume:
            resumed = reuse.plan_to_resume(self.store, plan, host, options.shard, options.run_id)
            if resumed is None:
                progress.say("no stored run has these cells and these files, so all of them run")
            elif name := reuse.edited_since(self.store.run(resumed.run).results, plan, context):
                progress.say(f"{name} was edited after {resumed.run}, so all cells run")
                resumed = None
        self.run_id = resumed.run if resumed else options.run_id or new_run_id()
        self.folder = options.store / layout.RUNS / self.run_id
        self._resumed = bool(resumed)
        self._writer = Writer(options.store, self.run_id)
        if resumed:
            plan = replace(plan, pins=plan.pins | resumed.pins)
        else:
            self._writer.add_plan(plan, host, shard=options.shard, any_host=bool(options.cluster))

        self.cells = _own_cells(plan, options.shard)
        folders = {"<store>": options.store.resolve(), **options.folders}
        job = Job(
            plan=plan,
            run=self.run_id,
            host=host,
            store=str(options.store.resolve()),
            settings=context.settings,
            folders={name: str(folder) for name, folder in folders.items()},
            gpu_jobs=options.gpu_jobs,
        )
        self.worker = Worker(job, Provisioner(context))
        done = (
            {each.cell for each in self.results() if each.status in CONCLUSIVE}
            if resumed
            else set()
        )
        self.pending = [cell for cell in self.cells if cell.id not in done]
        if resumed:
            progress.say(f"resuming {self.run_id}: {len(done)} of {len(self.cells)} cells are done")

    def provision(self) -> None:
        plan = self.worker.job.plan
        wanted = (needs for cell in self.pending for needs in needs_of(plan, cell))
        self.worker.provisioner.get_all(wanted)

    def settle(self) -> None:
        """After `provision`, stores the results that need no process: blocked and reused ones."""
        plan, provisioner = self.worker.job.plan, self.worker.provisioner
        inputs: dict[str, str] = {}
        runnable = []
        for cell in self.pending:
            prepared = [provisioner.get(needs) for needs in needs_of(plan, cell)]
            environments = tuple(each for each in prepared if isinstance(each, Environment))
            if len(environments) < len(prepared):
                self.record(self.worker.run(cell))
                continue
            runnable.append(cell)
            if self.options.changed:
                inputs[cell.id] = self.worker.inputs(cell, environments)
        reused = (
            reuse.reusable(self.store, self.worker.job.host, inputs, plan.repeat) if inputs else {}
        )
        for old in reused.values():
            now = datetime.now(UTC)
            result = replace(old, run=self.run_id, finished=now, reused=old.reused or old.run)
            self.record(Judged(result, {}))
        self.pending = [cell for cell in runnable if cell.id not in reused]

    def job(self) -> Job:
        """The pending cells, with all that was provisioned for them."""
        prepared = self.worker.provisioner.prepared.items()
        return replace(
            self.worker.job,
            plan=keep(self.worker.job.plan, self.pending),
            ready=tuple((n, each) for n, each in prepared if isinstance(each, Environment)),
            blocked=tuple((n, each) for n, each in prepared if isinstance(each, Blocked)),
        )

    def had_neighbours(self) -> bool:
        """Whether cells may have run side by side, here or in another process of this run."""
        if self._resumed or min(self.options.jobs, len(self.pending)) > 1:
            return True
        plans = self.store.run(self.run_id).plans
        return sum(plan.host == self.worker.job.host for plan in plans) > 1

    def store_result(self, judged: Judged) -> None:
        self._writer.add_result(*judged)

    def record(self, judged: Judged) -> None:
        """Stores a cell's first result, and counts the cell as done."""
        self.store_result(judged)
        self.progress.advance(describe(judged.result))

    def record_error(self, cell: Cell, summary: str) -> None:
        self.record_blocked(cell, Blocked(status=Status.ERROR, summary=summary))

    def record_blocked(self, cell: Cell, blocked: Blocked) -> None:
        self.record(self.worker.judge(cell, Trial(blocked=blocked)))

    def results(self) -> list[Result]:
        """This participant's cells, as the store has them now."""
        own, host = {cell.id for cell in self.cells}, self.worker.job.host
        stored = self.store.run(self.run_id).results
        if self.options.cluster is None:
            return [result for result in stored if result.cell in own and result.host == host]
        # Workers have labels of their own, and after --resume a cell may have met two of them.
        ranked = sorted(stored, key=lambda result: (result.status in CONCLUSIVE, result.finished))
        best = {result.cell: result for result in ranked}
        return [best[cell.id] for cell in self.cells]


def _own_cells(plan: Plan, shard: tuple[int, int] | None) -> Sequence[Cell]:
    if shard is None:
        return plan.cells
    index = shard_of((cell.id for cell in plan.cells), shard[1])
    return [cell for cell in plan.cells if index[cell.id] == shard[0]]
