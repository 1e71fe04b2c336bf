"""`compatlab diff`."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

from compatlab.cli import options

if TYPE_CHECKING:
    from compatlab.analyse.diff import Change

_COLOURS = {"worse": "red", "changed": "magenta", "better": "green"}
_MOST_MINOR = 10


@click.command()
@click.argument("runs", nargs=-1, metavar="[OLD NEW]")
@options.lab
@options.store
@options.as_json
def diff(
    runs: tuple[str, ...], lab_folder: Path | None, store_folder: Path | None, as_json: bool
) -> int:
    """Compare two runs: by default the latest, and its profile's run before it.

    Exits 1 if a cell got worse.
    """
    import json

    from compatlab.analyse.diff import Kind, diff_runs
    from compatlab.analyse.history import History
    from compatlab.report.changes import as_record, summary
    from compatlab.report.text import printable
    from compatlab.store import check_run_id

    if len(runs) not in (0, 2):
        raise click.UsageError("give two run ids, OLD and NEW, or none")
    store = options.open_store(store_folder, lab_folder)
    old: str | None
    if runs:
        old, new = runs
        changes = diff_runs(store.run(check_run_id(old)), store.run(check_run_id(new)))
    else:
        new = store.latest().id
        record = History(store.runs()).runs[new]
        old, changes = record.previous, record.changes

    if as_json:
        click.echo(json.dumps({"old": old, "new": new} | as_record(changes), indent=2))
    elif old is None:
        click.echo(printable(f"{new} is the first run of its profile, so nothing can be compared."))
    else:
        click.echo("\n".join([*_lines(changes), f"From {old} to {new}. {summary(changes)}."]))
    return int(any(change.kind is Kind.WORSE for change in changes))


def _lines(changes: "list[Change]") -> Iterator[str]:
    from compatlab.report.changes import group_changes
    from compatlab.report.text import plural, printable

    for group in group_changes(changes):
        title = click.style(group.title, fg=_COLOURS.get(group.kind), bold=True)
        yield f"{title}: {group.course} in {plural(len(group.results), 'cell')}"
        listed = group.results if group.kind in _COLOURS else group.results[:_MOST_MINOR]
        yield from (printable(f"  {result.cell} on {result.host}") for result in listed)
        if len(listed) < len(group.results):
            yield f"  and {len(group.results) - len(listed):,} more"
        yield from (printable(f"    {name}: {note}") for name, note in group.notes.items())
        yield ""
