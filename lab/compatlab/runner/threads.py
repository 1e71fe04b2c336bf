"""Runs cells side by side from this process. Each thread only waits for its own agent."""

import contextlib
import queue
import threading

from compatlab.judge import Judged
from compatlab.runner.participant import Participant


def spread(participant: Participant, jobs: int) -> None:
    """Only the calling thread stores results, so a cell that Ctrl-C cuts short stays missing."""
    waiting = list(reversed(participant.pending))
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


def _next(finished: queue.SimpleQueue[Judged | Exception]) -> Judged | Exception:
    """Wakes now and then, since a signal that comes just before a wait does not end it."""
    while True:
        with contextlib.suppress(queue.Empty):
            return finished.get(timeout=0.2)
