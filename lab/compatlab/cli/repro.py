"""`compatlab repro`."""

import sys
from pathlib import Path

import click

from compatlab.cli import options


@click.command()
@click.argument("cell")
@options.lab
@options.store
@options.wheels
@click.option("--shell", is_flag=True, help="Open a shell in the cell's environment instead.")
def repro(
    cell: str, lab_folder: Path | None, store_folder: Path | None, wheels: str | None, shell: bool
) -> int:
    """Run one cell again with its output shown. Nothing is stored.

    If the store has the cell, `latest` and git refs stand for what they did then. The exit codes
    are those of `run`.
    """
    from compatlab import host
    from compatlab.config.lab import Lab
    from compatlab.judge import exit_code
    from compatlab.provision.provisioner import Provisioner
    from compatlab.report.terminal.summary import outcome_line
    from compatlab.run.job import Job, Worker
    from compatlab.run.single import open_shell, plan_cell

    def echo(chunk: bytes) -> None:
        sys.stdout.buffer.write(chunk)
        sys.stdout.buffer.flush()

    context, progress = options.start(wheels)
    store = options.open_store(store_folder, lab_folder)
    plan = plan_cell(context, Lab.find(lab_folder), store, cell)
    job = Job(plan=plan, run="repro", host=host.host_label(), store="", settings=context.settings)
    worker = Worker(job, Provisioner(context))
    try:
        with context.cache.in_use():
            if shell:
                return open_shell(worker, progress.say)
            result, logs = worker.run(plan.cells[0], echo)
    finally:
        worker.close()

    if result.phase == "build" or not result.runs:
        click.echo("".join(logs.values()) or result.detail or "")
    versions = [
        f"{key} {value}"
        for key, value in result.measured.items()
        if key in ("python", "cc", "device.name") or key.startswith("pkg.")
    ]
    click.secho(f"\n{result.cell}", bold=True)
    if versions:
        click.echo(f"  measured: {', '.join(versions)}")
    click.echo(f"  {outcome_line(result)}")
    click.echo(f"  {result.verdict}{f'; known here: {result.known}' if result.known else ''}")
    return exit_code([result])
