"""Asks at the terminal before a stranger's code runs or a guessed package is installed."""

import sys
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from compatlab.authoring.consent import Consent
    from compatlab.authoring.script import Draft

option = click.option(
    "--yes",
    is_flag=True,
    callback=lambda context, parameter, given: given or ask,
    help="Run a report's code and install its packages without asking.",
)


def ask(draft: "Draft", consent: "Consent") -> str | None:
    """Shows what would run, and asks. Returns a platform if the user chose a container.

    Raises BadInput if the user declines, or if there is no terminal.
    """
    from compatlab.authoring.consent import CONTAINER
    from compatlab.errors import BadInput
    from compatlab.model.package_list import printable

    if not sys.stderr.isatty():
        raise consent.refusal()
    try:
        terminal = open("/dev/tty", encoding="utf-8")  # noqa: SIM115  standard input held the report
    except OSError:
        raise consent.refusal() from None

    def answer(question: str) -> str:
        click.echo(question, nl=False, err=True)
        return terminal.readline().strip().lower()

    with terminal:
        for name, file in draft.files.items() if consent.code else ():
            if name == draft.report.name or name in draft.report.files:
                lines = file.content.decode(errors="replace").expandtabs().splitlines()
                click.echo("\n    ".join([f"\n{name}:", *map(printable, lines)]), err=True)
        for project in consent.projects:
            question = f"\n{printable(project)} is not a well-known package. Install it? [y/N] "
            if answer(question) not in ("y", "yes"):
                raise BadInput("nothing was run; name the right package with --with")
        if not consent.code:
            return None
        chosen = answer(f"\nRun this code here (y), in {CONTAINER} (c), or not at all? [y/c/N] ")
    if chosen not in ("y", "yes", "c"):
        raise BadInput("nothing was run")
    return CONTAINER if chosen == "c" else None
