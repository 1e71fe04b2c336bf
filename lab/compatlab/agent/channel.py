"""A line of bytes to an agent."""

import contextlib
import os
import select
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from typing import Protocol


class Channel(Protocol):
    def send(self, data: bytes) -> None:
        """Raises OSError if the other end has gone."""

    def receive(self, timeout: float) -> bytes:
        """Some bytes, or none at the end of the stream. Raises TimeoutError."""

    def close(self) -> str:
        """Ends the agent's input, waits for it to clean up, and returns its error output."""


class ProcessChannel:
    """An agent behind a process on this machine: the agent itself, or a client such as ssh."""

    def __init__(self, argv: Sequence[str], env: Mapping[str, str] | None = None) -> None:
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115 (closed with the channel)
        # Its own session keeps Ctrl-C and a kill of the lab's group away, so it can clean up.
        self._process = subprocess.Popen(
            argv,
            env=env,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._errors,
            start_new_session=True,
        )
        assert self._process.stdin and self._process.stdout
        self._input, self._output = self._process.stdin, self._process.stdout

    def send(self, data: bytes) -> None:
        self._input.write(data)
        self._input.flush()

    def receive(self, timeout: float) -> bytes:
        waiting = select.poll()  # a new one, since Ctrl-C closes a channel that a thread waits on
        waiting.register(self._output, select.POLLIN)
        if not waiting.poll(timeout * 1000):
            raise TimeoutError
        return os.read(self._output.fileno(), 1 << 16)

    def close(self) -> str:
        with contextlib.suppress(OSError):
            self._input.close()
        with contextlib.suppress(TimeoutError):
            while self.receive(3):  # its output closes once it has cleaned up
                pass
        self._process.terminate()
        self._output.close()
        self._process.wait()
        with self._errors:
            self._errors.seek(0)
            return self._errors.read().decode(errors="replace")
