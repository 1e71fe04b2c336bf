"""Installs resolved packages into a cached folder that many cells share."""

import hashlib
import shutil
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import NamedTuple

from packaging.utils import canonicalize_name

from compatlab.agent.fingerprint import make_room_for_bytecode
from compatlab.agent_client import startup_files
from compatlab.errors import LabError
from compatlab.model.availability import BuildFailed, NoWheel
from compatlab.model.case import digest
from compatlab.packages import builds, uv, uv_errors
from compatlab.packages.builds import Built
from compatlab.packages.context import Context
from compatlab.packages.lock import Lock, Target, pylock

_REFRT = Path(__file__).parents[2] / "refrt"


class Installed(NamedTuple):
    folder: Path
    seal: str
    identity: str
    measured: dict[str, str]
    notes: tuple[str, ...] = ()


def install(
    context: Context, lock: Lock, target: Target, *, venv: bool = True, private: str | None = None
) -> Installed:
    """A virtual environment, or else a plain folder for a foreign interpreter's PYTHONPATH."""
    built = _build_sources(context, lock, target)
    contents = [
        (each.name, built[each.name].identity if each.name in built else each.content)
        for each in lock.packages
    ]
    refrt = lock.refrt and refrt_state()
    identity = digest(contents, lock.measured, target.identity, refrt, startup_files())
    key = (identity, target, venv)

    def build(folder: Path) -> None:
        if venv:
            made = uv.run(context, ["venv", "--no-project", "--python", target.python, str(folder)])
            if not made.ok:
                raise LabError(f"cannot make an environment: {' '.join(made.stderr.split())}")
        if lock.packages:
            place = [f"--python={folder}/bin/python"]
            if not venv:
                place = [f"--target={folder}", f"--python={target.python}", *target.flags]
            with context.announce(f"installing {lock.label}"):
                _pip_install(context, lock, built, place, dict(target.variables))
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
        return Installed(entry.path, entry.seal, identity, measured | _build_dependencies(built))

    installed = context.once(("env", key, private), obtain)
    return installed._replace(notes=lock.notes + _build_notes(lock, built))


def _build_sources(context: Context, lock: Lock, target: Target) -> dict[str, Built]:
    built = {}
    for package in lock.packages:
        if not package.needs_build:
            continue
        try:
            wheel = built[package.name] = builds.wheel_of(context, package, lock.builds, target)
        except BuildFailed as failure:
            pins = {f"pkg.{each.name}": each.version for each in lock.packages if each.from_index}
            raise BuildFailed(
                failure.output, {**pins, **lock.measured, **failure.measured}
            ) from None
        if target.flags and not wheel.is_pure:
            raise NoWheel((package.name,), f"{package.name} has compiled code and no wheel")
    return built


def _build_dependencies(built: Mapping[str, Built]) -> dict[str, str]:
    """The `build.NAME` entries. One lists several versions if the builds differed in it."""
    versions: dict[str, dict[str, None]] = {}
    for each in built.values():
        for key, version in builds.as_measured(each.record.dependencies).items():
            versions.setdefault(key, {})[version] = None
    return {key: " and ".join(listed) for key, listed in sorted(versions.items())}


def _build_notes(lock: Lock, built: Mapping[str, Built]) -> tuple[str, ...]:
    notes = [
        f"{name} {each.version} has no wheel, so it was built from source"
        for name, each in built.items()
        if name not in lock.builds.requested
    ]
    notes += [
        f"the build requirements of {name} exclude this pkg.{axis}, so it was built with another"
        for name, each in built.items()
        for axis in each.record.unpinned
    ]
    return tuple(notes)


def _pip_install(
    context: Context,
    lock: Lock,
    built: Mapping[str, Built],
    flags: list[str],
    variables: Mapping[str, str],
) -> None:
    tables = (
        built[it.name].table(it.name) if it.name in built else it.table for it in lock.packages
    )
    files = pylock(*tables)
    # Copies, not hard links: a script that writes to its packages must not reach uv's cache.
    arguments = ["pip", "install", "--requirements=pylock.toml", "--link-mode=copy", *flags]
    offline = context.offline or "uv" in context.unreachable
    # uv's cache may hold an older file of the same name, which the lock's hash then rejects.
    for cache_flags in ([], *([] if offline else [["--refresh"]]), ["--no-cache"]):
        done = uv.run(
            context, arguments + cache_flags, files=files, variables=variables, offline=offline
        )
        if done.ok:
            return
        if "Hash mismatch" not in done.stderr:
            raise uv_errors.failure(done.stderr, lock.label)
    raise LabError(
        f"cannot install {lock.label}: a file does not have the hash that its index gave; "
        "run again if it was just replaced"
    )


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
