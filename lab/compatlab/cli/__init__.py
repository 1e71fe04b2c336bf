"""The commands. Each returns its exit code, and imports what it needs only when it runs."""

import click

from compatlab import __version__
from compatlab.cli import cache, doctor, listing, plan, repro, run


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__, "--version", message="compatlab %(version)s")
def cli() -> None:
    """Where a reproducer fails, why there, and since when."""


for _command in (
    run.run,
    plan.plan,
    listing.listing,
    repro.repro,
    doctor.doctor,
    cache.cache,
):
    cli.add_command(_command)
