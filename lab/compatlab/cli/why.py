"""The command `why`."""

import shlex
from pathlib import Path
from typing import Any

import click

from compatlab.cli import options
from compatlab.errors import BadInput

_ENVIRONMENT = "a date, a lock file, AXIS=VALUE, a stored cell, or `here`. Several add up to one."
environments = options.together(
    click.option("--bad", multiple=True, metavar="ENV", help=f"Where it fails: {_ENVIRONMENT}"),
    click.option(
        "--good", multiple=True, metavar="ENV", help="Where it passes, in the same forms."
    ),
    click.option("--bug", metavar="REGEX", help="Matches the failure that is meant."),
    click.option("--expect", metavar="TEXT", help="The right output; any other is the bug."),
)
"""Where a bug shows and where it does not, and what it is."""


@click.command(epilog=options.example("why repro.py --with typer==0.15.1"))
@click.argument("script", metavar="REPORT")
@options.test
@environments
@click.option("--compare", is_flag=True, help="What it prints as given is the bug.")
@click.option(
    "--rtol", type=click.FloatRange(0), metavar="X", help="Relative tolerance of numbers."
)
@click.option(
    "--atol", type=click.FloatRange(0), metavar="X", help="Absolute tolerance of numbers."
)
@click.option(
    "--slower", type=float, metavar="FACTOR", help="Taking this many times as long is the bug."
)
@click.option(
    "--budget",
    type=click.IntRange(1, 10_000),
    default=60,
    show_default=True,
    metavar="N",
    help="The most cells to run. Repeats do not count.",
)
@options.script
@options.pass_env
@options.jobs
@click.option(
    "--resume/--no-resume",
    default=True,
    help="Go on with the same search if Ctrl-C stopped it, as is the default, or start afresh.",
)
@click.option(
    "--repo",
    metavar="PATH|URL",
    help="The culprit's repository, to go on to the commit. Default: this one, if it is that.",
)
@click.option("--shrink", is_flag=True, help="Then make the script as small as it can be.")
@click.option("--save", metavar="NAME", help="Keep the proof as a case, in --lab or this folder.")
@click.option(
    "--draft",
    type=options.FOLDER,
    metavar="DIR",
    help="Write the reproducer and problem.toml there, to mend, and run nothing.",
)
@options.markdown
@options.as_json
def why(markdown: bool, as_json: bool, **flags: Any) -> int:
    """Find the cause of a bug from its report, and prove it.

    REPORT is a script, a pytest file, a transcript, a notebook, a Markdown report, - for standard
    input, a folder that --draft wrote, or the id of a stored cell. Exits 0 if the cause is
    verified, 1 if the bug was not reproduced, 2 on bad input, and 3 otherwise.
    """
    from compatlab.api import causes
    from compatlab.cli.investigate import saved_line
    from compatlab.report.terminal.progress import ProgressDisplay
    from compatlab.report.terminal.table import wrapped

    if markdown and as_json:
        raise BadInput("give either --markdown or --json")
    if flags["draft"] and (markdown or as_json):
        raise BadInput("--draft runs nothing, so there is no answer to print")
    try:
        with ProgressDisplay(count_cells=False) as progress:
            answer = causes.why(**flags, on_event=progress)
    except KeyboardInterrupt:
        click.echo("interrupted: the same command goes on from here", err=True)
        raise
    if isinstance(answer, Path):
        command = shlex.join(["compatlab", "why", str(answer)])
        click.echo(f"Next: mend {answer / 'problem.toml'} if need be, then run `{command}`")
        return 0
    if markdown:
        click.echo(answer.to_markdown(), nl=False)
    else:
        click.echo(answer.to_json() if as_json else wrapped(f"\n{answer.text}"))
    click.echo(f"Trail: {answer.render()}", err=markdown or as_json)
    if answer.saved:
        click.echo(saved_line(answer.saved), err=markdown or as_json)
    return answer.exit_code
