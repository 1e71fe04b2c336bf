"""`compatlab bisect`."""

import json
import os
import re
from pathlib import Path
from typing import TYPE_CHECKING

import click

from compatlab.cli import options
from compatlab.cli.script_options import script_options

if TYPE_CHECKING:
    from compatlab.authoring.script import Flags


@click.command()
@click.argument("script", metavar="SCRIPT|CELL")
@click.option(
    "--over",
    required=True,
    metavar="AXIS=FROM..TO",
    help="Releases, as in pkg.numpy=1.26.0..2.1.0, python=3.11..3.13 or cc=clang-14..19, "
    "or commits, as in pkg.NAME=URL@FROM..TO.",
)
@click.option(
    "--bug", metavar="REGEX", help="The failure that is meant. Default: that of the ends."
)
@click.option(
    "--budget",
    type=click.IntRange(2, 10_000),
    default=40,
    show_default=True,
    metavar="N",
    help="The most values to try. Repeats do not count.",
)
@script_options
@options.as_json
def bisect(
    script: str,
    over: str,
    bug: str | None,
    budget: int,
    flags: "Flags",
    axis_flags: tuple[str, ...],
    files: tuple[Path, ...],
    repeat: int | None,
    wheels: str | None,
    lab_folder: Path | None,
    store_folder: Path | None,
    as_json: bool,
) -> int:
    """Find the release or commit that broke or fixed a script, or a cell of the lab.

    Exits 0 on a boundary, 1 if there is none, 2 on bad input, and 3 if inconclusive.
    """
    from msgspec.structs import replace

    from compatlab.authoring.script import SUBJECT, check_requirements, draft, with_files
    from compatlab.config import values
    from compatlab.config.lab import Lab
    from compatlab.model.cell import make_cell
    from compatlab.model.plan import Plan, day_of
    from compatlab.run.single import plan_cell
    from compatlab.search import answer
    from compatlab.search import bisect as bisection
    from compatlab.search.span import axis_of, read_span

    axes, bug = values.axis_flags(axis_flags), values.pattern(bug)
    context, progress = options.start(wheels)
    remarks: tuple[str, ...] = ()
    if re.fullmatch(r"[^/]+/[^/]+\[.*\]\s*", script) and not os.path.exists(script):
        store = options.open_store(store_folder, lab_folder)
        base = plan_cell(context, Lab.find(lab_folder), store, script)
        cell = base.cells[0]
        subject = bisection.with_axes(base.subject_of(cell), [*axes, axis_of(over)])
        subjects = {cell.subject: flags.applied_to(subject)}
        cases = {cell.case: with_files(replace(base.cases[cell.case], subjects=subjects), files)}
        base = replace(base, cases=cases, as_of=None if flags.as_of else base.as_of)
    else:
        drafted = draft(Path(script), [*axes, axis_of(over)], flags, files)
        case, remarks = drafted.case, drafted.remarks
        cell = make_cell(case.name, SUBJECT, {})
        base = Plan(profile="bisect", cases={case.name: case}, cells=(cell,))
    span = read_span(context, over, day_of(base.as_of or base.subject_of(cell).as_of))
    plan = replace(bisection.plan_span(context, base, axes, span), repeat=repeat or 1)
    check_requirements(context, plan.subject_of(cell))

    for remark in remarks:
        progress.say(remark)
    progress.say(f"{len(span.values)} values of {span.axis}; the budget is {budget} cells")
    found = bisection.bisect(context, plan, span, budget=budget, bug=bug, say=progress.say)
    if as_json:
        click.echo(json.dumps(answer.as_json(found), indent=2))
    else:
        click.echo("\n".join(["", *answer.as_lines(found, budget)]))
    return found.exit_code
