"""Finds the interpreter that a `python` value names, and measures it."""

import inspect
import json
import os
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

import msgspec
from msgspec import Struct
from packaging.version import Version

from compatlab import axes, host
from compatlab.axes import Release
from compatlab.axes.selector import fits_value
from compatlab.model.availability import Unavailable
from compatlab.model.status import Reason
from compatlab.packages import conda, uv
from compatlab.packages.context import Context
from compatlab.toolchains import macho

OLDEST = Version("3.8")
"""uv builds no environment for anything older."""

_DESCRIBE = """
import json, os, sys, sysconfig
executable = os.path.realpath(getattr(sys, "_base_executable", "") or sys.executable)
print(json.dumps({
    "executable": executable,
    "version": "%d.%d.%d" % sys.version_info[:3]
        + {"alpha": "a%d", "beta": "b%d", "candidate": "rc%d", "final": "%.0s"}[sys.version_info[3]]
        % sys.version_info[4],
    "implementation": sys.implementation.name,
    "free_threaded": bool(sysconfig.get_config_var("Py_GIL_DISABLED")),
    "conda": os.path.isdir(os.path.join(sys.base_prefix, "conda-meta")),
    "build": " ".join(sys.version.split()),
    "sdk": linked_sdk(executable, os.uname().machine),
}))
"""
PROBE = inspect.getsource(macho) + _DESCRIBE
"""Prints an `Interpreter`, on any machine."""


class Interpreter(Struct, frozen=True):
    executable: str
    version: str
    implementation: str
    free_threaded: bool
    conda: bool
    build: str
    sdk: str | None = None
    """On macOS, the SDK that it was linked with. Metal behaves as it did under that SDK."""

    @property
    def value(self) -> str:
        """As the axis spells it, to the patch release."""
        prefix = "" if self.implementation == "cpython" else self.implementation
        return f"{prefix}{self.version}{'t' if self.free_threaded else ''}"

    @property
    def measured(self) -> dict[str, str]:
        origin = {"python.origin": "conda"} if self.conda else {}
        sdk = {"python.sdk": self.sdk} if self.sdk else {}
        return {"python": self.value, "python.build": self.build, **origin, **sdk}

    def answers_to(self, value: str) -> bool:
        names = [self.value, f"conda-{self.value}"] if self.conda else [self.value]
        return value == "system" or any(fits_value("python", value, name) for name in names)


def interpreter(context: Context, value: str) -> Interpreter:
    return context.once(("python", value), lambda: _find(context, value))


def on_host(context: Context, name: str = "p[yp]*") -> list[Interpreter]:
    """The interpreters that this machine has, newest first, conda's builds last."""
    found = {each.executable: each for path in _programs(name) if (each := _probe(context, path))}
    return sorted(found.values(), key=lambda i: (not i.conda, Version(i.version)), reverse=True)


def conda_specs(release: Release) -> list[str]:
    """What to ask of conda-forge for a value of the axis."""
    assert release.version
    major, minor = release.version.release[:2]
    if release.family == "pypy":
        return [f"pypy{major}.{minor}"]
    exact = len(release.version.release) > 2
    abi = f"cp{major}{minor}{'t' if 'free-threaded' in release.family else ''}"
    return [
        f"python =={release.version}" if exact else f"python {major}.{minor}.*",
        f"python_abi {major}.{minor}.* *_{abi}",
    ]


def program_name(release: Release) -> str:
    assert release.version
    series = ".".join(map(str, release.version.release[:2]))
    return f"{'pypy' if release.family == 'pypy' else 'python'}{series}"


def _find(context: Context, value: str) -> Interpreter:
    if value == "system":
        return _system(context)
    release = axes.split("python", value)
    if not release or not release.version:
        raise Unavailable(Reason.NETWORK, f"the releases in python={value} cannot be looked up")
    if release.version < OLDEST:
        raise Unavailable(Reason.NO_TOOL, f"cells need Python {OLDEST} or later, not {value}")
    name = program_name(release)
    for found in on_host(context, f"{name}*"):
        if found.answers_to(value):
            return found
    if (own := interpreter(context, "system")).answers_to(value):
        return own

    folder = conda.cached(context, conda_specs(release))
    if folder is None and not release.family.startswith("conda"):
        folder = _from_uv(context, value, release)
    folder = folder or conda.prefix(context, f"Python {value}", conda_specs(release))
    for path in sorted([*folder.glob(f"bin/{name}"), *folder.glob(f"*/bin/{name}*")]):
        if (fetched := _probe(context, path)) and fetched.answers_to(value):
            return fetched
    raise Unavailable(Reason.NO_TOOL, f"what was fetched as Python {value} is not it, or won't run")


def _system(context: Context) -> Interpreter:
    """The `python3` on PATH, seen through any virtual environment; else the lab's own."""
    for path in filter(None, (shutil.which("python3"), sys.executable)):
        if (found := _probe(context, Path(path))) and Version(found.version) >= OLDEST:
            return found
    raise Unavailable(Reason.NO_TOOL, "the system's Python does not start")


def _from_uv(context: Context, value: str, release: Release) -> Path | None:
    """uv's builds come first, since they are closest to an ordinary CPython."""

    def build(folder: Path) -> None:
        request = f"pypy@{release.version}" if release.family == "pypy" else value
        if context.offline or "uv-python" in context.unreachable:
            raise Unavailable(Reason.NETWORK, "uv's interpreters are out of reach")
        with context.announce(f"looking for Python {value} through uv"):
            arguments = ["python", "install", request, "--no-bin", "--install-dir", str(folder)]
            done = uv.run(context, arguments, variables={"UV_HTTP_RETRIES": "0"})
        if not done.ok:
            if "No download found" not in done.stderr:
                context.unreachable.add("uv-python")
            raise Unavailable(Reason.NO_TOOL, done.stderr)

    try:
        return context.cache.obtain("python", value, f"Python {value}", build, hardlinked=True).path
    except Unavailable:
        return None


def _programs(name: str) -> Iterator[Path]:
    """Version managers' own folders stand in for their shims, which refuse inactive versions."""
    home = Path.home()
    data = Path(os.environ.get("XDG_DATA_HOME") or home / ".local/share")
    managed = [
        Path(os.environ.get("PYENV_ROOT") or home / ".pyenv") / "versions",
        Path(os.environ.get("UV_PYTHON_INSTALL_DIR") or data / "uv/python"),
        home / ".asdf/installs/python",
        data / "mise/installs/python",
    ]
    folders = [Path(each) for each in host.search_path() if not each.endswith("/shims")]
    folders += [Path(os.path.realpath(sys.executable)).parent]
    folders += [folder for root in managed for folder in _matches(root, "*/bin")]
    for folder in folders:
        for path in _matches(folder, name):
            release = axes.split("python", path.name)
            if release and release.version and release.version >= OLDEST:
                yield path


def _matches(folder: Path, pattern: str) -> list[Path]:
    return sorted(folder.glob(pattern)) if os.access(folder, os.R_OK | os.X_OK) else []


def _probe(context: Context, path: Path) -> Interpreter | None:
    def ask() -> object:
        printed = host.output_of([str(path), "-I", "-c", PROBE])
        return json.loads(printed) if printed else None

    try:
        if not host.is_binary(str(path)):
            return msgspec.convert(ask(), Interpreter)
        key = ("interpreter", PROBE, host.stamp(str(path)))
        if not (known := context.cache.recall(key)):
            context.cache.remember(key, known := ask())
        return msgspec.convert(known, Interpreter)
    except (OSError, ValueError, msgspec.ValidationError):
        return None
