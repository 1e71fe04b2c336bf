"""The one function that Dask workers are given. It hands each request to a worker process."""

import contextlib
import sys
import threading
from typing import Any

from distributed import get_client, get_worker

from compatlab import __version__
from compatlab.agent_client import ProcessChannel
from compatlab.errors import LabError

JOB = "job"
"""Its key in a run's metadata. Each reply has its task's key."""

_IDLE_SECONDS = 5.0
"""How long a seat, with its containers and connections, waits for the run's next cell."""

_idle: dict[ProcessChannel, tuple[str, threading.Timer]] = {}
_lock = threading.Lock()


def ask(version: str, token: str, request: bytes) -> None:
    """Answer a request, and store this worker's address and the reply in the metadata `token`."""
    worker = get_worker()
    if version != __version__:
        raise LabError(f"it has compatlab {__version__}, not {version}")
    task = worker.state.tasks[worker.get_current_task()]
    client: Any = get_client()
    seat = _take(client, token)
    with contextlib.suppress(OSError):  # reading then finds the end, and the reason
        seat.send(request + b"\n")
    reply = bytearray()
    while not reply.endswith(b"\n"):
        try:
            data = seat.receive(0.2)
        except TimeoutError:
            if task.state != "cancelled":  # as it is when the lab has gone
                continue
            data = b""
        if not data:
            last_words = seat.close().strip().rpartition("\n")[2]
            raise LabError(last_words or "the process that ran it died")
        reply += data
    _put_back(token, seat)
    client.set_metadata([token, task.key], (worker.address, bytes(reply)))


def _take(client: Any, token: str) -> ProcessChannel:
    """An idle worker process of this run, or a new one."""
    with _lock:
        for seat, (its_token, timer) in _idle.items():
            if its_token == token:
                timer.cancel()
                del _idle[seat]
                return seat
    job = client.get_metadata([token, JOB])
    seat = ProcessChannel([sys.executable, "-P", "-m", f"{__package__}.worker_process"])
    with contextlib.suppress(OSError):
        seat.send(job + b"\n")
    return seat


def _put_back(token: str, seat: ProcessChannel) -> None:
    def retire() -> None:
        with _lock:
            unused = _idle.pop(seat, None)
        if unused:
            seat.close()

    timer = threading.Timer(_IDLE_SECONDS, retire)
    timer.daemon = True
    with _lock:
        _idle[seat] = (token, timer)
    timer.start()
