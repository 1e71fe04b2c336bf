"""Asks a local project's build backend for its metadata, without building it where it can."""

import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import msgspec

from compatlab import processes
from compatlab.errors import LabError
from compatlab.files import temporary_folder
from compatlab.model.availability import BuildFailed
from compatlab.packages import snapshots
from compatlab.packages.build_environment import build_environment
from compatlab.packages.uv import Builds

if TYPE_CHECKING:
    from compatlab.packages.services import Services

_TIMEOUT = 1800
_CALL = """
import functools, glob, importlib, json, os, sys, zipfile

question, out, name, *folders = sys.argv[1:]
sys.path[:0] = map(os.path.abspath, folders)
module, _, inner = name.partition(":")
backend = functools.reduce(getattr, filter(None, inner.split(".")), importlib.import_module(module))
if question == "requires":
    answer = getattr(backend, "get_requires_for_build_wheel", list)()
elif hasattr(backend, "prepare_metadata_for_build_wheel"):
    folder = backend.prepare_metadata_for_build_wheel(out)
    answer = open(os.path.join(out, folder, "METADATA"), encoding="utf-8").read()
else:
    wheel = zipfile.ZipFile(os.path.join(out, backend.build_wheel(out)))
    (file,) = (n for n in wheel.namelist() if n.count("/") == 1 and n.endswith("-info/METADATA"))
    answer = wheel.read(file).decode()
with open(os.path.join(out, "answer.json"), "w") as file:
    json.dump(answer, file)
"""


class BuildSystem(NamedTuple):
    """A `[build-system]` table. The defaults are those for a project without one."""

    requires: Sequence[str] = ("setuptools>=40.8.0",)
    backend: str = "setuptools.build_meta:__legacy__"
    path: Sequence[str] = ()


def metadata_of(services: "Services", project: Path, system: BuildSystem) -> str:
    """Return the text of a project's METADATA file. Raises `BuildFailed` with what was printed."""
    snapshot = services.snapshots.take(project, "tests")
    key = ("metadata", snapshot.path.name, sys.version)
    if (known := services.cache.recall(key)) is not None:
        return str(known)
    with (
        services.announce(f"reading the metadata of {project.name}"),
        temporary_folder("build") as folder,
    ):
        source = snapshots.fresh_copy(snapshot.path, folder / "source")
        _uv(services, ["venv", "--no-project", f"--python={sys.executable}", f"{folder}/env"])
        _install(services, folder, system.requires)
        _install(services, folder, msgspec.json.decode(_ask("requires", source, system)))
        text = msgspec.json.decode(_ask("metadata", source, system), type=str)
    services.cache.remember(key, text)
    return text


def _install(services: "Services", folder: Path, requirements: Sequence[str]) -> None:
    if requirements:
        arguments = ["pip", "install", f"--python={folder}/env", "--requirements=-"]
        _uv(services, arguments, "\n".join(requirements))


def _uv(services: "Services", arguments: list[str], stdin: str = "") -> None:
    done = services.uv.run(arguments, stdin=stdin, builds=Builds(others=True))
    if not done.ok:
        said = " ".join(done.stderr.split())
        raise LabError(f"cannot install what the project's [build-system] requires: {said}")


def _ask(question: str, source: Path, system: BuildSystem) -> bytes:
    folder, programs = source.parent, source.parent / "env" / "bin"
    command = [str(programs / "python"), "-I", "-c", _CALL, question, str(folder), system.backend]
    variables = build_environment()
    variables["PATH"] = os.pathsep.join([str(programs), variables["PATH"]])
    try:
        done = processes.run(
            [*command, *system.path],
            input=b"",
            env=variables,
            cwd=source,
            capture_output=True,
            timeout=_TIMEOUT,
        )
    except subprocess.TimeoutExpired:
        raise BuildFailed(f"the build backend did not answer in {_TIMEOUT} s", {}) from None
    answer = folder / "answer.json"
    if done.returncode or not answer.exists():
        printed = (done.stdout + done.stderr).decode(errors="replace")
        raise BuildFailed(printed.replace(f"{source}/", ""), {})
    content = answer.read_bytes()
    answer.unlink()
    return content
