"""`compatlab init`."""

from pathlib import Path

import click

from compatlab.cli import options

_ADVICE = {
    "noxfile.py": (
        "the workflow does not need it. For the lab's sessions, install compatlab beside nox and "
        "call `compatlab.sessions.register(Path(__file__).parent)` there"
    ),
    "matrix/nightly.toml": "the workflow needs [[jobs]] in it",
}
_PAGES_EFFECT = (
    "replaces the repository's one Pages site, such as its docs, and shows every cell's output to "
    "anyone, even if the repository is private"
)


@click.command()
@click.argument("folder", type=options.FOLDER, default=".")
@click.option(
    "--from",
    "source",
    metavar="URL|PATH",
    help="Where the lab installs compatlab from. Default: where this copy came from.",
)
@click.option(
    "--pages", is_flag=True, help=f"Deploy the dashboard to GitHub Pages. That {_PAGES_EFFECT}."
)
def init(folder: Path, source: str | None, pages: bool) -> None:
    """Give a project its own lab: cases/, matrix/, a noxfile and the nightly workflow.

    No existing file is replaced.
    """
    from compatlab.authoring.init import REQUIREMENTS, own_source, scaffold, source_url

    url = source_url(source) if source else own_source()
    done = scaffold(folder, url, pages=pages)
    advice = _ADVICE | {
        done.workflow: "it still decides whether Pages is used. For a new one, delete it and run "
        "`compatlab init` again"
    }
    for name in done.written:
        click.echo(f"wrote {folder / name}")
    for name in done.kept:
        click.echo(f"kept  {folder / name}" + (f": {advice[name]}" if name in advice else ""))
    if done.workflow in done.written:
        click.echo("Each night pushes its results and logs to the branch compatlab-history.")
        click.echo(
            f"GitHub Pages is ON: each night {_PAGES_EFFECT}. In the repository's settings, set "
            "the source of Pages to GitHub Actions."
            if pages
            else "GitHub Pages is off, so the dashboard is an artifact of each night. To deploy "
            f'it, set COMPATLAB_PAGES to "true" in {done.workflow}. That {_PAGES_EFFECT}.'
        )
    is_local = url.startswith(("file:", "git+file:"))
    if is_local and any(name.endswith(REQUIREMENTS) for name in done.written):
        click.echo(
            f"warning: {REQUIREMENTS} names {url}, which GitHub's runners cannot "
            "reach; put a git URL there before the first night",
            err=True,
        )
    click.echo(f"Next, in {folder.resolve()}: compatlab run")
