"""The one function that Dask workers are given. It hands each request to a worker process."""

import contextlib
import sys
import threading
from typing import Any, NamedTuple

from distributed import get_client, get_worker

from compatlab import __version__
from compatlab.agent_client import ProcessChannel
from compatlab.errors import LabError

_IDLE_SECONDS = 5.0
"""How long a worker process, with its containers and connections, waits for another cell."""


class ProcessDied(LabError):
    """The worker process ended before it replied. The message is its last line of errors."""


class _Idle(NamedTuple):
    token: str
    job_key: str
    timer: threading.Timer


_idle: dict[ProcessChannel, _Idle] = {}
_lock = threading.Lock()


def ask(version: str, token: str, job_key: str, request: bytes) -> None:
    """Answer a request, and store this worker's address and the reply in the metadata `token`."""
    worker = get_worker()
    if version != __version__:
        raise LabError(f"it has compatlab {__version__}, not {version}")
    task = worker.state.tasks[worker.get_current_task()]
    client: Any = get_client()
    process = _take(client, token, job_key)
    with contextlib.suppress(OSError):  # reading then finds the end, and the reason
        process.send(request + b"\n")
    reply = bytearray()
    while not reply.endswith(b"\n"):
        try:
            data = process.receive(0.2)
        except TimeoutError:
            if task.state != "cancelled":  # as it is when the lab has gone
                continue
            data = b""
        if not data:
            last_line = process.close().strip().rpartition("\n")[2]
            raise ProcessDied(last_line or "it gave no reason")
        reply += data
    _put_back(token, job_key, process)
    client.set_metadata([token, task.key], (worker.address, bytes(reply)))


def _take(client: Any, token: str, job_key: str) -> ProcessChannel:
    """Return an idle worker process of this run, or a new one, once it has been sent the job."""
    with _lock:
        process = next((each for each, idle in _idle.items() if idle.token == token), None)
        idle = _idle.pop(process) if process else None
    if idle:
        idle.timer.cancel()
    process = process or ProcessChannel(
        [sys.executable, "-P", "-m", f"{__package__}.worker_process"]
    )
    if idle is None or idle.job_key != job_key:
        job = client.get_metadata([token, job_key])
        with contextlib.suppress(OSError):
            process.send(b'{"job":%s}\n' % job)
    return process


def _put_back(token: str, job_key: str, process: ProcessChannel) -> None:
    def retire() -> None:
        with _lock:
            unused = _idle.pop(process, None)
        if unused:
            process.close()

    timer = threading.Timer(_IDLE_SECONDS, retire)
    timer.daemon = True
    with _lock:
        _idle[process] = _Idle(token, job_key, timer)
    timer.start()
