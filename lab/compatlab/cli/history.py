"""`compatlab history`."""

from pathlib import Path

import click

from compatlab.cli import options


@click.command()
@options.lab
@options.store
@click.option("-k", "words", metavar="WORDS", help="As in run; it searches the host too.")
@options.cells
@click.option("--flaky", is_flag=True, help="Only cells whose identical inputs have disagreed.")
@click.option(
    "--by",
    "columns",
    multiple=True,
    metavar="NAME",
    help="Count failures over all runs by an axis or a measured fact, such as pkg.numpy.",
)
@options.as_json
def history(
    lab_folder: Path | None,
    store_folder: Path | None,
    words: str | None,
    cell_ids: tuple[str, ...],
    flaky: bool,
    columns: tuple[str, ...],
    as_json: bool,
) -> None:
    """Show each cell's first failure, last pass and flakiness; with --cell, its changes too."""
    from compatlab.analyse import frames
    from compatlab.analyse.diff import key_of
    from compatlab.analyse.history import History
    from compatlab.errors import unknown
    from compatlab.plan.select import clean_cell, word_filter
    from compatlab.report.changes import group_changes
    from compatlab.report.text import printable

    has_words = word_filter(words) if words else None
    store = options.open_store(store_folder, lab_folder)
    store.latest()  # refuses an empty store
    every = History(store.runs()).tracks
    stored = {cell for cell, _ in every}
    wanted = {clean_cell(text).id for text in cell_ids}
    if absent := wanted - stored:
        raise unknown("cell", min(absent), sorted(stored))
    tracks = {
        key: track
        for key, track in every.items()
        if (not wanted or key[0] in wanted)
        and (track.flaky or not flaky)
        and (has_words is None or has_words(" ".join(key)))
    }

    if columns and tracks:
        results = (each for run in store.runs() for each in run.results if key_of(each) in tracks)
        table = frames.failures_by(frames.results_frame(results), columns)
    else:
        table = frames.cells_frame(tracks.values())
    if as_json:
        click.echo(table.to_json(orient="records", indent=2))
        return
    click.echo(printable(frames.as_text(table)) if len(table) else "No cell fits.")
    for track in tracks.values() if wanted else ():
        for change in track.changes:
            (group,) = group_changes([change])
            result = change.result
            lines = [f"\n{result.run}: {group.course}, {result.cell} on {result.host}"]
            lines += [f"  {name}: {note}" for name, note in group.notes.items()]
            click.echo(printable("\n".join(lines)))
