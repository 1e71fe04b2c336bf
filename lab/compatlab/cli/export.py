"""`compatlab export`."""

from pathlib import Path

import click

from compatlab.cli import options
from compatlab.report.exports import FORMATS


@click.command()
@options.lab
@options.store
@click.option(
    "--format",
    "form",
    type=click.Choice(FORMATS, case_sensitive=False),
    default=FORMATS[0],
    show_default=True,
)
@click.option("--run", "run_id", metavar="ID", help="Another run than the latest.")
@click.option("--matrix", is_flag=True, help="The dashboard's matrix, from all runs and profiles.")
def export(
    lab_folder: Path | None, store_folder: Path | None, form: str, run_id: str | None, matrix: bool
) -> None:
    """Print the results of the latest run."""
    from compatlab.report import exports
    from compatlab.store import check_run_id

    if matrix and run_id:
        raise click.UsageError("give --run or --matrix, not both")
    store = options.open_store(store_folder, lab_folder)
    if matrix:
        from compatlab.report.dashboard.data import matrix_run

        run = matrix_run(store)
    else:
        run = store.run(check_run_id(run_id)) if run_id else store.latest()
    click.echo(exports.export(run, store, form).encode(), nl=False)
