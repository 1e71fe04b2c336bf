"""`compatlab plan`, and the planning that `run` and `list` share with it."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from compatlab.cli import options

if TYPE_CHECKING:
    from compatlab.config.lab import Lab
    from compatlab.model.plan import Plan
    from compatlab.packages.context import Context


@click.command()
@click.argument("profile", required=False)
@click.option("--out", required=True, type=options.FILE, help="The file to write.")
@options.lab
@options.axes
@options.words
@options.cells
@options.repeat
@options.sample
@options.as_of
@options.wheels
def plan(
    profile: str | None,
    out: Path,
    lab_folder: Path | None,
    axis_flags: tuple[str, ...],
    words: str | None,
    cell_ids: tuple[str, ...],
    repeat: int | None,
    sample: str | None,
    as_of: str | None,
    wheels: str | None,
) -> None:
    """Fix a profile's cells, ranges and `latest` in a file, for `run --plan`."""
    from compatlab.config.lab import Lab
    from compatlab.plan.file import write_plan
    from compatlab.plan.select import select
    from compatlab.provision.catalog import require_pinned

    context, _ = options.start(wheels)
    made = plan_profile(context, Lab.find(lab_folder), profile, axis_flags, as_of)
    made = with_flags(select(made, words, cell_ids), repeat, sample)
    require_pinned(context, made)
    write_plan(made, out)
    click.echo(f"{len(made.cells):,} cell{'s' * (len(made.cells) != 1)} planned in {out}")


def plan_profile(
    context: "Context",
    lab: "Lab",
    name: str | None,
    axis_flags: tuple[str, ...],
    as_of: str | None = None,
) -> "Plan":
    from msgspec.structs import replace

    from compatlab.config import values
    from compatlab.run.planning import plan_cases

    flags = values.axis_flags(axis_flags)
    profile = lab.profile(name)
    profile = replace(profile, as_of=values.as_of(as_of) or profile.as_of)
    return plan_cases(context, profile, lab.cases(profile), flags, lab.root)


def with_flags(made: "Plan", repeat: int | None, sample: str | None) -> "Plan":
    from msgspec.structs import replace

    from compatlab.plan.sample import pairwise

    made = pairwise(made) if sample else made
    return replace(made, repeat=repeat or made.repeat)
