"""Runs uv with the user's index and none of their other settings, and reads its failures."""

import os
import re
import subprocess
import sysconfig
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from uv import find_uv_bin

from compatlab.errors import LabError
from compatlab.model.cell import without_credentials
from compatlab.model.status import Reason
from compatlab.provision import machine
from compatlab.provision.context import Context
from compatlab.provision.failures import BuildFailed, Unavailable
from compatlab.provision.index_config import index_config

# Finding uv reads these, and before Python 3.12 a second thread can see them half loaded.
sysconfig.get_config_vars()

_TIMEOUT = 3600
_PASSED_ON = re.compile(
    r"HOME|TMPDIR|NETRC|SSH_AUTH_SOCK|SSL_\w+|GIT_(SSL|SSH|CONFIG)\w*|(?i:(https?|all|no)_proxy)"
    r"|UV_(HTTP_\w+|INDEX_\w+_(USERNAME|PASSWORD)|NATIVE_TLS|SYSTEM_CERTS|INSECURE_HOST"
    r"|KEYRING_PROVIDER|(PYTHON|PYPY)_INSTALL_MIRROR)"
)
_DISK = re.compile(r"No space left on device|Disk quota exceeded|Read-only file system")
_BUILD = re.compile(
    r"build backend returned an error|Call to `[^`]+` failed|does not appear to be a Python project"
    r"|Failed to parse(?: metadata from built wheel|:? `[^`]*pyproject\.toml`)"
)
_NETWORK = re.compile(
    r"error sending request|Failed to fetch:? `http|Request failed after|dns error|timed out"
    r"|[Nn]etwork connectivity is disabled|network was disabled|Could not resolve host"
    r"|Failed to connect to|error decoding response body|HTTP status (?:client|server) error"
    r"|Failed to download `|end of file before message|lack of valid authentication"
)
_NO_WHEEL = re.compile(
    r"has no (?:usable wheels|wheels with a matching)|have no (?:usable wheels|wheels with a)"
    r"|does not satisfy Python|requires Python|wheel is (?:not |in)compatible"
)
_NO_RELEASE = re.compile(
    r"there (?:is|are) no versions? of|was not found in the|only the following versions"
    r"|Because only \S+ is available|was yanked|Git operation failed|Distribution not found"
    r"|metadata name `[^`]+` does not match|has no publish time|was published after"
)


class Done(NamedTuple):
    ok: bool
    stdout: str
    stderr: str


def run(
    context: Context,
    arguments: Sequence[str],
    *,
    stdin: str = "",
    variables: Mapping[str, str] | None = None,
    offline: bool = False,
) -> Done:
    """Index URLs travel in variables, since a command line would show their credentials."""
    config = index_config(context)
    environ = {name: value for name, value in os.environ.items() if _PASSED_ON.fullmatch(name)}
    environ |= {
        "PATH": os.pathsep.join(machine.search_path()),
        "LANG": "C.UTF-8",
        "GIT_TERMINAL_PROMPT": "0",
        "UV_CACHE_DIR": str(context.cache.downloads("uv")),
        "UV_NO_CONFIG": "1",
        "UV_NO_WRAP": "1",
        "UV_INDEX_STRATEGY": "first-index" if config.first_only else "unsafe-best-match",
    }
    optional = {
        "UV_DEFAULT_INDEX": config.default,
        "UV_INDEX": " ".join(config.extra),
        "UV_FIND_LINKS": ",".join(config.find_links),
        "UV_OFFLINE": "1" if offline or context.offline else None,
        "SSL_CERT_FILE": environ.get("SSL_CERT_FILE") or config.certificate,
    }
    environ |= {name: value for name, value in optional.items() if value}
    no_index = ["--no-index"] if config.no_index and arguments[0] == "pip" else []
    try:
        done = subprocess.run(
            [find_uv_bin(), *arguments, *no_index, "--color=never", "--no-progress"],
            input=stdin.encode(),
            env={**environ, **(variables or {})},
            cwd="/",  # no project of the user's is in reach
            capture_output=True,
            timeout=_TIMEOUT,
        )
    except subprocess.TimeoutExpired:
        raise LabError(f"uv {arguments[0]} {arguments[1]} took more than an hour") from None
    if done.returncode < 0:
        raise LabError(f"uv was stopped by signal {-done.returncode}")
    stderr = without_credentials(done.stderr.decode(errors="replace"))
    return Done(done.returncode == 0, done.stdout.decode(errors="replace"), stderr)


def failure(stderr: str, wanted: str) -> Exception:
    """Tells apart what uv reports under one exit code. `wanted` names the packages."""
    text = re.sub(r"(?m)^warning:.*\n", "", stderr)
    flat = " ".join(text.split())
    said = flat.partition("hint:")[0]
    if _DISK.search(flat):
        return LabError(f"cannot install {wanted}: the disk is full or read-only")
    if _BUILD.search(flat):
        return BuildFailed(text)
    if _NETWORK.search(flat):
        return Unavailable(
            Reason.NETWORK, f"cannot fetch {wanted}: its source is out of reach", text
        )
    because = said.partition("Because ")[2].partition(", we can conclude")[0]
    because = re.sub(r"\{[^}]*\}", "", because) or said.rpartition("cause: ")[2].strip()
    if _NO_WHEEL.search(said):
        return Unavailable(Reason.NO_WHEEL, _cut(because.partition(" and you require")[0]), text)
    if _NO_RELEASE.search(said):
        return Unavailable(Reason.NO_RELEASE, _cut(because.partition(" and you require")[0]), text)
    if "No solution found" in flat or "conflicting URLs" in flat:
        return Unavailable(Reason.CONFLICT, _cut(f"cannot have {wanted} together: {because}"), text)
    return LabError(_cut(f"cannot install {wanted}: {said}"))


def server_answered(stderr: str) -> bool:
    """Whether a failure of the network was a refusal of one request, and not silence."""
    return re.search(r"HTTP status (?:client|server) error", stderr) is not None


def _cut(text: str) -> str:
    return text if len(text) <= 240 else text[:239] + "…"
