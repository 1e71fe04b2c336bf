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
import shutil
import signal
import sys
from functools import partial
from typing import Any

from compatlab.agent.clean_path import SearchPaths
from compatlab.agent.fingerprint import fingerprint
from compatlab.agent.inherited import conditions, reset
from compatlab.agent.patterns import Abandoned
from compatlab.agent.processes import adopt_orphans, end_all
from compatlab.agent.scratch import clear, create, is_full, is_noexec, new_scratch, remove_scratch
from compatlab.agent.supervise import Journal, Supervisor, new_process_group


class Server:
    def __init__(self, scratch: str, short: str, group: int) -> None:
        self._scratch, self._short = scratch, short
        self._parent = os.getppid()
        self._supervisor = Supervisor(adopt_orphans(), group, self._tidy)
        self._paths = SearchPaths(f"{scratch}/path")
        self._files: dict[str, dict[str, tuple[bytes, bool]]] = {}
        self._attempts = 0
        self._empty_folders: list[str] = []

    @property
    def _root(self) -> str:
        return f"{self._scratch}/{self._attempts}"

    def begin(self, request: dict[str, Any]) -> dict[str, Any]:
        """Starts an attempt. A case's files are sent once, and named by `files_key` after that."""
        if "files" in request:
            self._files[request["files_key"]] = {
                name: (binascii.a2b_base64(file["content"]), file.get("executable", False))
                for name, file in request["files"].items()
            }
        self._attempts += 1
        variables = create(self._root, self._files[request["files_key"]])
        for name in ("TMPDIR", "XDG_RUNTIME_DIR"):  # where sockets go
            variables[name] = self._short + variables[name].removeprefix(self._scratch)
        return {"root": self._root, "variables": variables}

    def search_path(self, request: dict[str, Any]) -> dict[str, Any]:
        path, hidden = self._paths.filter(request["folders"], request["python"])
        return {"path": path, "hidden": hidden}

    def conditions(self, request: dict[str, Any]) -> dict[str, Any]:
        return conditions()

    def run(self, request: dict[str, Any]) -> dict[str, Any]:
        def echo(chunk: bytes) -> None:
            if request["echo"]:
                _send_bytes("echo", chunk)

        if os.getppid() != self._parent:  # the cells' process group has ended with it
            raise Abandoned
        if not os.path.isdir(request["cwd"]):
            os.makedirs(request["cwd"])
        self._paths.repair()
        if request["through"]:
            name = request["argv"][0]
            program = os.path.join(request["cwd"], name) if "/" in name else name
            if not shutil.which(program, path=request["env"]["PATH"]):
                return {"unstartable": "No such file or directory"}
            request["argv"] = request["through"] + request["argv"]
        journal = None
        if request["journal"]:
            name, start = request["journal"]
            journal = Journal(f"{request['cwd']}/{name}", start, partial(_send_bytes, "journal"))
        try:
            reply = self._supervisor.run(request, self._root, echo, journal)
        except (FileNotFoundError, PermissionError) as error:
            return {"unstartable": error.strerror}
        finally:
            if journal:
                journal.close()
        reply["output"] = self._with_real_paths(reply["output"])
        reply["hits"] = {key: self._with_real_paths(line) for key, line in reply["hits"].items()}
        if reply.get("exit_code") != 0 or reply["hits"]:  # the machine may be to blame
            folder = os.path.dirname(self._scratch)
            if is_full(folder, reply["output"]):
                return {"error": f"the disk that holds {folder} is full"}
            if is_noexec(folder):
                return {"error": f"{folder} is mounted noexec; set TMPDIR to another folder"}
        return reply

    def _with_real_paths(self, text: str) -> str:
        for link, folder in {self._short: self._scratch, **self._paths.real_names()}.items():
            text = text.replace(link, folder)
        return text

    def end(self, request: dict[str, Any]) -> dict[str, Any]:
        self._empty_folders += clear(self._root)
        return self.fingerprint(request)

    def _tidy(self) -> None:
        for folder in self._empty_folders:
            with contextlib.suppress(OSError):
                os.rmdir(folder)
        self._empty_folders.clear()

    def fingerprint(self, request: dict[str, Any]) -> dict[str, Any]:
        return {"fingerprints": {folder: fingerprint(folder) for folder in request["folders"]}}

    def call(self, request: dict[str, Any]) -> dict[str, Any]:
        """Calls into a module that few platforms need. Its source comes with the first call."""
        name = f"compatlab.agent.{request['module']}"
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


def _send(message: dict[str, Any]) -> None:
    sys.stdout.buffer.write(json.dumps(message).encode() + b"\n")
    sys.stdout.buffer.flush()


def _send_bytes(kind: str, chunk: bytes) -> None:
    _send({kind: binascii.b2a_base64(chunk, newline=False).decode()})


def main() -> None:
    reset()
    # A handler, unlike "ignore", is not handed down: a cell starts with every signal as usual.
    for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP, signal.SIGTERM):
        signal.signal(number, lambda *_: sys.exit(1))
    scratch, short = new_scratch()
    group = new_process_group()
    adopting = adopt_orphans()
    keeper, server = os.getpid(), os.fork()
    if server == 0:
        try:
            with contextlib.suppress(Abandoned, BrokenPipeError):
                Server(scratch, short, group).serve()
        except Exception:
            sys.excepthook(*sys.exc_info())
        finally:
            if os.getppid() != keeper:
                remove_scratch(scratch, short)
            os._exit(0)
    try:
        os.waitpid(server, 0)
    finally:
        end_all(adopting)
        remove_scratch(scratch, short)
