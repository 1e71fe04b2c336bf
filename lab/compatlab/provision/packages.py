"""Installs resolved packages into a cached folder that many cells share."""

import hashlib
import shutil
from functools import cache
from pathlib import Path
from typing import NamedTuple

from packaging.utils import canonicalize_name

from compatlab.agent import startup_files
from compatlab.errors import LabError
from compatlab.incell.seal import make_room_for_bytecode
from compatlab.model.case import digest
from compatlab.provision import uv
from compatlab.provision.context import Context
from compatlab.provision.failures import BuildFailed
from compatlab.provision.resolve import Lock, Target

_REFRT = Path(__file__).parents[2] / "refrt"


class Installed(NamedTuple):
    folder: Path
    seal: str
    identity: str
    measured: dict[str, str]


def install(
    context: Context, lock: Lock, target: Target, *, venv: bool = True, private: str | None = None
) -> Installed:
    """A virtual environment, or else a plain folder for a foreign interpreter's PYTHONPATH."""
    identity = digest(lock.identity, lock.refrt and refrt_state(), startup_files())
    key = (identity, target, venv)

    def build(folder: Path) -> None:
        if venv:
            made = uv.run(context, ["venv", "--no-project", "--python", target.python, str(folder)])
            if not made.ok:
                raise LabError(f"cannot make an environment: {' '.join(made.stderr.split())}")
        if lock.lines:
            place = [f"--python={folder}/bin/python"] if venv else [f"--target={folder}"]
            flags = lock.flags[2:] if venv else lock.flags
            with context.announce(f"installing {lock.label}"):
                _pip_install(context, lock, [*place, *flags])
        if lock.refrt:
            ignore = shutil.ignore_patterns("__pycache__")
            shutil.copytree(_REFRT, _site(folder, venv) / "refrt", ignore=ignore)
        for name, text in startup_files().items():
            (_site(folder, venv) / name).write_text(text, encoding="utf-8")
        make_room_for_bytecode(str(folder))

    def obtain() -> Installed:
        label = f"environment with {lock.label}{' and refrt' * lock.refrt}"
        entry = context.cache.obtain("env", key, label, build, private=private)
        measured = _versions(_site(entry.path, venv)) | dict(lock.measured)
        if lock.refrt:
            measured["source.refrt"] = refrt_state()
        return Installed(entry.path, entry.seal, identity, measured)

    return context.once(("env", key, private), obtain)


def _pip_install(context: Context, lock: Lock, flags: list[str]) -> None:
    # Copies, not hard links: a script that writes to its packages must not reach uv's cache.
    arguments = ["pip", "install", "-r", "-", "--no-deps", "--link-mode=copy", *flags]
    offline = "uv" in context.unreachable
    text = "\n".join(lock.lines)
    done = uv.run(context, arguments, stdin=text, variables=lock.variables, offline=offline)
    if done.ok:
        return
    failure = uv.failure(done.stderr, lock.label)
    if isinstance(failure, BuildFailed):
        pins = [line.partition("==") for line in lock.lines if " @ " not in line]
        failure.measured = {f"pkg.{name}": version for name, _, version in pins} | {**lock.measured}
    raise failure


def _site(folder: Path, venv: bool) -> Path:
    return next(folder.glob("lib/*/site-packages")) if venv else folder


def _versions(site: Path) -> dict[str, str]:
    """Read from what was installed, not from what was asked for."""
    found = (path.stem.partition("-") for path in site.glob("*.dist-info"))
    return dict(sorted((f"pkg.{canonicalize_name(name)}", version) for name, _, version in found))


@cache
def refrt_state() -> str:
    total = hashlib.sha256()
    for path in sorted(_REFRT.rglob("*")):
        if path.is_file() and "__pycache__" not in path.parts:
            total.update(path.relative_to(_REFRT).as_posix().encode() + path.read_bytes())
    return total.hexdigest()[:16]
