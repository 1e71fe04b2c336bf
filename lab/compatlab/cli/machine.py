"""The commands about this machine: `doctor` and `cache`."""

from datetime import timedelta
from pathlib import Path

import click

from compatlab.cli import options

_COLOURS = {"present": "green", "fetchable": "cyan", "absent": "yellow", "broken": "red"}


@click.command(epilog=options.example("doctor"))
@options.lab
@options.wheels
def doctor(lab: Path | None, wheels: Path | None) -> int:
    """Check what this machine has, and what it can download.

    Exits 1 if something keeps compatlab from working.
    """
    from compatlab.api.planning import new_services
    from compatlab.config.lab import Lab
    from compatlab.provision.doctor import checks
    from compatlab.report.terminal.progress import ProgressDisplay

    broken = False
    with ProgressDisplay() as progress:
        for heading, check in checks(new_services(wheels, progress), Lab.find(lab)).items():
            findings = check()
            click.secho(heading, bold=True)
            for finding in findings:
                state = click.style(f"{finding.state:<9}", fg=_COLOURS[finding.state])
                click.echo(f"  {state}  {finding.name:<16} {finding.detail}")
                if finding.remedy:
                    click.echo(f"  {'':<9}  {'':<16} to fix: {finding.remedy}")
            broken |= any(finding.state == "broken" for finding in findings)
    return int(broken)


@click.group(invoke_without_command=True, epilog=options.example("cache prune --older-than 7"))
@click.pass_context
def cache(context: click.Context) -> None:
    """Show or prune the cache of environments and compilers."""
    if context.invoked_subcommand is None:
        context.invoke(size)


@cache.command()
def size() -> None:
    """Show what the cache holds. Set COMPATLAB_CACHE to use another folder."""
    from compatlab.cache import Cache, contents, default_root

    root = default_root()
    items = sorted(contents(Cache(root)), key=lambda item: -item.size)
    for item in items:
        used = f"{item.used:%Y-%m-%d}" if item.used else ""
        click.echo(f"{_mebibytes(item.size):>11}  {used:<10}  {item.label[:100]}")
    click.echo(f"{_mebibytes(sum(item.size for item in items)):>11}  in total, in {root}")


@cache.command()
@click.option(
    "--older-than",
    "days",
    type=click.IntRange(0, 100_000),
    default=30,
    show_default=True,
    metavar="DAYS",
    help="Remove what has not been used for this many days.",
)
@click.option("--all", "everything", is_flag=True, help="Remove everything, downloads too.")
def prune(days: int, everything: bool) -> None:
    """Remove what has not been used lately. It is downloaded again when needed."""
    from compatlab.cache import Cache, default_root
    from compatlab.cache import prune as prune_cache

    removed = prune_cache(Cache(default_root()), None if everything else timedelta(days=days))
    click.echo(f"removed {len(removed)} entries, {_mebibytes(sum(item.size for item in removed))}")


def _mebibytes(size: int) -> str:
    return f"{size / 2**20:,.1f} MiB"


COMMANDS: list[click.Command] = [doctor, cache]
