"""The command `doctor`."""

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
