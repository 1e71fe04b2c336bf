"""A piece of a run, in a form that can travel to another process, and its worker."""

from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path

from msgspec import Struct

from compatlab import __version__
from compatlab.execute.attempt import Work
from compatlab.execute.scrub import Scrubber
from compatlab.execute.trial import Executor
from compatlab.judge import Judged, Origin, judge
from compatlab.model.case import digest
from compatlab.model.cell import Cell
from compatlab.model.outcome import Blocked, Environment, Needs, Trial
from compatlab.model.plan import Plan
from compatlab.packages.context import Context, Settings
from compatlab.provision.needs import needs_of
from compatlab.provision.provisioner import Provisioner

DEFAULT_GPU_JOBS = 2


class Job(Struct, frozen=True, kw_only=True):
    plan: Plan
    run: str
    host: str
    store: str
    settings: Settings
    folders: dict[str, str] = {}
    """Placeholders such as `<lab>`, and the folders that they replace in stored output."""
    gpu_jobs: int = DEFAULT_GPU_JOBS
    ready: tuple[tuple[Needs, Environment], ...] = ()
    blocked: tuple[tuple[Needs, Blocked], ...] = ()
    """With `ready`, what was provisioned beforehand. A worker provisions the rest itself."""


class Worker:
    """Takes cells from needs to judged results, one at a time. It stores nothing."""

    def __init__(self, job: Job, provisioner: Provisioner | None = None) -> None:
        self.job = job
        self.provisioner = provisioner or Provisioner(Context(job.settings))
        self.provisioner.prepared |= {**dict(job.ready), **dict(job.blocked)}
        folders = {name: Path(folder) for name, folder in job.folders.items()}
        scrubber = Scrubber(folders | {"<cache>": self.provisioner.context.cache.root})
        self._executor = Executor(self.provisioner, scrubber, job.gpu_jobs)
        self._digests: dict[str, str] = {}

    def run(self, cell: Cell, echo: Callable[[bytes], None] | None = None) -> Judged:
        plan = self.job.plan
        trial = self._executor.trial(self.work(cell, echo), needs_of(plan, cell), plan.repeat)
        return self.judge(cell, trial)

    def work(self, cell: Cell, echo: Callable[[bytes], None] | None = None) -> Work:
        case = self.job.plan.cases[cell.case]
        return Work(cell, case, self._case_digest(cell.case), self.job.settings.urls, echo)

    def judge(self, cell: Cell, trial: Trial) -> Judged:
        inputs = self.inputs(cell, trial.environments) if trial.environments else None
        origin = Origin(self.job.run, self.job.host, datetime.now(UTC), inputs)
        return judge(cell, self.job.plan.cases[cell.case], trial, origin)

    def inputs(self, cell: Cell, environments: tuple[Environment, ...]) -> str:
        """A hash of all that the cell's result depends on."""
        places = [(each.identity, each.measured, each.evidence) for each in environments]
        return digest(__version__, self._case_digest(cell.case), cell.id, places)

    def close(self) -> None:
        self.provisioner.close()

    def _case_digest(self, name: str) -> str:
        if name not in self._digests:
            self._digests[name] = digest(self.job.plan.cases[name])
        return self._digests[name]
