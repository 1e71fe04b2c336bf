"""Runs uv with the user's indexes and none of their other settings."""

import os
import re
import shutil
import subprocess
import sysconfig
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from compatlab import host, processes
from compatlab.agent.inherited import UMASK
from compatlab.cache import Cache
from compatlab.errors import LabError
from compatlab.files import temporary_folder
from compatlab.model.cell import without_credentials
from compatlab.packages.index_settings import Connection, IndexConfig, read_config
from compatlab.packages.network import Network
from compatlab.packages.uv_settings import Table

# Finding uv reads these, and before Python 3.12 a second thread can see them half loaded.
sysconfig.get_config_vars()

_TIMEOUT = 3600
_HTTP = {"UV_HTTP_TIMEOUT": 12, "UV_HTTP_RETRIES": 2}
"""With these, a stalled index is given up in under a minute."""
_PASSED_ON = re.compile(
    r"HOME|TMPDIR|NETRC|SSH_AUTH_SOCK|SSL_\w+|GIT_(SSL|SSH|CONFIG)\w*|(?i:(https?|all|no)_proxy)"
    r"|UV_(HTTP_\w+|INDEX_\w+_(USERNAME|PASSWORD)|CREDENTIALS_DIR|(PYTHON|PYPY)_INSTALL_MIRROR)"
    r"|XDG_DATA_HOME|DEVELOPER_DIR|SDKROOT|RUSTUP_HOME|CARGO_HOME"
)
_FOR_KEYRINGS = re.compile(r"(XDG|DBUS|(PYTHON_)?KEYRING|AWS|AZURE|GOOGLE|CLOUDSDK|ARTIFACTS)_\w+")
_BUILD_ENVIRONMENT = re.compile(r"^DEBUG Installing `(.*)` in `(.*)`$", re.MULTILINE)


class UvResult(NamedTuple):
    ok: bool
    stdout: str
    stderr: str
    build_environments: tuple[dict[str, str], ...] = ()
    """For each source build that began, the version of each of its build dependencies."""


class Uv:
    def __init__(self, cache: Cache, network: Network, wheels: str | None = None) -> None:
        self._cache, self._network, self._wheels = cache, network, wheels

    @cached_property
    def config(self) -> IndexConfig:
        """The user's index settings. Raises `BadInput` for a file that cannot be read."""
        return read_config(self._wheels)

    @property
    def is_down(self) -> bool:
        """Whether the index did not answer, so that uv should work from its download cache."""
        return self._network.is_down("uv")

    def mark_down(self) -> None:
        self._network.mark_down("uv")

    def run(
        self,
        arguments: Sequence[str],
        *,
        stdin: str = "",
        files: Mapping[str, Table | str] | None = None,
        variables: Mapping[str, str] | None = None,
        offline: bool = False,
    ) -> UvResult:
        """Runs uv in a private temporary folder that holds `files`. Tables are written as TOML.

        URLs travel in those files, since a command line would show their credentials.
        """
        import tomlkit  # slow to import, and not every command needs uv
        from uv import find_uv_bin

        config = self.config
        environ = _variables(config.connection)
        environ["UV_CACHE_DIR"] = str(self._cache.downloads("uv"))
        if offline or self._network.offline:
            environ["UV_OFFLINE"] = "1"
        with temporary_folder("uv") as folder:
            for name, content in {"uv.toml": _settings(config), **(files or {})}.items():
                text = content if isinstance(content, str) else tomlkit.dumps(content)
                (folder / name).write_text(text, encoding="utf-8")
            try:
                done = processes.run(
                    [find_uv_bin(), *arguments, "--config-file=uv.toml", "--color=never"],
                    input=stdin.encode(),
                    env={**environ, **(variables or {})},
                    cwd=folder,
                    umask=UMASK,
                    capture_output=True,
                    timeout=_TIMEOUT,
                )
            except subprocess.TimeoutExpired:
                raise LabError(f"uv {arguments[0]} {arguments[1]} took more than an hour") from None
        if done.returncode < 0:
            raise LabError(f"uv was stopped by signal {-done.returncode}")
        stderr = without_credentials(done.stderr.decode(errors="replace"))
        installed = {place: listed for listed, place in _BUILD_ENVIRONMENT.findall(stderr)}
        return UvResult(
            done.returncode == 0,
            done.stdout.decode(errors="replace"),
            re.sub(r"(?m)^DEBUG .*\n", "", stderr),
            tuple(dict(re.findall(r"([\w.-]+)==([\w.!+-]+)", each)) for each in installed.values()),
        )


def http_setting(name: str) -> int:
    """Returns the user's value of UV_HTTP_TIMEOUT or UV_HTTP_RETRIES, or the lab's."""
    given = os.environ.get(name, "")
    return int(given) if given.isdecimal() else _HTTP[name]


def short_timeouts() -> dict[str, str]:
    """Returns the variables that make uv give up soon on a stalled index."""
    return {name: str(http_setting(name)) for name in _HTTP}


def _settings(config: IndexConfig) -> Table:
    connection = config.connection
    return {
        "find-links": list(config.find_links),
        "no-index": config.no_index,
        "index-strategy": config.strategy,
        "allow-insecure-host": list(connection.trusted_hosts),
        "system-certs": connection.system_certificates,
        "keyring-provider": "subprocess" if connection.keyring else "disabled",
        "index": [each.table for each in config.indexes],
    }


def _variables(connection: Connection) -> dict[str, str]:
    environ = {name: value for name, value in os.environ.items() if _PASSED_ON.fullmatch(name)}
    path = list(host.search_path())
    if connection.keyring and (keyring := shutil.which("keyring")):
        environ |= {key: value for key, value in os.environ.items() if _FOR_KEYRINGS.fullmatch(key)}
        path.append(os.path.dirname(keyring))  # it may be in a virtual environment
    for scheme, value in connection.proxies.items():
        environ[f"{scheme}_proxy"] = environ[f"{scheme.upper()}_PROXY"] = value
    certificates = {
        "SSL_CERT_FILE": connection.certificate,
        "SSL_CLIENT_CERT": connection.client_certificate,
    }
    return environ | {
        **{name: value for name, value in certificates.items() if value},
        "PATH": os.pathsep.join(path),
        "LANG": "C.UTF-8",
        "GIT_TERMINAL_PROMPT": "0",
        "UV_NO_WRAP": "1",
        "UV_NO_PROGRESS": "1",
        "UV_PREVIEW_FEATURES": "pylock",
        "RUST_LOG": "uv_dispatch=debug",  # nothing else tells which build dependencies it took
    }
