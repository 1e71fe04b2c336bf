"""The commands `cache` and `cache prune`."""

import time

import click

from compatlab.cli import options


@click.group(invoke_without_command=True, epilog=options.example("cache prune --older-than 7"))
@click.pass_context
def cache(context: click.Context) -> None:
    """Show or prune the cache of environments and compilers."""
    if context.invoked_subcommand is None:
        context.invoke(size)


@cache.command()
def size() -> None:
    """Show what the cache holds. Set COMPATLAB_CACHE to use another folder."""
    from compatlab.cache import ENTRIES, Cache, default_root
    from compatlab.cache.space import contents, size_limit
    from compatlab.report.terminal.table import clipped

    root, limit = default_root(), size_limit()
    rows: dict[object, tuple[int, float, str]] = {}
    for item in contents(Cache(root)):
        key = item.path if item.kind == ENTRIES else item.label
        size, used, _ = rows.get(key, (0, 0, ""))
        rows[key] = size + item.size, max(used, item.used), item.label
    for size, used, label in sorted(rows.values(), reverse=True):
        day = time.strftime("%Y-%m-%d", time.gmtime(used)) if used else ""
        click.echo(clipped(f"{_amount(size):>10}  {day:<10}  {label}"))
    click.echo(f"{_amount(sum(row[0] for row in rows.values())):>10}  in total, in {root}")
    if limit:
        click.echo(f"{_amount(limit):>10}  is the limit, which COMPATLAB_CACHE_LIMIT sets")


@cache.command()
@options.older_than("Remove what has not been used for this many days.")
@click.option("--all", "everything", is_flag=True, help="Remove everything, downloads too.")
def prune(days: int, everything: bool) -> None:
    """Remove what has not been used lately. It is downloaded again when needed."""
    from compatlab.cache import Cache, space

    count, size = space.prune(Cache(), None if everything else days * 86400, space.size_limit())
    click.echo(f"removed {count} {'entry' if count == 1 else 'entries'}, {_amount(size)}")


def _amount(size: int) -> str:
    return f"{size / 2**30:,.1f} GiB" if size >= 2**30 else f"{size / 2**20:.1f} MiB"
