"""`compatlab explain`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING

import click

from compatlab.cli import options

if TYPE_CHECKING:
    from compatlab.store import Run, Store


@click.command()
@click.argument("case", required=False)
@options.lab
@options.store
@click.option("--run", "run_id", metavar="ID", help="This run. Default: the latest.")
@click.option("--markdown", is_flag=True, help="Print Markdown, to paste into the bug's thread.")
@options.as_json
def explain(
    case: str | None,
    lab_folder: Path | None,
    store_folder: Path | None,
    run_id: str | None,
    markdown: bool,
    as_json: bool,
) -> None:
    """For each failure of the latest run, the rule behind it and the nearest passing cell."""
    from msgspec.structs import replace

    from compatlab.analyse.rules.explain import subjects
    from compatlab.errors import BadInput, choose
    from compatlab.report.terminal import failures
    from compatlab.report.text import printable

    if markdown and as_json:
        raise BadInput("give either --markdown or --json")
    store = options.open_store(store_folder, lab_folder)
    run = store.run(run_id) if run_id else store.latest()
    if case:
        name = choose("case", case, dict.fromkeys(result.case for result in run.results))
        run = replace(run, results=tuple(each for each in run.results if each.case == name))
    if markdown:
        click.echo(markdown_of(run, store), nl=False)
        return
    if as_json:
        click.echo(json.dumps(failures.as_json(failures.collect(run.results, None)), indent=2))
        return
    blocks = []
    for names, results in subjects(run.results).items():
        if found := failures.collect(results):
            blocks.append([click.style(printable("/".join(names)), bold=True)])
            blocks += [failures.grid(results), *([*failures.as_lines([each])] for each in found)]
    click.echo("\n\n".join(map("\n".join, blocks)) or f"No cell of the run {run.id} failed.")


def markdown_of(run: "Run", store: "Store") -> str:
    from compatlab.report.exports import markdown
    from compatlab.report.terminal import failures

    return markdown.write(run, store) + failures.as_markdown(failures.collect(run.results))
