"""`compatlab cache`."""

from datetime import timedelta

import click


@click.group(invoke_without_command=True)
@click.pass_context
def cache(context: click.Context) -> None:
    """Show or prune the cache of environments, interpreters and compilers."""
    if context.invoked_subcommand is None:
        context.invoke(size)


@cache.command()
def size() -> None:
    """Show what the cache holds. COMPATLAB_CACHE moves it."""
    from compatlab.cache import contents
    from compatlab.packages.context import Context

    held = Context().cache
    items = sorted(contents(held), key=lambda item: -item.size)
    for item in items:
        used = f"{item.used:%Y-%m-%d}" if item.used else ""
        click.echo(f"{_mebibytes(item.size):>11}  {used:<10}  {item.label[:100]}")
    click.echo(f"{_mebibytes(sum(item.size for item in items)):>11}  in all, in {held.root}")


@cache.command()
@click.option(
    "--older-than",
    "days",
    type=click.IntRange(0, 100_000),
    default=30,
    show_default=True,
    metavar="DAYS",
    help="Remove what has not been used for so long.",
)
@click.option("--all", "everything", is_flag=True, help="Remove everything, downloads too.")
def prune(days: int, everything: bool) -> None:
    """Remove what has not been used lately. It is fetched again when needed."""
    from compatlab.cache import prune as prune_cache
    from compatlab.packages.context import Context

    removed = prune_cache(Context().cache, None if everything else timedelta(days=days))
    click.echo(f"removed {len(removed)} entries, {_mebibytes(sum(item.size for item in removed))}")


def _mebibytes(size: int) -> str:
    return f"{size / 2**20:,.1f} MiB"
