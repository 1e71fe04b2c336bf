"""`compatlab report`."""

from pathlib import Path

import click

from compatlab.cli import options


@click.command()
@options.lab
@options.store
@click.option("--out", type=options.FOLDER, metavar="DIR", help="Default: site/ in the store.")
@click.option("--single-file", type=options.FILE, help="Write one HTML file, to attach to a bug.")
@click.option("--case", "cases", multiple=True, metavar="NAME", help="Only this case in that file.")
def report(
    lab_folder: Path | None,
    store_folder: Path | None,
    out: Path | None,
    single_file: Path | None,
    cases: tuple[str, ...],
) -> None:
    """Render the dashboard from the store, and print the path of its front page."""
    from compatlab.report.dashboard import site
    from compatlab.store.layout import write_whole

    if cases and not single_file:
        raise click.UsageError("--case needs --single-file")
    store = options.open_store(store_folder, lab_folder)
    store.latest()  # an empty store is refused before any folder is made
    if single_file:
        write_whole(single_file, site.single_file(store, cases).encode())
        click.echo(single_file.resolve())
    if out or not single_file:
        click.echo(site.render(store, out or store.root / "site", name_store=True).resolve())
