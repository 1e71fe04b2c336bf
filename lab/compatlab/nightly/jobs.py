"""Turns a profile's [[jobs]] into a plan for each host, and into the workflow's job matrix."""

from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from msgspec.structs import replace

from compatlab.axes.selector import fits
from compatlab.config.lab import Lab
from compatlab.errors import BadInput, choose
from compatlab.model.case import NightlyJob, Profile
from compatlab.model.cell import Cell
from compatlab.model.plan import Plan
from compatlab.packages.services import Services
from compatlab.plan.file import write_plan
from compatlab.plan.select import keep
from compatlab.provision.catalog import require_pinned
from compatlab.runner.planning import plan_cases
from compatlab.store import Writer

_MOST_JOBS = 256
"""GitHub's limit for one matrix."""

JobPlans = Sequence[tuple[NightlyJob, Plan]]


def chosen_jobs(profile: Profile, enabled: Iterable[str]) -> list[NightlyJob]:
    """Return the profile's jobs, without the opt-in ones whose host is not in `enabled`."""
    hosts = [job.host for job in profile.jobs]
    if not hosts:
        raise BadInput("it has no [[jobs]]; give it one with `host` and `runner`")
    host, count = Counter(host.casefold() for host in hosts).most_common(1)[0]
    if count > 1:
        raise BadInput(f"two jobs have the host {host!r}; use `shards` for several machines")
    wanted = {choose("host", name, hosts) for name in enabled}
    jobs = [job for job in profile.jobs if job.host in wanted or not job.opt_in]
    if not jobs:
        raise BadInput("all its jobs are opt-in, and none is enabled; name one with --enable HOST")
    return jobs


def plan_jobs(
    services: Services, lab: Lab, nightly: Profile, jobs: Sequence[NightlyJob]
) -> JobPlans:
    """Plan each job's cells. All plans get the name of `nightly`, since they make one run."""
    planned = []
    for job in jobs:
        profile = lab.profile(job.profile) if job.profile else nightly
        profile = replace(profile, axes=profile.axes | job.axes)
        whole = plan_cases(services, profile, lab.cases(profile), {}, lab.root)
        cells = [cell for cell in whole.cells if not _excluded(cell, job)]
        if not cells:
            raise BadInput(f"the job {job.host} has no cell to run")
        plan = replace(
            keep(whole, cells), profile=nightly.name, advisory=job.advisory, complete=whole.complete
        )
        require_pinned(services, plan)
        planned.append((job, plan))
    if (count := len(job_matrix(planned))) > _MOST_JOBS:
        raise BadInput(f"that makes {count} jobs, and GitHub takes {_MOST_JOBS}; lower `shards`")
    return planned


def job_matrix(planned: JobPlans) -> list[dict[str, object]]:
    """Return an entry for each shard of each job, for the workflow's `strategy.matrix`."""
    entries: list[dict[str, object]] = []
    for job, plan in planned:
        count = min(job.shards, len(plan.cells))
        entries += [
            {
                "name": f"{job.host}-{index}",
                "host": job.host,
                "runner": job.runner,
                "shard": f"{index}/{count}",
                "setup": job.setup,
            }
            for index in range(1, count + 1)
        ]
    return entries


def write_night(planned: JobPlans, out: Path, run_id: str) -> None:
    """Write plans/HOST.json, and store each plan, so that cells with no result are `missing`."""
    writer = Writer(out, run_id)
    for job, plan in planned:
        write_plan(plan, out / "plans" / f"{job.host}.json")
        writer.add_plan(plan, job.host)


def _excluded(cell: Cell, job: NightlyJob) -> bool:
    values = {"case": cell.case, "subject": cell.subject, "platform": "host"} | cell.axes
    facts = {key: [value] for key, value in values.items()}
    return any(selector and fits(selector, facts) for selector in job.exclude)
