"""The process in which a Dask worker's cells run: a job, then requests, a line of JSON each.

A Dask thread cannot be interrupted, but this process can. It stops as soon as its input ends,
which it also does when the worker is killed.
"""

import os
import queue
import signal
import sys
import threading

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from compatlab import host, interrupts
from compatlab.model.cell import Cell
from compatlab.model.outcome import Blocked, Needs
from compatlab.runner.job import Job, Worker
from compatlab.runner.stopping import stop_children


class Request(Struct, frozen=True):
    """With a cell, the reply is a `Judged`. Otherwise, why the hardware is not here, or null."""

    cell: Cell | None = None
    hardware: tuple[Needs, ...] = ()


def _own(job: Job) -> Job:
    """The job with this machine's label and folders. An empty label leaves it to the worker."""
    wheels = os.environ.get("COMPATLAB_WHEELS") or job.settings.wheels
    return replace(
        job,
        host=job.host or os.environ.get("COMPATLAB_HOST_LABEL") or host.host_label(),
        settings=replace(job.settings, cache=None, wheels=wheels and os.path.abspath(wheels)),
    )


def _answer(worker: Worker, request: Request) -> object:
    if request.cell:
        return worker.run(request.cell)
    prepared = map(worker.provisioner.get, request.hardware)
    return next((each for each in prepared if isinstance(each, Blocked)), None)


def _serve(lines: "queue.SimpleQueue[bytes]") -> None:
    worker = Worker(_own(msgspec.json.decode(lines.get(), type=Job)))
    try:
        with worker.provisioner.context.cache.in_use():
            while True:
                reply = _answer(worker, msgspec.json.decode(lines.get(), type=Request))
                sys.stdout.buffer.write(msgspec.json.encode(reply) + b"\n")
                sys.stdout.buffer.flush()
    finally:
        worker.close()


def _main() -> None:
    lines: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    main_thread = threading.get_ident()

    def listen() -> None:
        for line in sys.stdin.buffer:
            lines.put(line)
        signal.pthread_kill(main_thread, signal.SIGINT)

    try:
        with interrupts.listening():
            threading.Thread(target=listen, daemon=True).start()
            _serve(lines)
    except (KeyboardInterrupt, BrokenPipeError):
        stop_children()
    except Exception as error:
        print(error, file=sys.stderr, flush=True)
    os._exit(0)  # the listener may still hold standard input


if __name__ == "__main__":
    _main()
