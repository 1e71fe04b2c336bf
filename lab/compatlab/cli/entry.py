"""Runs the command line, and turns each error into one line and an exit code."""

import gc
import logging
import os
import signal
import sys

import click

from compatlab import interrupts
from compatlab.cli import cli
from compatlab.errors import LabError

INTERRUPTED = 130


def enter() -> None:
    """Run the command in `sys.argv`, and exit. Only this sets up signals and logging."""
    gc.set_threshold(100_000)  # imports, plans and stores make many objects and almost no cycles
    logging.basicConfig(format="warning: %(message)s", level=logging.ERROR)
    debugging = bool(os.environ.get("COMPATLAB_DEBUG"))
    logging.getLogger("compatlab").setLevel(logging.DEBUG if debugging else logging.WARNING)
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="replace")
    try:
        with interrupts.listening():
            code = cli.main(prog_name="compatlab", standalone_mode=False)
        sys.stdout.flush()
    except click.ClickException as error:
        error.show()
        code = error.exit_code
    except (click.Abort, KeyboardInterrupt):
        code = INTERRUPTED
    except BrokenPipeError:  # as in `compatlab export | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        code = 128 + signal.SIGPIPE
    except (LabError, OSError) as error:
        click.echo(f"compatlab: {error}", err=True)
        code = error.exit_code if isinstance(error, LabError) else LabError.exit_code
    except Exception as error:
        if debugging:
            raise
        # Python's own exit code for this is 1, which would mean that a cell failed unexpectedly.
        click.echo(f"compatlab: internal error: {error!r}; COMPATLAB_DEBUG=1 shows where", err=True)
        code = LabError.exit_code
    gc.freeze()  # nothing is gained by collecting on the way out
    sys.exit(code or 0)
