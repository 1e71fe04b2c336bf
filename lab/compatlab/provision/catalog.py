"""Answers the planner's questions from the user's index, git and this machine."""

import contextlib
import re
from collections.abc import Mapping
from datetime import UTC, date
from pathlib import Path

from packaging.utils import canonicalize_name
from packaging.version import Version

from compatlab import axes
from compatlab.axes import Release
from compatlab.axes.package import is_path, is_url
from compatlab.config import limits
from compatlab.errors import BadInput, LabError
from compatlab.model.availability import Refused, Unavailable
from compatlab.model.cell import without_credentials
from compatlab.model.plan import Plan
from compatlab.model.status import Reason
from compatlab.packages import index, sources
from compatlab.packages.context import Context
from compatlab.packages.index_settings import index_config
from compatlab.provision.needs import needs_of
from compatlab.toolchains import cc, python, releases


class LiveCatalog:
    def __init__(self, context: Context, paths: Mapping[tuple[str, str], Path], base: Path) -> None:
        """`paths` says where relative paths from flags lead. All others start at `base`."""
        self._context = context
        self._paths = paths
        self._base = base

    def expand(self, axis: str, first: str, last: str, day: str | None) -> list[str] | None:
        if not axis.startswith("pkg."):
            return _tools(self._context, axis, first, last)
        try:
            published = self._published(axis, day if last == "latest" else None)
        except (Unavailable, Refused) as failure:
            self._context.failed_lookups[axis.removeprefix("pkg.")] = str(failure)
            return None
        low, high = Version(first), None if last == "latest" else Version(last)
        inside = [
            str(each.version)
            for each in published
            if low <= each.version
            and (high is None or _is_at_most(each.version, high))
            and (
                not each.version.is_prerelease
                or {each.version, Version(each.version.public)} & {low, high}
            )
        ]
        if not inside:
            raise BadInput(
                f"{axis}: no release lies in {first}..{last}; "
                f"they go from {published[0].version} to {published[-1].version}"
            )
        return inside

    def pin(self, axis: str, value: str, day: str | None) -> str | None:
        if is_path(value):
            path = self._paths.get((axis, value)) or (self._base / value).resolve()
            if not path.exists():
                raise BadInput(f"{axis}: {path} does not exist")
            home = Path.home()  # plans are stored, and may be published
            return f"~/{path.relative_to(home)}" if home in path.parents else str(path)
        try:
            if is_url(value) and not sources.is_archive(value) and not self._context.offline:
                return self._context.once(("pin", value), lambda: sources.pin_git_url(value))
            if value == "latest":
                published = self._published(axis, day)
                best = max(published, key=lambda r: (not r.yanked, not r.version.is_prerelease, r))
                return str(best.version)
        except (Unavailable, Refused) as failure:
            if isinstance(failure, Unavailable) and failure.reason is Reason.NO_RELEASE:
                raise BadInput(f"{axis}: {without_credentials(failure.summary)}") from None
            self._context.failed_lookups[axis.removeprefix("pkg.")] = str(failure)
        return None

    def measure(self, axis: str) -> str | None:
        with contextlib.suppress(Unavailable):
            find = python.interpreter if axis == "python" else cc.compiler
            return find(self._context, "system").value
        return None

    def check_exists(self, axis: str, values: tuple[str, ...]) -> None:
        """Refuses a package that the index does not know. Offline, it lets everything pass."""
        exact = [value for value in values if axes.split(axis, value)]
        with contextlib.suppress(Unavailable, Refused):
            if exact and not index.has_release(self._context, axis.removeprefix("pkg."), exact[0]):
                self._published(axis)

    def _published(self, axis: str, day: str | None = None) -> list[index.Published]:
        name = axis.removeprefix("pkg.")
        published = index.releases(self._context, name)
        if not published and self._context.offline:
            raise Unavailable(Reason.NETWORK, f"{name} is not at hand")
        if not published:
            raise BadInput(f"{axis}: the package index has no package named {name!r}")
        return _out_by(day, axis, published) if day else published


def _is_at_most(version: Version, high: Version) -> bool:
    """As in `<=2.5.1`, a bound without a local label includes `2.5.1+cpu`."""
    return (version if high.local else Version(version.public)) <= high


def _out_by(day: str, axis: str, published: list[index.Published]) -> list[index.Published]:
    """The releases that were uploaded by the end of that day, in UTC."""
    days = {each: each.uploaded.astimezone(UTC).date() for each in published if each.uploaded}
    if not days:
        raise BadInput(f"{axis}: the index gives no dates, so `latest` as of {day} is unknown")
    out = [each for each, uploaded in days.items() if uploaded <= date.fromisoformat(day)]
    if not out:
        raise BadInput(f"{axis}: no release as of {day}; the first is of {min(days.values())}")
    return out


def require_pinned(context: Context, plan: Plan) -> None:
    """Refuses a plan in which a failed look-up left `latest`, a range or a git branch open.

    For plans that are saved and run later. Planning offline, as with `--wheels`, is let through.
    """
    if context.offline:
        return
    for cell in plan.cells:
        for needs in needs_of(plan, cell):
            for name, value in needs.packages:
                if not _is_pinned(name, value):
                    cause = context.failed_lookups.get(name, "its source is out of reach")
                    raise LabError(
                        f"cannot look up pkg.{name}={value}: {cause}. No plan was written; "
                        "run the command again once the source answers"
                    )


def _is_pinned(name: str, value: str) -> bool:
    if is_url(value):
        ref = sources.split_git_url(value)[1] or ""
        return sources.is_archive(value) or re.fullmatch("[0-9a-f]{4,40}", ref) is not None
    return is_path(value) or value.startswith("~/") or bool(axes.split(f"pkg.{name}", value))


def check_known(context: Context, name: str) -> None:
    """Refuses a package that the index does not know. Offline, it lets everything pass."""
    with contextlib.suppress(Unavailable, Refused):
        elsewhere = context.offline or canonicalize_name(name) in index_config(context).sources
        if not elsewhere and not index.is_known(context, name):
            raise BadInput(f"the package index has no package named {name!r}")


def _tools(context: Context, axis: str, first: str, last: str) -> list[str]:
    """3.9..3.12 and clang-14..clang-19 count up. 3.11.7..3.12.1 has to be looked up."""
    low, high = axes.split(axis, first), axes.split(axis, last)
    assert low and high and low.version and high.version
    *series, start = low.version.release
    if list(high.version.release[:-1]) != series:
        precision = max(len(low.version.release), len(high.version.release))
        return releases.between(context, axis, first, last, precision)
    numbers = range(start, high.version.release[-1] + 1)
    if len(numbers) > limits.RANGE_VALUES:
        raise BadInput(f"{axis}: {first}..{last} exceeds the limit of {limits.RANGE_VALUES} values")
    versions = (Version(".".join(map(str, [*series, number]))) for number in numbers)
    return [axes.join(axis, Release(low.family, version)) for version in versions]
