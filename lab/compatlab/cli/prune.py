"""`compatlab prune`."""

from datetime import timedelta
from pathlib import Path

import click

from compatlab.cli import options


@click.command()
@options.lab
@options.store
@click.option(
    "--older-than",
    "days",
    type=click.IntRange(0, 100_000),
    default=30,
    show_default=True,
    metavar="DAYS",
    help="Delete the logs that no result of these last days names.",
)
@click.option("--dry-run", is_flag=True, help="Only say what would be deleted.")
def prune(lab_folder: Path | None, store_folder: Path | None, days: int, dry_run: bool) -> None:
    """Delete the store's old logs. Its results stay."""
    from compatlab.report.text import plural
    from compatlab.store.prune import prune_logs

    store = options.open_store(store_folder, lab_folder)
    store.latest()  # refuses a folder that is no store
    pruned = prune_logs(store, timedelta(days=days), dry_run=dry_run)
    verb = "would delete" if dry_run else "deleted"
    click.echo(f"{verb} {plural(pruned.logs, 'log')}, {pruned.size / 2**20:,.1f} MiB")
