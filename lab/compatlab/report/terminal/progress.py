"""Shows the lab's events on standard error: a live bar on a terminal, else plain lines."""

import sys
import threading
from typing import TYPE_CHECKING, Self

from compatlab.events import (
    CellFinished,
    CellsPlanned,
    Event,
    Message,
    Output,
    WorkFinished,
    WorkStarted,
    describe,
)

if TYPE_CHECKING:
    import rich.progress

_SLOW = 2.0
"""Work that takes this many seconds gets a second line when it ends."""


class ProgressDisplay:
    """An `on_event` callback. Use it in a `with` block, which removes the bar at its end.

    `count_cells=False` suits a search, which reports its steps as messages.
    """

    def __init__(self, *, count_cells: bool = True) -> None:
        self._count_cells = count_cells
        self._lock = threading.Lock()
        self._done = self._total = 0
        self._live: rich.progress.Progress | None = None
        self._work: dict[str, list[rich.progress.TaskID]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        live, self._live, self._count_cells = self._live, None, False
        if live:
            live.stop()

    def __call__(self, event: Event) -> None:
        with self._lock:
            match event:
                case Message(text):
                    _say(text)
                case Output(_, data):
                    sys.stdout.buffer.write(data)
                    sys.stdout.buffer.flush()
                case WorkStarted(what):
                    self._start_work(what)
                case WorkFinished(what, seconds):
                    self._finish_work(what, seconds)
                case CellsPlanned(cells) if self._count_cells:
                    self._total += len(cells)
                    if not self._live and sys.stderr.isatty():
                        self._live = _start_bar()
                    self._update_bar()
                case CellFinished(result) if self._count_cells:
                    self._done += 1
                    self._update_bar()
                    if not self._live:
                        _say(f"[{self._count()}] {describe(result)}")

    def _start_work(self, what: str) -> None:
        if self._live:
            self._work.setdefault(what, []).append(self._live.add_task(what[:70], total=None))
        else:
            _say(f"{what} ...")

    def _finish_work(self, what: str, seconds: float) -> None:
        if self._live and self._work.get(what):
            self._live.remove_task(self._work[what].pop())
        elif seconds >= _SLOW:
            _say(f"{what}: {seconds:.0f} s")

    def _update_bar(self) -> None:
        if live := self._live:
            label = f"{self._count()} cells"
            live.update(
                live.task_ids[0], completed=self._done, total=self._total, description=label
            )

    def _count(self) -> str:
        return f"{self._done:>{len(str(self._total))}}/{self._total}"


def _start_bar() -> "rich.progress.Progress":
    from rich import progress  # slow to import, and only a terminal needs it
    from rich.console import Console

    live = progress.Progress(
        progress.SpinnerColumn(),
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
    )
    live.add_task("")
    live.start()
    return live


def _say(text: str) -> None:
    sys.stderr.write(f"{text}\n")
