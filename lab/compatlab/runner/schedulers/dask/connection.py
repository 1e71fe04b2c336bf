"""All that the lab asks of Dask: who is there, and a request's reply from one of some workers.

The job and the replies travel as the scheduler's metadata, not as the values of tasks. Dask fetches
a value by connecting to the worker that holds it, and waits for ever if that one is behind NAT.
"""

import os
import queue
import ssl
from collections.abc import Collection, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import msgspec
from distributed import Client, KilledWorker, Security

from compatlab import __version__
from compatlab.errors import BadInput, LabError
from compatlab.model.result import content_name
from compatlab.runner.schedulers.dask import task
from compatlab.runner.schedulers.dask.address import Cluster
from compatlab.runner.schedulers.dask.worker_process import Request
from compatlab.runner.worker import Job

_CONNECT_SECONDS = 10


class Reply(NamedTuple):
    key: str
    worker: str = ""
    data: bytes = b""
    failure: str | None = None
    died: bool = False
    """The failure is that the worker's process for cells died."""


class Connection:
    def __init__(self, cluster: Cluster) -> None:
        security = _security(cluster)
        try:
            self._client: Any = Client(  # type: ignore[no-untyped-call]
                cluster.address, security=security, timeout=_CONNECT_SECONDS, set_as_default=False
            )
        except OSError as error:
            raise LabError(f"cannot reach the scheduler {cluster.address}: {error}") from None
        self._address = cluster.address
        self._token = f"compatlab-{os.urandom(8).hex()}"
        self._job_key = ""
        self._count = 0
        self._futures: dict[str, Any] = {}
        self._done: queue.SimpleQueue[Any] = queue.SimpleQueue()

    @contextmanager
    def explaining_loss(self) -> Iterator[None]:
        """Turn the many ways in which Dask reports a lost scheduler into one `LabError`."""
        try:
            yield
        except Exception as error:
            lost = isinstance(error, OSError | CancelledError) or self._client.status != "running"
            if lost and not isinstance(error, LabError):
                advice = "the same command with --resume goes on"
                raise LabError(f"lost the scheduler {self._address}; {advice}") from error
            raise

    def close(self) -> None:
        """Free what the scheduler holds for this run, if it is still there, and disconnect."""
        try:
            if self._client.status == "running":
                with suppress(OSError):
                    self._client.set_metadata([self._token], {})
        finally:
            self._client.close()

    def use(self, job: Job) -> None:
        """Make `job` that of the requests which follow."""
        data = msgspec.json.encode(job)
        key = f"job-{content_name(data)}"
        if key != self._job_key:
            self._client.set_metadata([self._token, key], data)
            self._job_key = key

    def workers(self) -> dict[str, int]:
        """Return each worker's address and threads."""
        return dict(self._client.nthreads())

    def submit(self, request: Request, workers: Collection[str]) -> str:
        self._count += 1
        key = f"{'cell' if request.cell else 'probe'}-{self._token}-{self._count}"
        arguments = (__version__, self._token, self._job_key, msgspec.json.encode(request))
        self._futures[key] = self._client.submit(
            task.ask, *arguments, key=key, workers=sorted(workers), priority=int(not request.cell)
        )
        self._futures[key].add_done_callback(self._done.put)
        return key

    def withdraw(self, key: str) -> None:
        """Cancel a request. No reply will come for it."""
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
            if isinstance(error, KilledWorker):  # Dask has already tried other workers
                return Reply(future.key, failure="each worker that took it died")
            return Reply(future.key, failure=str(error), died=isinstance(error, task.ProcessDied))
        place = [self._token, future.key]
        if not (stored := self._client.get_metadata(place, None)):
            raise CancelledError(future.key)
        self._client.set_metadata(place, None)
        del self._futures[future.key]
        worker, data = stored
        return Reply(future.key, worker, data)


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
