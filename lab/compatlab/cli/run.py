"""`compatlab run`: the main job."""

from pathlib import Path

import click

from compatlab.cli import options
from compatlab.cli.plan import plan_profile, with_flags

_PEM = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command()
@click.argument("profile", required=False)
@options.lab
@options.store
@options.axes
@options.words
@options.cells
@options.jobs
@click.option(
    "--xdist", is_flag=True, help="Run the cells as pytest items, on pytest-xdist workers."
)
@options.run_id
@options.host_label
@click.option("--plan", "plan_file", type=options.FILE, help="Run a file from `compatlab plan`.")
@click.option("--shard", metavar="I/N", help="Run one of N equal parts, counted from 1.")
@click.option("--changed", is_flag=True, help="Reuse results whose inputs are all the same.")
@click.option("--resume", is_flag=True, help="Run only what the same command left undone.")
@options.allow_unavailable
@options.repeat
@options.sample
@options.as_of
@options.wheels
@click.option(
    "--gpu-jobs",
    type=click.IntRange(1, 1024),
    default=2,
    show_default=True,
    metavar="N",
    help="Cells at a time on one GPU.",
)
@click.option("--scheduler", metavar="ADDRESS", help="Run the cells on this Dask cluster.")
@click.option("--tls-ca", type=_PEM, help="The cluster's certificate authority.")
@click.option("--tls-cert", type=_PEM, help="This client's certificate.")
@click.option("--tls-key", type=_PEM, help="Its key, unless the certificate's file holds it.")
@click.option("--part", hidden=True, help="The cells of one session of the nox fan-out.")
def run(
    profile: str | None,
    lab_folder: Path | None,
    store_folder: Path | None,
    axis_flags: tuple[str, ...],
    words: str | None,
    cell_ids: tuple[str, ...],
    jobs: int,
    xdist: bool,
    run_id: str | None,
    host_label: str | None,
    plan_file: Path | None,
    shard: str | None,
    changed: bool,
    resume: bool,
    allow_unavailable: bool,
    repeat: int | None,
    sample: str | None,
    as_of: str | None,
    wheels: str | None,
    gpu_jobs: int,
    scheduler: str | None,
    tls_ca: Path | None,
    tls_cert: Path | None,
    tls_key: Path | None,
    part: str | None,
) -> int:
    """Run a profile's cells (default: local), and render the matrix.

    Exits 0 if all went as expected, 1 on a surprise, 2 on bad input, and 3 if incomplete.
    """
    from compatlab.config.lab import Lab
    from compatlab.errors import BadInput, LabError
    from compatlab.model.status import Reason
    from compatlab.plan.file import read_plan
    from compatlab.plan.select import select
    from compatlab.plan.shard import parse_shard
    from compatlab.report.terminal.summary import conclude, warn_of_unmatched
    from compatlab.run.runner import Options
    from compatlab.run.schedulers.dask.address import cluster
    from compatlab.run.secrets import with_secrets
    from compatlab.run.workflow import run_plan
    from compatlab.store import Store, check_run_id

    if plan_file and (axis_flags or as_of):
        flag = "-a" if axis_flags else "--as-of"
        raise BadInput(f"--plan has its values fixed; give {flag} to `compatlab plan`")
    if scheduler is None and (tls_ca or tls_cert or tls_key):
        raise BadInput("the TLS files are for --scheduler")
    if scheduler is not None and changed:
        raise BadInput("--changed compares with this machine, so it cannot go with --scheduler")
    lab = Lab.find(lab_folder)
    chosen = Options(
        store=store_folder or lab.default_store,
        run_id=run_id and check_run_id(run_id),
        host=host_label,
        jobs=jobs,
        xdist=xdist,
        gpu_jobs=gpu_jobs,
        shard=None if shard is None else parse_shard(shard),
        changed=changed,
        resume=resume,
        cluster=None if scheduler is None else cluster(scheduler, tls_ca, tls_cert, tls_key),
        folders={"<lab>": lab.root},
    )
    context, progress = options.start(wheels)
    if plan_file:
        plan = read_plan(plan_file)
    else:
        plan = plan_profile(context, lab, profile, axis_flags, as_of)
    if plan_file and profile and profile.casefold() != plan.profile.casefold():
        raise BadInput(f"{plan_file} is a plan of the profile {plan.profile}, not of {profile}")
    selected = select(plan, words, cell_ids)
    plan = with_flags(select(selected, None, (), part), repeat, sample)
    if selected.cells and not plan.cells and (words or cell_ids):
        progress.say(f"nothing to run in the part {part}: the selected cells are in other parts")
        return 0
    if not plan.cells:
        raise LabError(f"nothing to run: no cell of the profile {plan.profile} is selected")
    plan = with_secrets(context, plan, lab)

    finished = run_plan(plan, chosen, context, progress)
    if not (words or cell_ids or part or shard or sample or plan_file):
        warn_of_unmatched(lab, plan.cases, finished.results)
    allowed = list(Reason) if allow_unavailable else plan.allow_unavailable
    return conclude(finished, Store(chosen.store), allowed)
