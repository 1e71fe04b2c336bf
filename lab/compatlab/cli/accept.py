"""`compatlab accept`."""

import difflib
from pathlib import Path

import click

from compatlab.cli import options


@click.command()
@click.argument("cases", nargs=-1, metavar="[CASE]...")
@options.lab
@options.store
@click.option("--run", "run_id", metavar="ID", help="This run. Default: the latest.")
@click.option("--dry-run", is_flag=True, help="Show the changes, and write nothing.")
def accept(
    cases: tuple[str, ...],
    lab_folder: Path | None,
    store_folder: Path | None,
    run_id: str | None,
    dry_run: bool,
) -> int:
    """Take the latest run's surprises into the known failures, and keep all comments.

    Exits 1 if a surprise remains.
    """
    from compatlab.authoring import toml_edit
    from compatlab.authoring.accept import amendments
    from compatlab.config.lab import Lab
    from compatlab.errors import BadInput, choose
    from compatlab.model.plan import TRY
    from compatlab.report.text import plural

    lab = Lab.find(lab_folder)
    if lab.bundled or toml_edit.is_installed(lab.root):
        raise BadInput("accept edits a lab of your own; run it in one, or name one with --lab")
    store = options.open_store(store_folder, lab_folder)
    run = store.run(run_id) if run_id else store.latest()
    present = [name for name in lab.case_paths() if any(r.case == name for r in run.results)]
    if run.profiles == (TRY,) and TRY not in lab.profile_paths():
        raise BadInput(f"the run {run.id} is one of `try`; `try --save NAME` keeps such a run")
    if not present:
        raise BadInput(f"the run {run.id} holds no case of the lab {lab.root}")
    names = [choose("case", name, present) for name in cases] or present

    planned = list(amendments(lab, store, run, list(dict.fromkeys(names))))
    for each in planned:
        name = str(each.path.relative_to(lab.root))
        lines = (each.before.splitlines(), each.after.splitlines())
        click.echo("\n".join(difflib.unified_diff(*lines, name, name, lineterm="", n=2)))
        if not dry_run and each.after != each.before:
            toml_edit.rewrite(each.path, each.after)
        for result in each.left:
            click.echo(f"warning: {result.cell} stays a surprise; edit {name} for it", err=True)
    count = plural(sum(len(each.accepted) for each in planned), "surprise")
    done = f"{'Would accept' if dry_run else 'Accepted'} {count}."
    click.echo(done if planned else "Nothing to accept.")
    return int(any(each.left for each in planned))
