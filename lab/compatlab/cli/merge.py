"""`compatlab merge`: many stores into one."""

from pathlib import Path

import click

from compatlab.cli import options


@click.command()
@click.argument("sources", nargs=-1, required=True, type=options.FOLDER, metavar="STORE...")
@options.lab
@options.store
def merge(sources: tuple[Path, ...], lab_folder: Path | None, store_folder: Path | None) -> None:
    """Add the runs of other stores, such as those of shards, to one store.

    Missing cells and conflicting results are listed. They do not change the exit code.
    """
    from compatlab.model.status import Status
    from compatlab.store.merge import merge as merge_stores

    target = options.open_store(store_folder, lab_folder).root
    merged = merge_stores(sources, target)
    for run in merged.runs:
        missing = sum(result.status is Status.MISSING for result in run.results)
        click.echo(f"{run.id}: {len(run.results) - missing:,} results, {missing:,} missing")
        for conflict in run.conflicts:
            statuses = ", then ".join(conflict.statuses)
            alike = " in different ways" if len(set(conflict.statuses)) == 1 else ""
            click.echo(
                f"  conflict: {conflict.cell} on {conflict.host}: {statuses}{alike}; "
                "the last stands"
            )
    click.echo(f"{merged.files:,} files added to {target}")
