"""Packages for an interpreter that uv cannot start: an emulated one, or another machine's."""

import os
import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

from packaging.version import Version

from compatlab import host
from compatlab.machines.tree import Link, Tree
from compatlab.model.availability import BuildFailed, NoWheel, Unavailable
from compatlab.model.case import File, digest
from compatlab.model.outcome import Needs
from compatlab.model.status import Reason
from compatlab.packages import install as packages
from compatlab.packages import resolve, uv_errors
from compatlab.packages.context import Context
from compatlab.packages.install import Installed
from compatlab.packages.lock import Target, Toolchain
from compatlab.toolchains import python as pythons
from compatlab.toolchains.python import Interpreter

_MANYLINUX = (17, 28, *range(31, 41))
"""The releases of glibc that uv can choose wheels for."""
_SHEBANG = re.compile(rb"#![^\n]*(?:python|pypy)[^\n]*\n|#!/bin/sh\n'''exec' [^\n]*\n' '''\n")
_LONGEST_SHEBANG = 127


def install(
    context: Context,
    needs: Needs,
    python: Interpreter,
    facts: Mapping[str, str],
    *,
    private: str | None = None,
    constraints: Sequence[str] = (),
) -> tuple[Installed, tuple[str, ...]]:
    """A plain folder on this machine, and notes on how its packages were chosen."""
    if needs.build:
        raise _unbuildable(needs.build, needs)
    wanted = needs.packages or set(needs.requires) - {"refrt"}
    target = _target(context, python, facts) if wanted else Target("", "")
    target = target._replace(constraints=tuple(constraints))
    # A source is built here. That is as good as there if it comes out pure Python.
    builder = Toolchain("pure", {}) if resolve.builds_from_source(needs) else None
    try:
        lock = resolve.resolve(context, needs, target, builder)
        installed = packages.install(context, lock, target, venv=False, private=private)
    except BuildFailed as failure:
        name = uv_errors.failed_build(failure.output) or "a package"
        raise _unbuildable((name,), needs, failure.output) from None
    except NoWheel as failure:
        if not failure.has_source:
            raise
        raise _unbuildable(failure.names, needs, failure.output) from None
    return installed, installed.notes


def venv(installed: Installed, python: Interpreter, folder: str, sh: str | None) -> Tree:
    """A virtual environment that will work at `folder`, beside that interpreter."""
    settings = (
        f"home = {os.path.dirname(python.executable)}\n"
        f"include-system-site-packages = false\nversion = {python.version}\n"
    )
    tree: Tree = {
        "pyvenv.cfg": File(settings.encode()),
        site_packages(python): installed.folder,
    }
    for path in sorted(installed.folder.glob("bin/*")):
        tree[f"bin/{path.name}"] = _program(path, f"{folder}/bin/python", sh)
    tree["bin/python"] = Link(python.executable)
    return tree | {f"bin/{name}": Link("python") for name in ("python3", _name(python))}


def site_packages(python: Interpreter) -> str:
    return f"lib/{_name(python)}{'t' * python.free_threaded}/site-packages"


def wheel_platform(facts: Mapping[str, str]) -> str:
    """uv's name for the kind of machine."""
    arch, libc = facts["arch"], facts.get("libc", "")
    if arch in ("x86_64", "aarch64"):
        if facts["os"] == "macos":
            return f"{arch}-apple-darwin"
        if libc == "bionic":
            return f"{arch}-linux-android"
        if libc.startswith("musl"):
            return f"{arch}-unknown-linux-musl"
        if libc.startswith("glibc-"):
            minor = Version(libc.removeprefix("glibc-")).minor
            if fitting := [each for each in _MANYLINUX if each <= minor]:
                return f"{arch}-manylinux_2_{fitting[-1]}"
    kind = " ".join(filter(None, [facts["os"], arch, libc]))
    raise Unavailable(Reason.NO_WHEEL, f"uv cannot choose wheels for {kind}")


def _target(context: Context, python: Interpreter, facts: Mapping[str, str]) -> Target:
    """uv reads the kind of interpreter from one that it can start, and the rest from flags."""
    version = Version(python.version).base_version
    flags = (f"--python-version={version}", f"--python-platform={wheel_platform(facts)}")
    stand_in = pythons.interpreter(context, "system")
    kinds = {(each.implementation, each.free_threaded) for each in (python, stand_in)}
    if kinds != {("cpython", False)}:
        alike = python.value.replace(python.version, _series(python))
        stand_in = pythons.interpreter(context, alike)
    variables = _macos_release(facts)
    identity = digest(python.value, flags, variables, host.stamp(stand_in.executable))
    return Target(stand_in.executable, identity, flags, variables)


def _macos_release(facts: Mapping[str, str]) -> tuple[tuple[str, str], ...]:
    """The variable without which uv chooses wheels for macOS 13."""
    found = re.match(r"macOS (\d+)(\.\d+)?", facts.get("os.release", ""))
    if not found:
        return ()
    release = f"{found[1]}{found[2] or '.0'}"
    # A Python that was linked with an old SDK is told 10.16 by every release from 11 on.
    return (("MACOSX_DEPLOYMENT_TARGET", "11.0" if release == "10.16" else release),)


def _series(python: Interpreter) -> str:
    return ".".join(python.version.split(".")[:2])


def _name(python: Interpreter) -> str:
    return f"{'pypy' if python.implementation == 'pypy' else 'python'}{_series(python)}"


def _program(path: Path, python: str, sh: str | None) -> File | Path:
    """uv's console scripts name the interpreter that stood in."""
    content = path.read_bytes() if path.is_file() else b""
    found = _SHEBANG.match(content)
    if not found:
        return path
    start = f"#!{python}\n"
    if sh and (" " in python or len(start.encode()) > _LONGEST_SHEBANG):
        start = f"#!{sh}\n'''exec' {shlex.quote(python)} \"$0\" \"$@\"\n' '''\n"
    return File(start.encode() + content[found.end() :], executable=True)


def _unbuildable(names: tuple[str, ...], needs: Needs, output: str = "") -> NoWheel:
    what = " and ".join(names)
    summary = f"the lab cannot build {what} from source for {needs.platform}; give it a wheel"
    return NoWheel(names, summary, output)
