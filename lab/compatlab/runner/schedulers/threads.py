"""Runs cells side by side from this process. Each thread only waits for its own agent."""

import contextlib
import queue
import threading

from compatlab.judge import Judged
from compatlab.model.cell import Cell
from compatlab.runner.runner import Participant


def spread(participant: Participant, jobs: int) -> None:
    """Only the calling thread stores results, so a cell that Ctrl-C cuts short stays missing."""
    waiting = list(reversed(_far_apart(participant.pending, jobs)))
    finished: queue.SimpleQueue[Judged | Exception] = queue.SimpleQueue()

    def work() -> None:
        while True:
            try:
                cell = waiting.pop()
            except IndexError:
                return
            try:
                finished.put(participant.worker.run(cell))
            except Exception as error:
                finished.put(error)

    for _ in range(jobs):
        threading.Thread(target=work, daemon=True).start()
    try:
        for _ in participant.pending:
            judged = _next(finished)
            if isinstance(judged, Exception):
                raise judged
            participant.record(judged)
    finally:
        waiting.clear()


def _far_apart(cells: list[Cell], jobs: int) -> list[Cell]:
    """Neighbours share their packages, and side by side would each compile the same bytecode."""
    stride = -(-len(cells) // max(jobs, 1))
    return [cell for start in range(stride) for cell in cells[start::stride]]


def _next(finished: queue.SimpleQueue[Judged | Exception]) -> Judged | Exception:
    """Wakes now and then, since a signal that comes just before a wait does not end it."""
    while True:
        with contextlib.suppress(queue.Empty):
            return finished.get(timeout=0.2)
