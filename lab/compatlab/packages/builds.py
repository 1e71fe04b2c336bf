"""Builds wheels from source, and caches each by all that went into it.

uv's own cache of built wheels ignores the compiler and the build dependencies. So every build gets
an empty one and a fresh copy of its source, and only the wheel is kept.
"""

import contextlib
import hashlib
import shutil
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec
from packaging.utils import InvalidWheelFilename, canonicalize_name, parse_wheel_filename

from compatlab import host
from compatlab.errors import LabError
from compatlab.model.availability import BuildFailed, NoWheel, Unavailable
from compatlab.model.case import digest
from compatlab.model.cell import without_credentials
from compatlab.packages import index, sources, uv, uv_errors
from compatlab.packages.context import Context
from compatlab.packages.index_settings import index_config
from compatlab.packages.lock import BuildPlan, Package, Target, Toolchain, pylock
from compatlab.packages.uv_settings import Table

_RECORD = "build.json"


class Record(NamedTuple):
    dependencies: dict[str, str]
    """The version of each package in the build's environment."""
    unpinned: list[str]
    """The `pkg` axes whose value the build's own requirements exclude."""


class Built(NamedTuple):
    wheel: Path
    identity: str
    record: Record

    @property
    def version(self) -> str:
        return str(parse_wheel_filename(self.wheel.name)[1])

    @property
    def is_pure(self) -> bool:
        return self.wheel.name.endswith("-none-any.whl")

    def table(self, name: str) -> Table:
        """Its entry in a pylock.toml."""
        with self.wheel.open("rb") as file:
            hashes = {"sha256": hashlib.file_digest(file, "sha256").hexdigest()}
        wheels = [{"url": self.wheel.as_uri(), "hashes": hashes}]
        return {"name": name, "version": self.version, "wheels": wheels}


def wheel_of(context: Context, package: Package, plan: BuildPlan, target: Target) -> Built:
    """Raises `BuildFailed` for a build that the cell asks for, and `NoWheel` for any other."""
    if package.name in plan.requested:
        plan = plan._replace(pins={n: pin for n, pin in plan.pins.items() if n != package.name})
    else:  # set-up, which the cell's axes must not break
        compiler = host.which("cc")
        toolchain = Toolchain(digest(compiler and host.stamp(compiler)), {})
        plan = plan._replace(pins={}, toolchain=toolchain)
    key = digest(
        package.name,
        package.content,
        target.identity,
        plan.toolchain and plan.toolchain.identity,
        sorted(map(without_credentials, plan.pins.values())),
        plan.cutoff,
        index_config(context),
    )
    try:
        return context.once(("build", key), lambda: _obtain(context, package, plan, target, key))
    except BuildFailed as failure:
        if package.name in plan.requested:
            raise
        raise unbuildable(package.name, failure.output) from None


def unbuildable(name: str, output: str) -> NoWheel:
    summary = f"{name} has no wheel, and its build failed; to test that build, add --build {name}"
    return NoWheel((name,), summary, output)


def as_measured(dependencies: Mapping[str, str]) -> dict[str, str]:
    return {f"build.{canonicalize_name(name)}": version for name, version in dependencies.items()}


def run_pinned(
    context: Context,
    arguments: Sequence[str],
    files: Mapping[str, Table | str],
    variables: Mapping[str, str],
    pins: Mapping[str, str],
    offline: bool,
) -> tuple[uv.Done, list[str]]:
    """Runs uv with `pins` on build dependencies. Returns those that it had to drop as well.

    A build that needs `numpy>=2` may well give a wheel that runs with the cell's numpy 1.26.
    """
    kept = dict(pins)
    while True:
        done = uv.run(
            context,
            [*arguments, *(["--build-constraints=build.txt"] if kept else [])],
            files={**files, "build.txt": "\n".join(kept.values())},
            variables=variables,
            offline=offline,
        )
        conflict = not done.ok and uv_errors.build_dependencies_conflict(done.stderr)
        blamed = kept.keys() & uv_errors.named_in(done.stderr) if conflict else set()
        if not blamed:
            return done, sorted(pins.keys() - kept.keys())
        kept = {name: pin for name, pin in kept.items() if name not in blamed}


def _obtain(context: Context, package: Package, plan: BuildPlan, target: Target, key: str) -> Built:
    """Reuses a wheel until the index has other files for one of its build dependencies."""

    def full_key(names: Iterable[str]) -> str:
        def state(name: str) -> str | None:
            before = None if name in plan.cutoff.exempt else plan.cutoff.time
            with contextlib.suppress(Unavailable):
                return index.state(context, name, before)
            return None

        return digest(key, {name: state(name) for name in names})

    memo = ("build dependencies", key)
    names = context.cache.recall(memo)
    entry = None if names is None else context.cache.find("build", full_key(names))
    if entry is None:
        scratch = context.cache.downloads("builds")
        scratch.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=scratch, ignore_cleanup_errors=True) as folder:
            with context.announce(f"building {package.name} {package.version}".strip()):
                wheel, record = _build(context, package, plan, target, Path(folder))

            def keep(place: Path) -> None:
                shutil.copy(wheel, place)
                (place / _RECORD).write_bytes(msgspec.json.encode(record))

            names = sorted(record.dependencies)
            entry = context.cache.obtain("build", full_key(names), f"build of {wheel.name}", keep)
        context.cache.remember(memo, names)
    record = msgspec.json.decode((entry.path / _RECORD).read_bytes(), type=Record)
    return Built(next(entry.path.glob("*.whl")), full_key(names), record)


def _build(
    context: Context, package: Package, plan: BuildPlan, target: Target, folder: Path
) -> tuple[Path, Record]:
    table, cache = dict(package.table), folder / "cache"
    if "directory" in table:
        source = sources.fresh_copy(Path(table["directory"]["path"]), folder / "source")
        table["directory"] = {"path": str(source)}
    arguments = ["pip", "install", "--requirements=pylock.toml", f"--target={folder}/installed"]
    arguments += [f"--python={target.python}", *target.flags, *plan.cutoff.flags]
    variables = {**dict(target.variables), **(plan.toolchain.variables if plan.toolchain else {})}
    variables["UV_CACHE_DIR"] = str(cache)
    if "vcs" in table:
        _share_clones(plan.resolver_cache, cache)
    offline = "uv" in context.unreachable
    done, unpinned = run_pinned(context, arguments, pylock(table), variables, plan.pins, offline)
    # The first is the package's own. Any others are those of its build dependencies.
    dependencies = done.build_environments[0] if done.build_environments else {}
    for wheel in cache.glob("sdists-*/**/*.whl"):
        with contextlib.suppress(InvalidWheelFilename):
            vendored = "src" in wheel.relative_to(cache).parts
            if not vendored and parse_wheel_filename(wheel.name)[0] == package.name:
                return wheel, Record(dependencies, unpinned)
    if done.ok:
        raise LabError(f"uv built {package.name}, but its wheel is not in uv's cache")
    failure = uv_errors.failure(done.stderr, package.name)
    if isinstance(failure, BuildFailed):
        raise BuildFailed(failure.output, as_measured(dependencies))
    raise failure


def _share_clones(resolver_cache: Path, cache: Path) -> None:
    """Lets a build use the git objects that resolving fetched, but none of the checkouts."""
    for clones in resolver_cache.glob("git-*"):
        (cache / clones.name).mkdir(parents=True)
        for name in ("db", "locks"):
            if (clones / name).is_dir():
                (cache / clones.name / name).symlink_to(clones / name)
