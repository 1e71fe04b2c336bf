"""Does one piece of work with a container, and removes the container whatever happens.

It runs in a session of its own, so neither Ctrl-C nor a kill of the lab comes between making a
container and removing it. It learns that the lab has gone from the end of its input.
"""

import contextlib
import io
import json
import os
import posixpath
import signal
import struct
import sys
import tarfile
import threading
from collections.abc import Iterator
from typing import Any

import docker
from docker.errors import DockerException, NotFound
from docker.types import LogConfig, Mount

_LABELS = {"compatlab": "1"}
_TMPFS = "rw,exec,nosuid,nodev,mode=1777"
_MOST_PROCESSES = 8192
_HEADER = struct.Struct(">BxxxL")
"""Before each piece of a container's output: its stream and its size."""


def _image_volumes(api: docker.APIClient, request: dict[str, Any]) -> list[Mount]:
    """Left to the engine, each VOLUME of the image would be writable, and pass from cell to cell.

    They have names because older engines refuse an unnamed volume that is read-only.
    """
    details = api.inspect_image(request["image"])  # type: ignore[no-untyped-call]
    declared = (details.get("Config") or {}).get("Volumes") or ()
    folders = {posixpath.normpath(each) for each in declared}
    return [
        Mount(
            folder,
            f"{request['volume']}-{os.urandom(8).hex()}",
            read_only=True,
            no_copy=request["op"] != "attach",
            labels=_LABELS,
        )
        for folder in sorted(folders - {"/tmp", request["scratch"], request["mount"]})
    ]


def _create(api: docker.APIClient, request: dict[str, Any], image_volumes: list[Mount]) -> str:
    # Only a container that never starts may write to the volume.
    runs = request["op"] == "attach"
    volume = Mount(
        request["mount"], request["volume"], read_only=runs, no_copy=True, labels=_LABELS
    )
    host_config = api.create_host_config(
        auto_remove=True,
        network_mode="none",
        read_only=True,
        cap_drop=["ALL"],
        security_opt=["no-new-privileges"],
        mem_limit=request.get("memory"),
        memswap_limit=request.get("memory"),
        pids_limit=_MOST_PROCESSES,
        tmpfs=dict.fromkeys(("/tmp", request["scratch"]), _TMPFS),
        mounts=[volume, *image_volumes],
        log_config=LogConfig(type="none"),
    )
    created = api.create_container(
        request["image"],
        entrypoint=request.get("command", ["none"]),
        user=request.get("user"),
        environment={"TMPDIR": request["scratch"]},
        working_dir="/",
        stdin_open=runs,
        healthcheck={"test": ["NONE"]},
        labels=_LABELS,
        host_config=host_config,
        use_config_proxy=False,  # a proxy's address may hold a password
    )
    return str(created["Id"])


@contextlib.contextmanager
def _container(api: docker.APIClient, request: dict[str, Any]) -> Iterator[str]:
    volumes = _image_volumes(api, request)
    try:
        container = _create(api, request, volumes)
        try:
            yield container
        finally:
            with contextlib.suppress(DockerException):  # the engine may be removing it already
                api.remove_container(container, v=True, force=True)
            with contextlib.suppress(DockerException):
                api.wait(container, timeout=20, condition="removed")
    finally:
        for volume in volumes:
            with contextlib.suppress(DockerException):
                api.remove_volume(volume["Source"])


def _attach(api: docker.APIClient, container: str, request: dict[str, Any]) -> None:
    """Stands in for the container's process, until it or the lab ends."""
    streams = dict.fromkeys(("stdin", "stdout", "stderr", "stream"), 1)
    connection: Any = api.attach_socket(container, streams)
    socket = getattr(connection, "_sock", connection)
    socket.settimeout(None)
    api.start(container)
    ended = threading.Event()

    def pass_input() -> None:
        with contextlib.suppress(OSError):
            while data := os.read(0, 1 << 16):
                socket.sendall(data)
            ended.set()

    def pass_output() -> None:
        with contextlib.suppress(OSError):
            # The SDK's reader polls before each read, and so would miss what TLS has buffered.
            while len(header := _read(socket, _HEADER.size)) == _HEADER.size:
                stream, size = _HEADER.unpack(header)
                output = sys.stdout if stream == 1 else sys.stderr
                output.buffer.write(_read(socket, size))
                output.buffer.flush()
        ended.set()

    for work in (pass_input, pass_output):
        threading.Thread(target=work, daemon=True).start()
    ended.wait()


def _read(socket: Any, size: int) -> bytes:
    data = b""
    while len(data) < size and (more := socket.recv(size - len(data))):
        data += more
    return data


def _list(api: docker.APIClient, container: str, request: dict[str, Any]) -> None:
    """Prints the links in a folder of the volume, and where they lead."""
    links = {}
    with contextlib.suppress(NotFound):
        chunks, _ = api.get_archive(container, request["folder"])
        with tarfile.open(fileobj=io.BytesIO(b"".join(chunks))) as archive:
            links = {os.path.basename(each.name): each.linkname for each in archive if each.issym()}
    print(json.dumps(links), flush=True)


def _put(api: docker.APIClient, container: str, request: dict[str, Any]) -> None:
    """Unpacks the archive that is its input into the volume."""
    api.put_archive(container, request["mount"], sys.stdin.buffer)


def _main() -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    request = json.loads(sys.argv[1])
    work = {"attach": _attach, "list": _list, "put": _put}[request["op"]]
    status = 0
    try:
        api = docker.from_env(use_ssh_client=True).api
        with _container(api, request) as container:
            work(api, container, request)
    except (DockerException, OSError) as error:
        said = getattr(error, "explanation", None) or error
        print(" ".join(str(said).split()), file=sys.stderr, flush=True)
        status = 1
    os._exit(status)  # a thread may still be waiting for input


if __name__ == "__main__":
    _main()
