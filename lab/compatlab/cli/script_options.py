"""The options with which `try` and `bisect` describe a script."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from compatlab.cli import options

_OPTIONS = [
    click.argument("args", nargs=-1, metavar="[-- ARGUMENT...]"),
    options.axes,
    click.option(
        "--with",
        "requires",
        multiple=True,
        metavar="REQUIREMENT",
        help="Another package to install, such as numpy or 'numpy<2'.",
    ),
    click.option(
        "--build",
        multiple=True,
        metavar="PACKAGE",
        help="Build it from source, with the cell's cc.",
    ),
    click.option(
        "--file",
        "files",
        multiple=True,
        type=click.Path(path_type=Path),
        metavar="PATH",
        help="A file or folder that the script needs, and neither imports nor names.",
    ),
    click.option(
        "--runs",
        type=click.IntRange(1, 100),
        metavar="N",
        help="Runs in a row that share one HOME.",
    ),
    options.repeat,
    click.option(
        "--timeout",
        type=click.FloatRange(0, 7 * 24 * 3600, min_open=True),
        metavar="S",
        help="Seconds for each run. Default: 120.",
    ),
    click.option("--memory", metavar="SIZE", help="Memory for each run. Default: 4G."),
    click.option("--fail-on", metavar="REGEX", help="Output that means failure even on exit 0."),
    options.as_of,
    options.wheels,
    options.lab,
    options.store,
]


def script_options(command: Callable[..., int]) -> Callable[..., int]:
    """Adds the options, and hands those that `case.toml` knows to the command as `flags`."""

    @functools.wraps(command)
    def gathered(**given: Any) -> int:
        from dataclasses import fields

        from compatlab.authoring.script import Flags

        flags = Flags(**{field.name: given.pop(field.name) for field in fields(Flags)})
        return command(flags=flags, **given)

    decorated: Callable[..., int] = gathered
    for option in reversed(_OPTIONS):
        decorated = option(decorated)
    return decorated
