"""Shows the lab's events on standard error: a live bar on a terminal, else plain lines."""

import os
import sys
import threading
import time
from typing import TYPE_CHECKING, NamedTuple, Self

from compatlab.events import (
    CellFinished,
    CellsPlanned,
    Event,
    Message,
    Output,
    Step,
    WorkFinished,
    WorkStarted,
    describe,
)
from compatlab.model.status import RAN, SURPRISES
from compatlab.model.wording import at_most
from compatlab.report.text import printable

if TYPE_CHECKING:
    from rich.console import RenderableType
    from rich.live import Live

_SLOW = 2.0
"""In plain lines, work that takes this many seconds gets a line when it ends."""
_SLOW_IN_A_SEARCH = 15.0
_MOST_WORK_SHOWN = 4
_MOST_SURPRISES_SHOWN = 10


class Bar(NamedTuple):
    """A series of like steps, and how far it has come."""

    what: str
    started: float
    done: int = 0
    left: int | None = None
    instant: int = 0
    """How many of the finished steps took no time, and so say nothing about the rest."""
    updated: float = 0.0
    """When the last step finished."""

    def seconds_left(self, now: float) -> float | None:
        """Extrapolate from the finished steps. None without any, or once the guess is overdue."""
        timed = self.done - self.instant
        if not self.left or timed < 1:
            return None
        left = (self.updated - self.started) / timed * self.left - (now - self.updated)
        return left if left > 0 else None


class ProgressDisplay:
    """An `on_event` callback. Use it in a `with` block, which removes the bar at its end.

    `count_cells=False` suits a search. Its messages are its trail, so quick work gets no line.
    The bar is there only while something is under way, and so leaves prompts and shells alone.
    """

    def __init__(self, *, count_cells: bool = True) -> None:
        self._count_cells = count_cells
        self._on_terminal = sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
        self._is_unicode = sys.stderr.encoding.lower() == "utf-8"
        self._lock = threading.Lock()
        self._started = time.monotonic()
        self._live: Live | None = None
        self._closed = False
        self._surprises = 0
        # These are replaced and never changed, so the thread that draws them needs no lock.
        self._cells = Bar("", self._started, left=0)
        self._steps: Bar | None = None
        self._work: tuple[str, ...] = ()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._closed = True
            self._show_bar(False)

    def __call__(self, event: Event) -> None:
        with self._lock:
            if self._closed:  # a thread that was still installing
                return
            match event:
                case Message(text):
                    _say(text)
                case Output(_, data):
                    sys.stdout.buffer.write(data)
                    sys.stdout.buffer.flush()
                case WorkStarted(what):
                    self._work += (what,)
                    if self._count_cells and not self._on_terminal:
                        _say(f"{what} ...")
                case WorkFinished(what, seconds):
                    self._finish_work(what, seconds)
                case Step(what, left):
                    self._step(what, left)
                case CellsPlanned(cells) if self._count_cells:
                    self._count(finished=0, more=len(cells))
                case CellFinished() if self._count_cells:
                    self._finish_cell(event)
            self._show_bar(self._on_terminal and bool(self._bar() or self._work))

    def _finish_work(self, what: str, seconds: float) -> None:
        work = list(self._work)
        work.remove(what)
        self._work = tuple(work)
        slow = _SLOW if self._count_cells else _SLOW_IN_A_SEARCH
        if seconds >= slow and not self._on_terminal:
            _say(f"{what}: {seconds:.0f} s")

    def _step(self, what: str, left: int | None) -> None:
        now, last = time.monotonic(), self._steps
        if left == 0:
            self._steps, self._cells = None, self._cells._replace(started=now)
        elif last and left and last.left and left <= last.left:
            self._steps = last._replace(what=what, done=last.done + 1, left=left, updated=now)
        else:
            self._steps = Bar(what, now, left=left)

    def _finish_cell(self, event: CellFinished) -> None:
        result = event.result
        self._count(finished=1, more=-1, instant=bool(result.reused) or result.status not in RAN)
        if not self._on_terminal:
            done, total = self._cells.done, self._cells.done + (self._cells.left or 0)
            _say(f"[{done:>{len(str(total))}}/{total}] {describe(result)}")
        elif result.verdict in SURPRISES and self._is_long():
            self._surprises += 1
            if self._surprises <= _MOST_SURPRISES_SHOWN:
                _say(printable(describe(result)))

    def _is_long(self) -> bool:
        """Whether the summary is so far off that a surprise is worth telling at once."""
        return (self._cells.seconds_left(time.monotonic()) or 0) > 30

    def _count(self, *, finished: int, more: int, instant: bool = False) -> None:
        bar = self._cells
        done, left = bar.done + finished, (bar.left or 0) + more
        self._cells = bar._replace(
            what=f"running cells: {done:,} of {done + left:,} done",
            done=done,
            left=left,
            instant=bar.instant + instant,
            updated=time.monotonic(),
        )

    def _bar(self) -> Bar | None:
        return self._steps or (self._cells if self._cells.left else None)

    def _show_bar(self, wanted: bool) -> None:
        if wanted and not self._live:
            from rich.console import Console  # slow to import, and only a terminal needs it
            from rich.live import Live

            self._live = Live(
                console=Console(stderr=True, soft_wrap=True),
                get_renderable=self._draw,
                refresh_per_second=6,
                transient=True,
                redirect_stdout=False,
            )
            self._live.start(refresh=True)
        elif self._live and not wanted:
            live, self._live = self._live, None
            live.stop()

    def _draw(self) -> "RenderableType":
        """Return a line with the bar and the times, and below it a line for each piece of work."""
        from rich.console import Group
        from rich.progress_bar import ProgressBar
        from rich.spinner import Spinner
        from rich.table import Table
        from rich.text import Text

        def line(text: str, style: str = "") -> Text:
            return Text(" ".join(printable(text).split()), style, no_wrap=True, overflow="ellipsis")

        now, bar, work = time.monotonic(), self._bar(), self._work
        if bar is None:
            bar, work = Bar(work[0] if work else "", now), work[1:]
        times = clock(now - self._started)
        if (left := bar.seconds_left(now)) is not None:
            times += f", about {clock(left + 1)} left"
        spinner = Spinner("dots" if self._is_unicode else "line")
        spinner.start_time = self._started
        top = Table.grid(padding=(0, 1), expand=True)
        top.add_column(width=1, style="green")
        top.add_column(ratio=1, no_wrap=True)
        top.add_column()
        top.add_column(no_wrap=True, justify="right", min_width=len("0:00, about 0:00 left"))
        drawn = ProgressBar(bar.done + bar.left, bar.done, width=16) if bar.left else ""
        top.add_row(spinner.render(now), line(bar.what), drawn, line(times))
        rest = Table.grid(padding=(0, 1), expand=True)
        rest.add_column(width=1)
        rest.add_column(ratio=1, no_wrap=True)
        for each in at_most(work, _MOST_WORK_SHOWN):
            rest.add_row("", line(each, "dim"))
        return Group(top, rest)


def clock(seconds: float) -> str:
    """Spell a duration as `0:07` or `1:02:07`."""
    minutes, rest = divmod(int(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours}:{minutes:02}:{rest:02}" if hours else f"{minutes}:{rest:02}"


def _say(text: str) -> None:
    sys.stderr.write(f"{text}\n")
