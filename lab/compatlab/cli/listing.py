"""`compatlab list`."""

from pathlib import Path

import click

from compatlab.cli import options
from compatlab.cli.plan import plan_profile


@click.command("list")
@click.argument("profile", required=False)
@options.lab
@options.axes
@options.words
def listing(
    profile: str | None, lab_folder: Path | None, axis_flags: tuple[str, ...], words: str | None
) -> None:
    """Show the lab's profiles and cases, or the ids of a profile's cells."""
    from compatlab.config.lab import Lab
    from compatlab.plan.select import select

    lab = Lab.find(lab_folder)
    if profile or axis_flags or words:
        plan = select(plan_profile(options.start()[0], lab, profile, axis_flags), words, ())
        click.echo("".join(f"{cell.id}\n" for cell in plan.cells), nl=False)
        return
    profiles = {name: lab.profile(name).description for name in lab.profile_paths()}
    cases = lab.cases()
    width = max(map(len, [*profiles, *cases]), default=0)
    click.secho("Profiles", bold=True)
    for name, description in profiles.items():
        click.echo(f"  {name:<{width}}  {description}".rstrip())
    click.secho("\nCases", bold=True)
    for name, case in cases.items():
        click.echo(f"  {name:<{width}}  {case.title}")
        click.secho(f"  {'':<{width}}  subjects: {', '.join(case.subjects)}", dim=True)
    click.echo("\n`compatlab list PROFILE` shows a profile's cells.")
