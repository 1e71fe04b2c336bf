"""All that the lab asks of Dask: who is there, and a request's reply from one of some workers.

The job and the replies travel as the scheduler's metadata, not as the values of tasks. Dask fetches
a value by connecting to the worker that holds it, and waits for ever if that one is behind NAT.
"""

import logging
import os
import queue
import ssl
import warnings
from collections.abc import Collection, Iterator
from concurrent.futures import CancelledError
from contextlib import closing, contextmanager, suppress
from typing import Any, NamedTuple

import msgspec
from distributed import Client, KilledWorker, Security

from compatlab import __version__
from compatlab.errors import BadInput, LabError
from compatlab.runner.job import Job
from compatlab.runner.schedulers.dask import task
from compatlab.runner.schedulers.dask.address import Cluster
from compatlab.runner.schedulers.dask.worker_process import Request

_CONNECT_SECONDS = 10


class Reply(NamedTuple):
    key: str
    worker: str = ""
    data: bytes = b""
    failure: str | None = None


class Connection:
    def __init__(self, client: Any, job: Job) -> None:
        self._client = client
        self._token = f"compatlab-{os.urandom(8).hex()}"
        self._count = 0
        self._futures: dict[str, Any] = {}
        self._done: queue.SimpleQueue[Any] = queue.SimpleQueue()
        client.set_metadata([self._token, task.JOB], msgspec.json.encode(job))

    def close(self) -> None:
        """Free what the scheduler holds for this run, if it is still there."""
        if self._client.status == "running":
            with suppress(OSError):
                self._client.set_metadata([self._token], {})

    def workers(self) -> dict[str, int]:
        """Each worker's address and threads."""
        return dict(self._client.nthreads())

    def submit(self, request: Request, workers: Collection[str]) -> str:
        self._count += 1
        key = f"{'cell' if request.cell else 'probe'}-{self._token}-{self._count}"
        arguments = (__version__, self._token, msgspec.json.encode(request))
        self._futures[key] = self._client.submit(
            task.ask, *arguments, key=key, workers=sorted(workers), priority=int(not request.cell)
        )
        self._futures[key].add_done_callback(self._done.put)
        return key

    def withdraw(self, key: str) -> None:
        """No reply will come for it."""
        self._futures.pop(key).cancel()

    def next_reply(self, timeout: float) -> Reply | None:
        try:
            future = self._done.get(timeout=timeout)
        except queue.Empty:
            return None
        if future.key not in self._futures:
            return None
        if future.status == "error":
            error = self._futures.pop(future.key).exception()
            died = isinstance(error, KilledWorker)
            return Reply(
                future.key, failure="each worker that took it died" if died else str(error)
            )
        place = [self._token, future.key]
        if not (stored := self._client.get_metadata(place, None)):
            raise CancelledError(future.key)
        self._client.set_metadata(place, None)
        del self._futures[future.key]
        worker, data = stored
        return Reply(future.key, worker, data)


@contextmanager
def connect(cluster: Cluster, job: Job) -> Iterator[Connection]:
    if not logging.getLogger("compatlab").isEnabledFor(logging.DEBUG):
        for name in ("distributed", "tornado", "asyncio"):  # tracebacks for what ends as one line
            logger = logging.getLogger(name)
            logger.handlers, logger.propagate = [logging.NullHandler()], False
        warnings.filterwarnings("ignore", module="distributed")
    security = _security(cluster)
    try:
        client: Any = Client(  # type: ignore[no-untyped-call]
            cluster.address, security=security, timeout=_CONNECT_SECONDS, set_as_default=False
        )
    except OSError as error:
        raise LabError(f"cannot reach the scheduler {cluster.address}: {error}") from None
    try:
        with closing(Connection(client, job)) as connection:
            yield connection
    except Exception as error:
        lost = isinstance(error, OSError | CancelledError) or client.status != "running"
        if lost and not isinstance(error, LabError):
            summary = (
                f"lost the scheduler {cluster.address}; the same command with --resume goes on"
            )
            raise LabError(summary) from error
        raise
    finally:
        client.close()


def _security(cluster: Cluster) -> Any:
    if cluster.ca is None:
        return None
    security: Any = Security(  # type: ignore[no-untyped-call]
        require_encryption=True,
        tls_ca_file=str(cluster.ca),
        tls_client_cert=str(cluster.certificate),
        tls_client_key=str(cluster.key or cluster.certificate),
    )
    try:
        security.get_connection_args("client")
    except ssl.SSLError as error:
        files = ", ".join(str(path) for path in cluster[1:] if path)
        raise BadInput(f"{files}: no CA, certificate and key in PEM form ({error})") from None
    return security
