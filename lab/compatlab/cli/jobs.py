"""`compatlab jobs`."""

from pathlib import Path

import click

from compatlab.cli import options


@click.command()
@click.argument("profile", default="nightly")
@options.lab
@click.option("--enable", default="", metavar="HOST,HOST", help="Opt-in jobs to include.")
@click.option(
    "--out",
    type=options.FOLDER,
    metavar="DIR",
    help="Write DIR/plans/HOST.json, and make DIR a store that lists each host's cells.",
)
@options.run_id
@options.wheels
def jobs(
    profile: str,
    lab_folder: Path | None,
    enable: str,
    out: Path | None,
    run_id: str | None,
    wheels: str | None,
) -> None:
    """Plan the [[jobs]] of a profile (default: nightly), and print them as a GitHub job matrix."""
    import json

    from compatlab.config.document import inside
    from compatlab.config.lab import Lab
    from compatlab.nightly.jobs import chosen_jobs, job_matrix, plan_jobs, write_night
    from compatlab.store import check_run_id

    if out and not run_id:
        raise click.UsageError("--out needs --run-id, the id that the jobs will run under")
    run_id = run_id and check_run_id(run_id)
    lab = Lab.find(lab_folder)
    read = lab.profile(profile)
    with inside(lab.profile_paths().get(read.name, profile)):
        chosen = chosen_jobs(read, enable.replace(",", " ").split())
    planned = plan_jobs(options.start(wheels)[0], lab, read, chosen)
    matrix = job_matrix(planned)
    if out and run_id:
        write_night(planned, out, run_id)
    for job, plan in planned:
        click.echo(f"{job.host}: {len(plan.cells):,} cells", err=True)
    click.echo(json.dumps(matrix))
