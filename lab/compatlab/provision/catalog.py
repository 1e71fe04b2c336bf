"""Answers the planner's questions from the package sources and this machine's toolchains."""

import contextlib
from collections.abc import Iterator, Mapping
from pathlib import Path

from packaging.utils import canonicalize_name

from compatlab import axes, toolchains
from compatlab.errors import BadInput, LabError
from compatlab.machines.local import HostSite
from compatlab.model.availability import Refused, Unavailable
from compatlab.model.cell import without_credentials
from compatlab.model.plan import Plan
from compatlab.model.status import Reason
from compatlab.model.versions import is_path
from compatlab.packages import bundled, sources
from compatlab.packages.services import Services
from compatlab.packages.sources import PackageSource
from compatlab.provision.needs import needs_of
from compatlab.toolchains import TOOLCHAINS
from compatlab.toolchains.python import existing


class LiveCatalog:
    """The `axes.Catalog` that asks real indexes. A source that is out of reach gives None."""

    def __init__(
        self, services: Services, paths: Mapping[tuple[str, str], Path], base: Path
    ) -> None:
        """`paths` says where relative paths from flags lead. All others start at `base`."""
        self._services = services
        self._here = HostSite(services)
        self._paths = paths
        self._base = base

    def expand(self, axis: str, first: str, last: str, day: str | None) -> list[str] | None:
        if axis in TOOLCHAINS:
            return self._tool_releases(axis, first, last)
        source, name = _source(axis, first)
        with _about(axis), contextlib.suppress(Unavailable, Refused):
            return source.between(self._services, name, first, last, day)
        return None

    def pin(self, axis: str, value: str, day: str | None) -> str | None:
        if axis == "python":
            path = self._paths.get((axis, value)) or self._base / Path(value).expanduser()
            return existing.pin(path)
        if is_path(value):
            value = str(self._paths.get((axis, value)) or (self._base / value).resolve())
        source, name = _source(axis, value)
        with _about(axis), contextlib.suppress(Refused):
            try:
                return source.pin(self._services, name, value, day)
            except Unavailable as failure:
                if failure.reason is Reason.NO_RELEASE:
                    raise BadInput(without_credentials(failure.summary)) from None
        return None

    def measure(self, axis: str) -> str | None:
        with contextlib.suppress(Unavailable):
            return toolchains.measure_default(self._here, axis)
        return None

    def check_exists(self, axis: str, values: tuple[str, ...]) -> None:
        """Raises `BadInput` for a package that its source does not know. Offline, all pass."""
        with _about(axis), contextlib.suppress(Unavailable, Refused):
            for value in values:
                source, name = _source(axis, value)
                source.check_exists(self._services, name, value)

    def _tool_releases(self, axis: str, first: str, last: str) -> list[str]:
        """Lists the releases with as many numbers as the more precise end of the range has."""
        scheme = TOOLCHAINS[axis].scheme
        ends = [scheme.parse(end) for end in (first, last)]
        precision = max(len(scheme.numbers(end.version)) for end in ends if end)
        return toolchains.between(self._here, axis, first, last, precision)


def check_known(services: Services, name: str) -> None:
    """Raises `BadInput` for a Python package that no index has. Offline, all pass."""
    name = canonicalize_name(name)
    if services.network.offline or bundled.is_bundled(name) or name in services.uv.config.sources:
        return
    with contextlib.suppress(Unavailable, Refused):
        services.index.require_known(name)


def require_pinned(services: Services, plan: Plan) -> None:
    """Refuses a plan in which a failed look-up left `latest`, a range or a git branch open.

    This is for plans that are saved and run later. Planning offline, as with `--wheels`, passes.
    """
    if services.network.offline:
        return
    services = services.with_urls(plan.credentials)
    for axis, value in _package_values(plan):
        source, name = _source(axis, value)
        if not source.is_pinned(value):
            raise LabError(
                f"cannot look up {axis}={value}: {_why_open(services, source, name, value)}. "
                "No plan was written; run the command again once the source answers"
            )


def _package_values(plan: Plan) -> Iterator[tuple[str, str]]:
    named = {axis for cell in plan.cells for axis in cell.axes}
    installing = sorted(axis for axis in named if axes.of(axis).kind != "script")
    distinct = {(it.case, it.subject, *map(it.axes.get, installing)): it for it in plan.cells}
    for cell in distinct.values():
        for needs in needs_of(plan, cell):
            yield from ((f"pkg.{name}", value) for name, value in needs.packages)
            yield from ((f"build.{name}", value) for name, value in needs.build_pins)
            yield from ((f"{prefix}.{name}", value) for prefix, name, value in needs.other_packages)


def _why_open(services: Services, source: PackageSource, name: str, value: str) -> str:
    """Asks the source again, to report how it fails."""
    try:
        value = sources.LATEST if source.scheme else services.settings.urls.get(value, value)
        source.pin(services, name, value, None)
    except (Unavailable, Refused) as failure:
        return str(failure)
    return "its source did not answer"


def _source(axis: str, value: str) -> tuple[PackageSource, str]:
    """Returns the source of a value, or of a range's first end, and the package's name."""
    prefix, _, name = axis.partition(".")
    prefix = "pkg" if prefix == "build" else prefix  # a build dependency is a Python package
    scheme = sources.scheme_of(prefix)
    ends = scheme.split_range(value) if scheme else None
    source = sources.source_of(f"{prefix}.{name}", ends[0] if ends else value)
    if source is None:
        raise BadInput(f"{value!r} is not a version of {name}")
    return source, name


@contextlib.contextmanager
def _about(axis: str) -> Iterator[None]:
    """Puts the axis's name before the message of any `BadInput`."""
    try:
        yield
    except BadInput as error:
        raise BadInput(f"{axis}: {error}") from None
