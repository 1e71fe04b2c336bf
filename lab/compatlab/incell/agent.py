"""Serves the lab's requests, one line of JSON each, on standard input and output.

The agent is two processes. The inner one serves. The outer one only waits for it, then ends
whatever is left and removes the scratch folder. So nothing outlives a lab that was killed,
whose end shows as the end of input, nor a script that killed its own parent.
"""

from __future__ import annotations

import binascii
import contextlib
import json
import os
import resource
import shutil
import signal
import sys
import tempfile
from typing import Any

from compatlab.incell.family import adopt_orphans, end_all
from compatlab.incell.scratch import clear, create, is_full, is_noexec, remove
from compatlab.incell.seal import fingerprint
from compatlab.incell.supervise import Abandoned, Supervisor


class Server:
    def __init__(self, scratch: str) -> None:
        self._scratch = scratch
        self._supervisor = Supervisor(adopt_orphans())
        self._stock: dict[str, dict[str, tuple[bytes, bool]]] = {}
        self._attempts = 0

    @property
    def _root(self) -> str:
        return f"{self._scratch}/{self._attempts}"

    def begin(self, request: dict[str, Any]) -> dict[str, Any]:
        """Starts an attempt. A case's files are sent once, and named by `stock` after that."""
        if "files" in request:
            self._stock[request["stock"]] = {
                name: (binascii.a2b_base64(file["content"]), file.get("executable", False))
                for name, file in request["files"].items()
            }
        self._attempts += 1
        return {"root": self._root, "variables": create(self._root, self._stock[request["stock"]])}

    def run(self, request: dict[str, Any]) -> dict[str, Any]:
        def echo(chunk: bytes) -> None:
            if request["echo"]:
                _send({"echo": binascii.b2a_base64(chunk, newline=False).decode()})

        os.makedirs(request["cwd"], exist_ok=True)
        if request["through"]:
            name = request["argv"][0]
            program = os.path.join(request["cwd"], name) if "/" in name else name
            if not shutil.which(program, path=request["env"]["PATH"]):
                return {"unstartable": "No such file or directory"}
            request["argv"] = request["through"] + request["argv"]
        try:
            reply = self._supervisor.run(request, echo)
        except (FileNotFoundError, PermissionError) as error:
            return {"unstartable": error.strerror}
        if request["mark"]:
            _take_mark(request["mark"], reply)
        if reply.get("exit_code") != 0 or reply["hits"]:  # the machine may be to blame
            folder = os.path.dirname(self._scratch)
            if is_full(folder, reply["output"]):
                return {"error": f"the disk that holds {folder} is full"}
            if is_noexec(folder):
                return {"error": f"{folder} is mounted noexec; set TMPDIR to another folder"}
        return reply

    def end(self, request: dict[str, Any]) -> dict[str, Any]:
        clear(self._root)
        return self.fingerprint(request)

    def fingerprint(self, request: dict[str, Any]) -> dict[str, Any]:
        return {"fingerprints": {folder: fingerprint(folder) for folder in request["folders"]}}

    def call(self, request: dict[str, Any]) -> dict[str, Any]:
        """Calls into a module that few platforms need. Its source comes with the first call."""
        name = f"compatlab.incell.{request['module']}"
        if "source" in request:
            sys.modules[name] = type(sys)(name)
            exec(compile(request["source"], name, "exec"), vars(sys.modules[name]))
        return {"value": getattr(sys.modules[name], request["function"])(*request["arguments"])}

    def serve(self) -> None:
        _send({"ready": True})
        for line in sys.stdin.buffer:
            request = json.loads(line)
            try:
                reply = getattr(self, request["op"])(request)
            except (OSError, ValueError) as error:
                reply = {"error": str(error)}
            _send(reply)


def _take_mark(mark: str, reply: dict[str, Any]) -> None:
    """The launcher's mark is a link or, where it could not make one, that name in the output."""
    printed = f"\0{mark}\0"
    marked = printed in reply["output"] or os.path.islink(mark)
    reply["output"] = reply["output"].replace(printed, "")
    reply["left_early"] = reply.get("exit_code") == 0 and not marked
    with contextlib.suppress(OSError):
        os.unlink(mark)


def _send(message: dict[str, Any]) -> None:
    sys.stdout.buffer.write(json.dumps(message).encode() + b"\n")
    sys.stdout.buffer.flush()


def _scratch_folder() -> str:
    """Some machines have no /tmp. The last resort of `tempfile` is the working folder."""
    return os.path.realpath(tempfile.mkdtemp(prefix="compatlab-"))


def main() -> None:
    os.umask(0o022)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    # A handler, unlike "ignore", is not handed down: a cell starts with every signal as usual.
    for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP, signal.SIGTERM):
        signal.signal(number, lambda *_: sys.exit(1))
    scratch = _scratch_folder()
    adopting = adopt_orphans()
    keeper, server = os.getpid(), os.fork()
    if server == 0:
        try:
            with contextlib.suppress(Abandoned, BrokenPipeError):
                Server(scratch).serve()
        except Exception:
            sys.excepthook(*sys.exc_info())
        finally:
            if os.getppid() != keeper:
                remove(scratch)
            os._exit(0)
    try:
        os.waitpid(server, 0)
    finally:
        end_all(adopting)
        remove(scratch)
