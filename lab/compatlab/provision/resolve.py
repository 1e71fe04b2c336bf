"""From what a cell asks for to the exact packages that it gets."""

import os
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from compatlab.model import axes
from compatlab.model.axes.package import is_path, is_url
from compatlab.model.case import digest
from compatlab.model.cell import without_credentials
from compatlab.model.outcome import Needs
from compatlab.model.status import Reason
from compatlab.provision import index, sources, uv
from compatlab.provision.context import Context
from compatlab.provision.failures import BuildFailed, Unavailable
from compatlab.provision.index_config import index_config

OFFLINE_NOTE = "the index was out of reach, so packages were resolved from the download cache"


class Target(NamedTuple):
    """The interpreter that packages are for."""

    python: str
    """An interpreter that runs here."""
    identity: str
    flags: tuple[str, ...] = ()
    """For a foreign interpreter: `--python-version` and `--python-platform`."""


class Toolchain(NamedTuple):
    """What builds packages from source."""

    identity: str
    variables: Mapping[str, str]


class Lock(NamedTuple):
    lines: tuple[str, ...]
    refrt: bool
    flags: tuple[str, ...]
    """What uv is told again when it installs."""
    variables: Mapping[str, str]
    measured: Mapping[str, str]
    """The commit or file hash of each package that is no release."""
    identity: str
    notes: tuple[str, ...] = ()

    @property
    def label(self) -> str:
        return ", ".join(line.partition(" @")[0] for line in self.lines) or "no packages"


def builds_from_source(needs: Needs) -> bool:
    direct = [value for _, value in needs.packages if is_path(value) or is_url(value)]
    direct += [url for each in needs.requires if (url := Requirement(each).url)]
    return bool(needs.build) or any(not value.endswith(".whl") for value in direct)


def resolve(context: Context, needs: Needs, target: Target, toolchain: Toolchain | None) -> Lock:
    """Asks the index on every run, so that no environment goes stale.

    `toolchain` is needed where `builds_from_source` says so.
    """
    key = (needs.packages, needs.requires, needs.build, needs.as_of, target)
    key_with_tools = ("lock", *key, toolchain and toolchain.identity)
    return context.once(key_with_tools, lambda: _resolve(context, needs, target, toolchain))


def _resolve(context: Context, needs: Needs, target: Target, toolchain: Toolchain | None) -> Lock:
    tools = digest(target.identity, toolchain and toolchain.identity)[:12]
    asked = [Requirement(each) for each in needs.requires]
    refrt = any(canonicalize_name(each.name) == "refrt" for each in asked)
    asked = [each for each in asked if canonicalize_name(each.name) != "refrt"]
    measured: dict[str, str] = {}
    for each in asked:
        if each.url and each.url.startswith("file:"):  # its files may change under the same name
            place = str(index.local_path(each.url))
            each.url = _requirement(
                context, canonicalize_name(each.name), place, tools, measured
            ).url
    asked += [_requirement(context, *pair, tools, measured) for pair in needs.packages]
    built = {*needs.build, *(each.name for each in asked if each.url and ".whl" not in each.url)}
    present = {canonicalize_name(each.name) for each in asked}
    asked += [Requirement(name) for name in needs.build if name not in present]

    flags = ("--python", target.python, *target.flags, "--only-binary=:all:")
    flags += tuple(f"--no-binary={name}" for name in sorted(built))
    variables: dict[str, str] = {}
    if toolchain:
        # uv's cache of built wheels ignores the compiler, so each compiler has a cache of its own.
        cache = context.cache.downloads("builds") / tools
        variables = {**toolchain.variables, "UV_CACHE_DIR": str(cache)}
        if needs.as_of:  # the build's own requirements are of that date too
            flags += _dates(context, needs, asked)
    lines: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    if asked:
        dated = flags if toolchain else flags + _dates(context, needs, asked)
        try:
            lines, notes = _compile(context, asked, dated, variables, target)
        except BuildFailed as failure:
            raise BuildFailed(failure.output, measured) from None
    resolved = {canonicalize_name(Requirement(line).name) for line in lines}
    for name in dict(needs.packages).keys() - resolved:  # uv goes by a project's own name
        raise Unavailable(Reason.NO_RELEASE, f"what pkg.{name} points to is not the package {name}")
    identity = digest(
        [line.partition(" @ file:")[0] for line in map(without_credentials, lines)],
        measured,
        sorted(built),
        tools,
        _origin(context, lines),
    )
    return Lock(lines, refrt, flags, variables, measured, identity, notes)


def _requirement(
    context: Context, name: str, value: str, tools: str, measured: dict[str, str]
) -> Requirement:
    if value.startswith("file:") and sources.is_archive(value):
        value = str(index.local_path(value))
    if is_path(value) or value.startswith("~/"):
        path, measured[f"source.{name}"] = sources.snapshot(
            context, Path(value).expanduser(), tools
        )
        return Requirement(f"{name} @ {path.as_uri()}")
    if is_url(value):
        url = sources.with_credentials(context, value)
        if not sources.is_archive(value):
            url = sources.pin_git_url(url)
            measured[f"source.{name}"] = sources.split_git_url(url)[1] or ""
        return Requirement(f"{name} @ {url}")
    if axes.split(f"pkg.{name}", value) is None:
        summary = f"the index is out of reach, so {name} {value} cannot be looked up"
        raise Unavailable(Reason.NETWORK, summary)
    return Requirement(f"{name}=={value}")


def _dates(context: Context, needs: Needs, asked: list[Requirement]) -> tuple[str, ...]:
    """A date limits what is chosen freely. A release that is asked for by number is exempt."""
    if needs.as_of is None:
        return ()
    if needs.as_of == "release":
        dates = [_uploaded(context, name, value) for name, value in needs.packages]
        if not any(dates):
            return ()
        day = max(filter(None, dates)).date()
    else:
        day = datetime.fromisoformat(needs.as_of).date()
    exact = sorted({each.name for each in asked if _is_exact(each)})
    return (
        f"--exclude-newer={day + timedelta(days=1)}T00:00:00Z",
        *(f"--exclude-newer-package={name}=false" for name in exact),
    )


def _uploaded(context: Context, name: str, value: str) -> datetime | None:
    if axes.split(f"pkg.{name}", value) is None:
        return None
    for release in index.releases(context, name):
        if release.version == Version(value):
            if release.uploaded is None:
                summary = f"the index gives no date for {name} {value}; use --as-of with a date"
                raise Unavailable(Reason.NO_RELEASE, summary)
            return release.uploaded.astimezone(UTC)
    return None


def _is_exact(requirement: Requirement) -> bool:
    return any(each.operator == "==" and "*" not in each.version for each in requirement.specifier)


def _compile(
    context: Context,
    asked: list[Requirement],
    flags: tuple[str, ...],
    variables: Mapping[str, str],
    target: Target,
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The pinned requirements, and notes on how they came about."""
    text = "\n".join(map(str, asked))
    memo = ("lock", without_credentials(text), flags, target.identity, index_config(context))
    pinned = {f"{canonicalize_name(r.name)}{r.specifier}" for r in asked if _is_exact(r)}
    if (known := context.cache.recall(memo)) and set(known) <= pinned:
        return tuple(known), ()  # every package is pinned, so the index has no say

    def attempt(offline: bool) -> tuple[str, ...]:
        arguments = ["pip", "compile", "-", "--no-header", "--no-annotate", "--refresh", *flags]
        if offline or context.offline:
            arguments.remove("--refresh")
        done = uv.run(context, arguments, stdin=text, variables=variables, offline=offline)
        if not done.ok:
            raise uv.failure(done.stderr, without_credentials(", ".join(map(str, asked))))
        return tuple(line.strip() for line in done.stdout.splitlines() if line.strip())

    if "uv" not in context.unreachable:
        try:
            lines = attempt(offline=False)
        except Unavailable as failure:
            if failure.reason is not Reason.NETWORK or any(each.url for each in asked):
                raise
            if not uv.server_answered(failure.output):  # else it may serve the next cell
                context.unreachable.add("uv")
        else:
            if set(lines) <= pinned:
                context.cache.remember(memo, lines)
            return lines, ()
    try:
        return attempt(offline=True), (OFFLINE_NOTE,)
    except Unavailable as failure:
        summary = f"cannot fetch {without_credentials(', '.join(map(str, asked)))}"
        raise Unavailable(
            Reason.NETWORK, f"{summary}: the index is out of reach", failure.output
        ) from None


def _origin(context: Context, lines: tuple[str, ...]) -> object:
    """Where the files come from. A wheel in a folder may be built anew under its old name."""
    if not lines:
        return None
    config = index_config(context)
    names = tuple(canonicalize_name(Requirement(line).name) + "-" for line in lines)
    stamps = [
        (entry.name, entry.stat().st_size, entry.stat().st_mtime_ns)
        for folder in map(index.local_path, config.find_links)
        if folder and folder.is_dir()
        for entry in os.scandir(folder)
        if canonicalize_name(entry.name).startswith(names)
    ]
    return without_credentials(f"{config.default} {config.extra}"), sorted(stamps)
