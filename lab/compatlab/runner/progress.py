"""Progress on standard error: a live bar on a terminal, and plain lines anywhere else."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from compatlab.model.result import Result
from compatlab.model.status import SURPRISES

if TYPE_CHECKING:
    import rich.progress


def describe(result: Result) -> str:
    verdict = f" ({result.verdict})" if result.verdict in SURPRISES else ""
    reused = " (reused)" if result.reused else ""
    return f"{result.status:<11} {result.cell}{verdict}{reused}"


class Progress:
    def __init__(self, *, quiet: bool = False) -> None:
        self._quiet = quiet
        self._done = self._total = 0
        self._live: rich.progress.Progress | None = None
        self._bar: rich.progress.TaskID | None = None

    @contextmanager
    def showing(self, total: int) -> Iterator[None]:
        self._done, self._total = 0, total
        if self._quiet or not sys.stderr.isatty():
            yield
            return
        from rich import progress  # slow to import, and only a terminal needs it
        from rich.console import Console

        columns = [
            progress.SpinnerColumn(),
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.TimeElapsedColumn(),
        ]
        with progress.Progress(*columns, console=Console(stderr=True), transient=True) as live:
            self._live, self._bar = live, live.add_task(f"0/{total} cells", total=total)
            try:
                yield
            finally:
                self._live = None

    @contextmanager
    def announce(self, what: str) -> Iterator[None]:
        if live := self._live:
            task = live.add_task(what[:70], total=None)
            try:
                yield
            finally:
                live.remove_task(task)
            return
        started = time.monotonic()
        self.say(f"{what} ...")
        yield
        if (seconds := time.monotonic() - started) >= 2:
            self.say(f"{what}: {seconds:.0f} s")

    def advance(self, line: str) -> None:
        """Counts one cell, which `line` describes."""
        self._done += 1
        count = f"{self._done:>{len(str(self._total))}}/{self._total}"
        if self._live and self._bar is not None:
            self._live.update(self._bar, completed=self._done, description=f"{count} cells")
        elif not self._quiet:
            self.say(f"[{count}] {line}")

    def say(self, text: str) -> None:
        sys.stderr.write(f"{text}\n")
