"""`compatlab try`."""

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from compatlab.cli import options
from compatlab.cli.plan import with_flags
from compatlab.cli.script_options import script_options

if TYPE_CHECKING:
    from compatlab.authoring.script import Draft, Flags
    from compatlab.model.result import Result


@click.command("try")
@click.argument("script", type=click.Path(path_type=Path))
@script_options
@options.sample
@options.jobs
@options.run_id
@options.host_label
@options.allow_unavailable
@click.option("--changed", is_flag=True, help="Reuse results whose inputs are all the same.")
@click.option("--resume", is_flag=True, help="Run only what the same command left undone.")
@click.option("--markdown", is_flag=True, help="Print Markdown, to paste into the bug's thread.")
@click.option("--save", "name", metavar="NAME", help="Keep it as a case in --lab or this folder.")
def try_script(
    script: Path,
    flags: "Flags",
    axis_flags: tuple[str, ...],
    files: tuple[Path, ...],
    repeat: int | None,
    wheels: str | None,
    lab_folder: Path | None,
    store_folder: Path | None,
    sample: str | None,
    jobs: int,
    run_id: str | None,
    host_label: str | None,
    allow_unavailable: bool,
    changed: bool,
    resume: bool,
    markdown: bool,
    name: str | None,
) -> int:
    """Run a script across the given axes, and say where it fails and why there.

    SCRIPT is a .py, .c, .cpp or .sh file, or has a #! line. Exits 0 if it passes everywhere,
    1 if it fails anywhere, 2 on bad input, and 3 if incomplete.
    """
    from compatlab.authoring import save
    from compatlab.authoring.script import SUBJECT, check_requirements, draft
    from compatlab.cli.explain import markdown_of
    from compatlab.config import values
    from compatlab.config.lab import Lab
    from compatlab.judge import exit_code
    from compatlab.model.case import Profile
    from compatlab.model.plan import TRY
    from compatlab.model.status import Reason
    from compatlab.report.dashboard.site import render
    from compatlab.report.terminal import summary
    from compatlab.run.confirm import Repeats
    from compatlab.run.planning import plan_cases
    from compatlab.run.runner import Options
    from compatlab.run.workflow import run_plan
    from compatlab.store import Store, check_run_id

    axes = values.axis_flags(axis_flags)
    made = draft(script, axes, flags, files)
    root = Lab.in_project(lab_folder or Path.cwd()).root
    if name is not None:
        save.check_free(root, name, made)
    lab = Lab(root) if name else Lab.find(lab_folder)
    store = Store(store_folder or lab.default_store)
    chosen = Options(
        store=store.root,
        run_id=run_id and check_run_id(run_id),
        host=host_label,
        jobs=jobs,
        changed=changed,
        resume=resume,
        repeats=Repeats.BOTH_SIDES if repeat is None else Repeats.NONE,
        controls=True,
        folders={"<lab>": script.resolve().parent},
    )
    context, progress = options.start(wheels)
    plan = plan_cases(context, Profile(name=TRY), {made.case.name: made.case}, axes, Path.cwd())
    check_requirements(context, made.case.subjects[SUBJECT])
    for remark in made.remarks:
        progress.say(remark)

    finished = run_plan(with_flags(plan, repeat, sample), chosen, context, progress)
    results = finished.results
    if finished.interrupted:
        return summary.interrupted(results)
    allowed = list(Reason) if allow_unavailable else []
    if markdown:
        click.echo(markdown_of(store.run(finished.run_id), store), nl=False)
        summary.show(summary.notes(results), err=True)
    else:
        _print(results)
    page = render(store, store.root / "site").resolve()
    click.echo(f"Matrix: {page}", err=markdown)
    if not markdown:
        where = ["--store", str(store.root)] if store_folder or lab_folder else []
        click.echo(
            f"For the bug's thread: {shlex.join(['compatlab', 'explain', '--markdown', *where])}"
        )
    if name:
        _save(root, name, made, results, err=markdown)
    return exit_code(results, allowed)


def _print(results: Sequence["Result"]) -> None:
    from compatlab.report.terminal import failures as findings
    from compatlab.report.terminal import summary
    from compatlab.report.text import plural

    found = findings.collect(results)
    failures = [list(findings.as_lines([each])) for each in found]
    summary.show(findings.grid(results), *failures, summary.unsupported(results))
    summary.show(summary.gaps(results, []), summary.notes(results))
    counts = summary.counts(results).replace(" (unexpected)", "")
    click.echo(f"\n{plural(len(results), 'cell')}: {counts}.")


def _save(root: Path, name: str, made: "Draft", results: Sequence["Result"], err: bool) -> None:
    from compatlab.authoring.save import save
    from compatlab.config.lab import Lab
    from compatlab.model.status import RAN
    from compatlab.report.text import plural

    if not any(result.status in RAN for result in results):
        click.echo("warning: no cell ran, so nothing is saved", err=True)
        return
    saved = save(root, name, made, results)
    here = root == Lab.in_project(Path.cwd()).root
    again = shlex.join(["compatlab", "run", name, *([] if here else ["--lab", str(root)])])
    known = plural(len(saved.known), "known failure")
    folder = (root.relative_to(Path.cwd()) if here else root) / "cases" / name
    click.echo(f"Saved {folder} with {known}: {again}", err=err)
    if saved.withheld:
        advice = "put the whole value in any environment variable to run the case"
        click.echo(f"warning: a password or token was not saved; {advice}", err=True)
    for cell in saved.left_out:
        click.echo(f"warning: no selector tells {cell} from a cell that passes; left out", err=True)
