"""`compatlab init`."""

from pathlib import Path

import click

from compatlab.cli import options

_ADVICE = {
    "noxfile.py": "add `compatlab.sessions.register(Path(__file__).parent)` to it",
    "bootstrap.py": "the workflow calls `python3 bootstrap.py compatlab` and `... nox`; adapt one",
    "matrix/nightly.toml": "the workflow needs [[jobs]] in it",
}


@click.command()
@click.argument("folder", type=options.FOLDER, default=".")
@click.option(
    "--from",
    "source",
    metavar="URL|PATH",
    help="Where the lab installs compatlab from. Default: where this copy came from.",
)
def init(folder: Path, source: str | None) -> None:
    """Give a project its own lab: cases/, matrix/, a noxfile and the nightly workflow.

    No existing file is replaced.
    """
    from compatlab.scaffold import own_source, scaffold, source_url

    url = source_url(source) if source else own_source()
    done = scaffold(folder, url)
    for name in done.written:
        click.echo(f"wrote {folder / name}")
    for name in done.kept:
        click.echo(f"kept  {folder / name}" + (f": {_ADVICE[name]}" if name in _ADVICE else ""))
    if "compatlab-requirements.txt" in done.written and url.startswith(("file:", "git+file:")):
        click.echo(
            f"warning: compatlab-requirements.txt names {url}, which GitHub's runners cannot "
            "reach; put a git URL there before the first night",
            err=True,
        )
    click.echo(f"Next, in {folder.resolve()}: compatlab run")
