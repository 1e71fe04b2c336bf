"""`compatlab doctor`."""

from pathlib import Path

import click

from compatlab.cli import options

_COLOURS = {"present": "green", "fetchable": "cyan", "absent": "yellow", "broken": "red"}


@click.command()
@options.lab
@options.wheels
def doctor(lab_folder: Path | None, wheels: str | None) -> int:
    """Say what this machine has, what it can fetch, and what is broken.

    Exits 1 if something keeps the lab from working.
    """
    from compatlab.config.lab import Lab
    from compatlab.provision.doctor import checks

    broken = False
    for heading, check in checks(options.start(wheels)[0], Lab.find(lab_folder)).items():
        findings = check()
        click.secho(heading, bold=True)
        for finding in findings:
            state = click.style(f"{finding.state:<9}", fg=_COLOURS[finding.state])
            click.echo(f"  {state}  {finding.name:<16} {finding.detail}")
            if finding.mend:
                click.echo(f"  {'':<9}  {'':<16} mend: {finding.mend}")
        broken |= any(finding.state == "broken" for finding in findings)
    return int(broken)
