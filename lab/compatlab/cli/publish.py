"""`compatlab publish` and `compatlab deploy`."""

from datetime import timedelta
from pathlib import Path

import click

from compatlab.cli import options

_branch = click.option(
    "--branch", default="compatlab-history", show_default=True, help="Holds the store."
)


@click.command()
@click.argument("stores", nargs=-1, required=True, type=options.FOLDER, metavar="STORE...")
@click.option("--remote", default="origin", show_default=True, help="A git remote, path or URL.")
@_branch
@click.option("--out", type=options.FOLDER, default="_site", show_default=True, metavar="DIR")
@click.option("--summary", type=options.FILE, help="Append a summary in Markdown to this file.")
@click.option(
    "--keep-logs",
    "days",
    type=click.IntRange(1, 100_000),
    default=90,
    show_default=True,
    metavar="DAYS",
    help="Older logs leave the branch. Their results stay.",
)
def publish(
    stores: tuple[Path, ...], remote: str, branch: str, out: Path, summary: Path | None, days: int
) -> int:
    """Append stores to the history branch, push it, and render the site from all of it.

    It publishes whatever happened, and then exits as `run` would have for the new run.
    """
    from compatlab.nightly import night

    published = night.publish(stores, remote, branch, out, timedelta(days=days))
    if summary:
        with summary.open("a", encoding="utf-8") as file:
            file.write(published.summary)
    click.echo(f"{published.headline}.")
    for notice in published.notices:
        click.echo(f"warning: {notice}", err=True)
    if published.page:
        click.echo(f"Site: {published.page.resolve()}")
    return published.exit_code


@click.command()
@click.argument("site", type=options.FOLDER)
@click.option("--artifact", type=int, required=True, metavar="ID", help="SITE, uploaded for Pages.")
@_branch
@options.run_id
@click.option(
    "--wait",
    "seconds",
    type=click.IntRange(0, 86_400),
    default=900,
    show_default=True,
    metavar="SECONDS",
    help="How long Pages may take to serve the new site.",
)
def deploy(site: Path, artifact: int, branch: str, run_id: str | None, seconds: int) -> None:
    """Deploy a published site to GitHub Pages, from a job of GitHub Actions.

    This replaces the repository's Pages site. It prints the site's address once that shows the run.
    """
    from compatlab.nightly import pages

    if not run_id:
        raise click.UsageError("give --run-id, the run that the site must show")
    click.echo(pages.deploy(site, run_id, artifact, branch, seconds))
