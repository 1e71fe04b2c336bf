"""What this machine has, what it can fetch, and what is broken."""

import os
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

from compatlab import host
from compatlab.axes.place import DEVICES, PLATFORMS
from compatlab.config.lab import Lab
from compatlab.devices import device
from compatlab.errors import LabError
from compatlab.machines import platform
from compatlab.model.availability import Finding, Refused, Unavailable
from compatlab.packages import conda, index, uv
from compatlab.packages.context import Context
from compatlab.toolchains import cc, python

_LOW_DISK = 2 << 30


def checks(context: Context, lab: Lab) -> dict[str, Callable[[], list[Finding]]]:
    """Each heading of `doctor`, and the work that fills it."""
    devices = {module: name for name, module in DEVICES.items()}.values()
    platforms = {kind.module: name for name, kind in PLATFORMS.items()}.values()
    return {
        "The lab": lambda: [_files(lab), *_folders(context), _uv(context), _git()],
        "Sources": lambda: [_index(context), _conda(context)],
        "Interpreters": lambda: _interpreters(context),
        "Compilers": lambda: _compilers(context),
        "Devices": lambda: [each for name in devices for each in device(name).findings(context)],
        "Platforms": lambda: [f for name in platforms for f in platform(name).findings(context)],
    }


def _files(lab: Lab) -> Finding:
    try:
        cases = lab.cases()
        profiles = [lab.profile(name) for name in lab.profile_paths()]
    except LabError as error:
        return Finding("files", "broken", str(error), "correct that file")
    return Finding(
        "files", "present", f"{len(cases)} cases and {len(profiles)} profiles in {lab.root}"
    )


def _folders(context: Context) -> list[Finding]:
    return [
        _folder("cache", context.cache.root, "set COMPATLAB_CACHE to another folder"),
        _folder("scratch", Path(tempfile.gettempdir()), "set TMPDIR to another folder"),
    ]


def _folder(name: str, path: Path, remedy: str) -> Finding:
    try:
        path.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=path) as file:
            os.chmod(file.name, 0o700)
            runs_programs = os.access(file.name, os.X_OK)
    except OSError as error:
        return Finding(name, "broken", f"{path}: {error.strerror}", remedy)
    free = shutil.disk_usage(path).free
    detail = f"{path}, {free / 2**30:.1f} GiB free"
    if not runs_programs:
        return Finding(name, "broken", f"{path} is mounted noexec", remedy)
    if free < _LOW_DISK:
        return Finding(name, "broken", detail, f"run `compatlab cache prune --all`, or {remedy}")
    return Finding(name, "present", detail)


def _uv(context: Context) -> Finding:
    try:
        return Finding("uv", "present", uv.run(context, ["--version"]).stdout.strip())
    except OSError as error:
        return Finding("uv", "broken", str(error), "install compatlab again")


def _git() -> Finding:
    if version := host.output_of(["git", "--version"]):
        return Finding("git", "present", version.strip())
    return Finding("git", "absent", "packages from git URLs are unavailable", "install git")


def _index(context: Context) -> Finding:
    try:
        index.releases(context, "pip")
    except Unavailable as failure:
        remedy = "check the network and the index settings of uv or pip, or run with --wheels DIR"
        return Finding("packages", "absent", failure.summary, remedy)
    except Refused as failure:
        return Finding("packages", "broken", str(failure), "renew the index's token or password")
    return Finding("packages", "present", "the package index answers")


def _conda(context: Context) -> Finding:
    try:
        context.once("conda answers", lambda: conda.versions(context, ["python"]))
    except (Unavailable, LabError):
        remedy = "check the network, or set COMPATLAB_CONDA_CHANNEL to a mirror"
        return Finding("conda-forge", "absent", "out of reach, so nothing can be fetched", remedy)
    return Finding("conda-forge", "present", "it answers")


def _others(context: Context, detail: str) -> Finding:
    if _conda(context).state == "present":
        return Finding("others", "fetchable", detail)
    return Finding("others", "absent", "only those that are in the cache")


def _interpreters(context: Context) -> list[Finding]:
    own = python.interpreter(context, "system")
    found = [Finding("system", "present", f"{own.value} at {own.executable}")]
    for each in python.on_host(context):
        found.append(Finding("conda-" * each.conda + each.value, "present", each.executable))
    return [*found, _others(context, "CPython, free-threaded builds, PyPy and conda's builds")]


def _compilers(context: Context) -> list[Finding]:
    try:
        found = [Finding("system", "present", cc.compiler(context, "system").value)]
    except Unavailable as failure:
        remedy = "xcode-select --install" if host.system() == "macos" else "install gcc or clang"
        found = [Finding("system", "absent", failure.summary, remedy)]
    found += [Finding(each.value, "present", each.command[0]) for each in cc.on_host(context)]
    return [*found, _others(context, "clang, and on Linux gcc, by release")]
