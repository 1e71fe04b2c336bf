"""The commands. Each returns its exit code, and imports what it needs only when it runs."""

import click

from compatlab import __version__
from compatlab.cli import (
    accept,
    bisect,
    cache,
    diagnose,
    diff,
    doctor,
    explain,
    export,
    history,
    init,
    jobs,
    listing,
    merge,
    plan,
    prune,
    publish,
    report,
    repro,
    run,
    try_script,
)


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__, "--version", message="compatlab %(version)s")
def cli() -> None:
    """Where a reproducer fails, why there, and since when."""


for _command in (
    run.run,
    try_script.try_script,
    explain.explain,
    bisect.bisect,
    diagnose.diagnose,
    accept.accept,
    plan.plan,
    listing.listing,
    repro.repro,
    merge.merge,
    report.report,
    export.export,
    diff.diff,
    history.history,
    prune.prune,
    init.init,
    jobs.jobs,
    publish.publish,
    publish.deploy,
    doctor.doctor,
    cache.cache,
):
    cli.add_command(_command)
