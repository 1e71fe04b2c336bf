"""The commands about this machine: `doctor` and `cache`."""

import time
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
    from compatlab.cache import ENTRIES, Cache, default_root, size_limit
    from compatlab.cache.space import contents

    root, limit = default_root(), size_limit()
    rows: dict[object, tuple[int, float, str]] = {}
    for item in contents(Cache(root)):
        key = item.path if item.kind == ENTRIES else item.label
        size, used, _ = rows.get(key, (0, 0, ""))
        rows[key] = size + item.size, max(used, item.used), item.label
    for size, used, label in sorted(rows.values(), reverse=True):
        day = time.strftime("%Y-%m-%d", time.gmtime(used)) if used else ""
        click.echo(f"{_mebibytes(size):>12}  {day:<10}  {label[:100]}")
    click.echo(f"{_mebibytes(sum(row[0] for row in rows.values())):>12}  in total, in {root}")
    if limit:
        click.echo(f"{_mebibytes(limit):>12}  is the limit, which COMPATLAB_CACHE_LIMIT sets")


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
    from compatlab.cache import Cache, size_limit, space

    count, size = space.prune(Cache(), None if everything else days * 86400, size_limit())
    click.echo(f"removed {count} {'entry' if count == 1 else 'entries'}, {_mebibytes(size)}")


def _mebibytes(size: int) -> str:
    return f"{size / 2**20:,.1f} MiB"


COMMANDS: list[click.Command] = [doctor, cache]
