"""The Docker engine that the user's settings name, and its images."""

import json
import logging
import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import IO, Any, NamedTuple

from compatlab.errors import LabError
from compatlab.model.availability import Unavailable
from compatlab.model.status import Reason
from compatlab.packages.context import Context

log = logging.getLogger(__name__)

VOLUME = "compatlab"
MOUNT = "/compatlab"
SCRATCH = "/compatlab-scratch"
"""Not /tmp, where a tmpfs takes on the permissions that the image gave that folder."""

_NOBODY = "65534:65534"
_TERMUX_USER = "1000:1000"
_ARCHES = {"amd64": "x86_64", "arm64": "aarch64", "386": "i686", "arm": "armv7l"}
_RUNS_NATIVELY = {"x86_64": ("x86_64", "i686")}


class Engine(NamedTuple):
    api: Any
    version: str
    arch: str
    memory: int


class Image(NamedTuple):
    id: str
    digest: str
    """The one that a registry knows it by, or else its id."""
    arch: str
    emulated: bool
    user: str
    variables: dict[str, str]


def engine(context: Context) -> Engine:
    return context.once("docker engine", _connect)


def image(context: Context, name: str) -> Image:
    """Pulls it if the engine lacks it."""
    from docker.errors import APIError, NotFound

    found = engine(context)
    try:
        try:
            details = found.api.inspect_image(name)
        except NotFound:
            _pull(context, found, name)
            details = found.api.inspect_image(name)
    except APIError as error:
        summary = f"the image {name} is not here, and cannot be pulled: {error.explanation}"
        reason = Reason.NETWORK if error.is_server_error() else Reason.NO_TOOL
        raise Unavailable(reason, summary) from None

    config = details.get("Config") or {}
    variables = dict(each.partition("=")[::2] for each in config.get("Env") or ())
    user = config.get("User") or "root"
    if user.partition(":")[0] in ("root", "0"):
        user = _TERMUX_USER if "/com.termux/" in variables.get("PATH", "") else _NOBODY
    arch = _ARCHES.get(details["Architecture"], details["Architecture"])
    digests = [each.partition("@")[2] for each in details.get("RepoDigests") or ()]
    emulated = arch not in _RUNS_NATIVELY.get(found.arch, (found.arch,))
    return Image(
        details["Id"], min(digests, default=details["Id"]), arch, emulated, user, variables
    )


def command_for(request: dict[str, Any]) -> list[str]:
    """Starts `engine_process.py`."""
    request = {"volume": VOLUME, "mount": MOUNT, "scratch": SCRATCH, **request}
    program = Path(__file__).with_name("engine_process.py")
    return [sys.executable, "-P", str(program), json.dumps(request)]


def ask(request: dict[str, Any], archive: IO[bytes] | None = None) -> bytes:
    # Not `run`, which kills its process when the lab is interrupted.
    process = subprocess.Popen(
        command_for(request),
        stdin=archive or subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        start_new_session=True,
    )
    output, said = process.communicate()
    if process.returncode != 0:
        last = said.decode(errors="replace").strip().rpartition("\n")[2]
        raise LabError(f"cannot use the Docker volume {VOLUME}: {last}")
    return output


def _connect() -> Engine:
    import docker  # slow to import, and a worker never needs it

    if os.environ.get("DOCKER_HOST", "").startswith("ssh://") and not find_spec("paramiko"):
        summary = "DOCKER_HOST=ssh:// needs the Docker SDK's extra: pip install 'docker[ssh]'"
        raise Unavailable(Reason.NO_TOOL, summary)
    try:
        api = docker.from_env(use_ssh_client=True).api
        info = api.info()
    except (docker.errors.DockerException, OSError, ImportError) as error:
        denied = "PermissionError" in str(error)
        summary = (
            "this user may not use the Docker engine" if denied else "no Docker engine answers"
        )
        raise Unavailable(Reason.NO_TOOL, summary, str(error)) from None
    arch = _ARCHES.get(info["Architecture"], info["Architecture"])
    return Engine(api, info["ServerVersion"], arch, info["MemTotal"])


def _pull(context: Context, found: Engine, name: str) -> None:
    """Pulls an image. If the credential helper is missing or broken, a public one still comes."""
    from docker.credentials import StoreError
    from docker.errors import APIError, DockerException

    if context.offline:
        raise Unavailable(Reason.NETWORK, f"the image {name} is not here, and the run is offline")
    with context.announce(f"pulling {name}"):
        try:
            steps = found.api.pull(name, stream=True, decode=True)
        except APIError:
            raise
        except (DockerException, StoreError) as error:
            log.warning(
                "pulling %s without credentials, since Docker's helper failed: %s", name, error
            )
            steps = found.api.pull(name, stream=True, decode=True, auth_config={})
        for step in steps:
            if "error" in step:
                raise Unavailable(Reason.NETWORK, f"cannot pull {name}: {step['error']}")
