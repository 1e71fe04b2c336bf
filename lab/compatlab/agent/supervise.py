"""Runs one process to its end or to a limit, and leaves nothing of it behind."""

from __future__ import annotations

import contextlib
import os
import select
import signal
import subprocess
import sys
import time
from typing import Any, Callable

from compatlab.agent.capture import Capture
from compatlab.agent.gpu_use import driver_opened_by
from compatlab.agent.patterns import Abandoned, LimitedSearch
from compatlab.agent.processes import descendants, end_all, exceeds, reap
from compatlab.agent.reports import collect, delay_of, variables
from compatlab.agent.whole_output import WholeOutput

_TICK = 0.1
"""Seconds between two checks of the memory."""
_GRACE = 0.5
"""Seconds that a Python script gets to print where it hangs."""


def new_process_group() -> int:
    """Makes a process group for the cells to join, and returns its id.

    A script must lead neither a session nor a group, or `os.setpgrp` and `os.setsid` would fail.
    So the leader is a child that ends at once. Its group lasts until the caller reaps it.
    """
    leader = os.fork()
    if leader == 0:
        os.setpgid(0, 0)
        os._exit(0)
    with contextlib.suppress(OSError):  # whichever of the two comes first makes the group
        os.setpgid(leader, leader)
    return leader


class Journal:
    """A file in which a process notes its progress. Each addition renews the time limit."""

    def __init__(self, path: str, start: str, send: Callable[[bytes], None]) -> None:
        with open(path, "wb") as file:
            file.write(start.encode())
        self._file, self._send = os.open(path, os.O_RDONLY), send
        os.lseek(self._file, 0, os.SEEK_END)

    def forward(self) -> bool:
        """Sends what was added since the last call, and returns whether there was any."""
        grew = False
        while chunk := os.read(self._file, 1 << 20):
            self._send(chunk)
            grew = True
        return grew

    def close(self) -> None:
        self.forward()
        os.close(self._file)


class Supervisor:
    def __init__(self, adopting: bool, group: int, meanwhile: Callable[[], None]) -> None:
        """`meanwhile` is a short job, which is done while each process starts up."""
        self._meanwhile = meanwhile
        self._adopting = adopting
        self._group = group
        self._searching = 0.0
        """Seconds that this run's patterns have taken, while the script may have had to wait."""
        self._gpu: str | None = None
        self._wakeup, write_end = os.pipe()
        os.set_blocking(write_end, False)
        signal.set_wakeup_fd(write_end, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)

    def run(
        self,
        request: dict[str, Any],
        root: str,
        echo: Callable[[bytes], None],
        journal: Journal | None = None,
    ) -> dict[str, Any]:
        capture = Capture(request["watch"], LimitedSearch(request["timeout"]))
        whole = WholeOutput() if request.get("whole_output") else None
        self._searching, self._gpu = 0.0, None

        def receive(chunk: bytes) -> None:
            began = time.monotonic()
            capture.add(chunk)
            if whole:
                whole.add(chunk)
            self._searching += time.monotonic() - began
            echo(chunk)

        started = time.monotonic()
        output, write_end = os.pipe()
        try:
            try:
                process = self._start(request, root, write_end)
            finally:
                os.close(write_end)
            process.returncode = 0  # it is reaped here, so Popen must not wait for it
            status = None
            try:
                self._meanwhile()
                deadline = started + request["timeout"]
                status, stopped = self._wait(
                    process.pid, output, receive, deadline, request, journal
                )
                while stopped == "time" and time.monotonic() < deadline + delay_of(root):
                    soon = time.monotonic() + _TICK  # a launcher's start does not count
                    status, stopped = self._wait(
                        process.pid, output, receive, soon, request, journal
                    )
                if stopped == "time" and request["script"]:
                    os.kill(process.pid, signal.SIGXCPU)  # it then prints its stack
                    deadline = time.monotonic() - self._searching + _GRACE
                    self._wait(process.pid, output, receive, deadline, request)
            finally:
                end_all(self._adopting)
                for group in () if self._adopting else (self._group, process.pid):
                    with contextlib.suppress(OSError):
                        os.killpg(group, signal.SIGKILL)
            seconds = time.monotonic() - started
            _drain(output, receive)
        finally:
            os.close(output)
        ending = {"stopped": stopped} if status is None else _ending(status)
        text = capture.finish()
        if whole and status == 0:
            text = whole.finish(text)
        reply = {**ending, "output": text, "hits": capture.hits, "seconds": seconds}
        reply["gpu"] = self._gpu
        collect(request, root, reply)
        return reply

    def _start(self, request: dict[str, Any], root: str, log: int) -> subprocess.Popen[bytes]:
        joining: dict[str, Any] = {"process_group": self._group}
        if sys.version_info < (3, 11):
            joining = {"preexec_fn": lambda: os.setpgid(0, self._group)}
        return subprocess.Popen(
            request["argv"],
            env=request["env"] | variables(request, root, log),
            cwd=request["cwd"],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            **joining,
        )

    def _wait(
        self,
        pid: int,
        output: int,
        receive: Callable[[bytes], None],
        deadline: float,
        request: dict[str, Any],
        journal: Journal | None = None,
    ) -> tuple[int | None, str | None]:
        """Return the process's wait status, or else the limit that it reached."""
        watched = [output, self._wakeup, 0]
        next_check = time.monotonic() + _TICK
        while True:
            seconds = max(min(deadline + self._searching, next_check) - time.monotonic(), 0)
            ready = select.select(watched, [], [], seconds)[0]
            if 0 in ready:  # the lab sends nothing during a run, so this is the end of its input
                raise Abandoned
            if output in ready:
                chunk = os.read(output, 1 << 20)
                if chunk:
                    receive(chunk)
                else:
                    watched.remove(output)
            if self._wakeup in ready:
                os.read(self._wakeup, 4096)
                status = reap()[0].get(pid)
                if status is not None:
                    return status, None
            now = time.monotonic()
            if journal and now >= min(next_check, deadline) and journal.forward():
                deadline = now + request["timeout"]
            if now >= deadline + self._searching:
                return None, "time"
            if now >= next_check:
                resident = descendants()
                self._gpu = self._gpu or driver_opened_by(resident)
                if exceeds(resident, request["memory"]):
                    return None, "memory"
                next_check = time.monotonic() + _TICK


def _drain(output: int, receive: Callable[[bytes], None]) -> None:
    """Read what is in the pipe, without waiting for a survivor that holds it open."""
    os.set_blocking(output, False)
    with contextlib.suppress(BlockingIOError):
        for _ in range(64):
            chunk = os.read(output, 1 << 20)
            if not chunk:
                break
            receive(chunk)


def _ending(status: int) -> dict[str, Any]:
    if not os.WIFSIGNALED(status):
        return {"exit_code": os.WEXITSTATUS(status)}
    try:
        return {"signal": signal.Signals(os.WTERMSIG(status)).name}
    except ValueError:
        return {"signal": f"signal {os.WTERMSIG(status)}"}
