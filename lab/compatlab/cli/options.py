"""Options that several commands share."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from compatlab.packages.context import Context
    from compatlab.run.progress import Progress
    from compatlab.store import Store

FOLDER = click.Path(file_okay=False, path_type=Path)
FILE = click.Path(dir_okay=False, path_type=Path)


def _cores() -> int:
    usable = getattr(os, "sched_getaffinity", None)
    return len(usable(0)) if usable else os.cpu_count() or 1


def _label(context: click.Context, option: click.Parameter, value: str | None) -> str | None:
    if value is not None and not (value.strip() and value.isprintable() and len(value) <= 100):
        raise click.BadParameter("give 1 to 100 printable characters")
    return value


lab = click.option(
    "--lab",
    "lab_folder",
    type=FOLDER,
    metavar="DIR",
    help="The folder with cases/ and matrix/. Default: this one, else the bundled lab.",
)
store = click.option(
    "--store",
    "store_folder",
    type=FOLDER,
    metavar="DIR",
    help="Where results are kept. Default: reports/, or .compatlab-reports/ in a Python project.",
)
axes = click.option(
    "-a",
    "--axis",
    "axis_flags",
    multiple=True,
    metavar="NAME=V1,V2",
    help="The values of an axis: python, cc, device, platform, pkg.NAME, env.NAME or opt.NAME.",
)
words = click.option("-k", "words", metavar="WORDS", help="Only cells whose id has these words.")
cells = click.option("--cell", "cell_ids", multiple=True, metavar="ID", help="Only this cell.")
jobs = click.option(
    "-j",
    "--jobs",
    type=click.IntRange(1, 1024),
    default=_cores,
    metavar="N",
    help="Cells at a time. Default: one for each core.",
)
repeat = click.option(
    "--repeat",
    type=click.IntRange(1, 10_000),
    metavar="N",
    help="Try each cell N times, each in a fresh HOME, to find flakiness.",
)
as_of = click.option(
    "--as-of",
    metavar="DATE",
    help="Resolve dependencies as of a date, or with `release` as of each release's own date.",
)
wheels = click.option(
    "--wheels",
    type=click.Path(exists=True, file_okay=False, resolve_path=True),
    envvar="COMPATLAB_WHEELS",
    metavar="DIR",
    help="Work offline, with packages from this folder of wheels.",
)
run_id = click.option(
    "--run-id", envvar="COMPATLAB_RUN_ID", metavar="ID", help="Join or name a run."
)
host_label = click.option(
    "--host-label",
    envvar="COMPATLAB_HOST_LABEL",
    callback=_label,
    metavar="NAME",
    help="The kind of machine. Default: its system, architecture and GPU.",
)
allow_unavailable = click.option(
    "--allow-unavailable", is_flag=True, help="Exit 0 although some cells cannot be had here."
)
sample = click.option(
    "--sample",
    type=click.Choice(["pairwise"]),
    help="Only a few cells, in which every pair of axis values still meets.",
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON, and nothing else.")


def open_store(store_folder: Path | None, lab_folder: Path | None = None) -> "Store":
    from compatlab.config.lab import Lab
    from compatlab.store import Store

    return Store(store_folder or Lab.find(lab_folder).default_store)


def start(wheels: str | None = None) -> "tuple[Context, Progress]":
    """What every command that provisions begins with."""
    from compatlab.packages.context import Context, Settings
    from compatlab.run.progress import Progress

    progress = Progress()
    return Context(Settings(wheels=wheels), progress.announce), progress
