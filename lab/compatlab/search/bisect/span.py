"""Reads `--over`, and lists the values between its ends."""

import re
from pathlib import Path
from typing import NamedTuple

from packaging.version import Version

from compatlab import axes, toolchains
from compatlab.config import values
from compatlab.errors import BadInput, LabError
from compatlab.git.history import History, Line
from compatlab.machines.local import HostSite
from compatlab.model.availability import Unavailable
from compatlab.model.cell import without_credentials
from compatlab.model.status import Reason
from compatlab.model.versions import is_path, is_url, version_or_none
from compatlab.packages.services import Services
from compatlab.packages.urls import at_commit, split_git_url
from compatlab.provision.catalog import LiveCatalog
from compatlab.report.text import printable

_COMMITS = re.compile(
    r"(?P<repository>.+?)@(?P<first>[^@]+?)\.\.(?:(?P=repository)@)?([^@#]+)(#.*)?"
)


class Commits(NamedTuple):
    url: str
    """Of the repository, without a commit."""
    lines: list[Line]
    """As `History.between` gives them."""


class Span(NamedTuple):
    """The values of one axis that a bisection searches."""

    axis: str
    values: list[str]
    """Oldest first."""
    labels: dict[str, str]
    """Shorter names, where a value is long: a commit's hash and subject."""
    suspects: list[int]
    """Where a bug that lived in one release is most likely."""
    commits: Commits | None = None

    def name(self, position: int) -> str:
        value = self.values[position]
        return printable(self.labels.get(value) or without_credentials(value))


def span_of(axis: str, commits: Commits, line: Line) -> Span:
    """Return a line of commits as the values of an axis."""
    values = [at_commit(commits.url, each.id) for each in line]
    labels = {value: each.label for value, each in zip(values, line, strict=True)}
    return Span(axis, values, labels, [], commits)


def axis_of(over: str) -> str:
    name, equals, _ = over.partition("=")
    if not equals:
        raise BadInput(f"--over {over}: write AXIS=FROM..TO, as in pkg.numpy=1.26.0..2.1.0")
    return axes.clean_name(name)


def read_span(services: Services, over: str, day: str | None) -> Span:
    """List the values of `--over`. A range that ends in `latest` ends on `day`, if given."""
    try:
        span = _read(services, axis_of(over), over.partition("=")[2].strip(), day)
    except Unavailable as failure:
        error = BadInput if failure.reason is Reason.NO_RELEASE else LabError
        raise error(f"--over {axis_of(over)}: {failure.summary}") from None
    if len(span.values) < 2:
        raise BadInput(
            f"--over {span.axis}: there is only {''.join(span.values) or 'nothing'} to try; "
            "write FROM..TO, URL@FROM..TO, or values in order with commas"
        )
    return span


def _read(services: Services, axis: str, text: str, day: str | None) -> Span:
    is_source = axis == axes.SOURCE or (axes.is_package(axis) and (is_url(text) or is_path(text)))
    if is_source and "," not in text and (found := _COMMITS.fullmatch(text)):
        place, first, last, fragment = found.groups("")
        repository = place if is_url(place) else Path(place).expanduser().resolve().as_uri()
        lines = History(services.repositories.clone(repository)).between(first, last)
        url = f"git+{split_git_url(repository).repository}"
        return span_of(axis, Commits(url + fragment, lines), lines[0])

    listed: list[str] = []
    for value in values.axis_flags([f"{axis}={text}"])[axis]:
        ends = axes.split_range(axis, value)
        listed += _releases(services, axis, *ends, day) if ends else [value]
    listed = list(dict.fromkeys(listed))
    package = axes.python_package(axis) if ".." in text and not is_source else None
    return Span(axis, listed, {}, _suspects(services, package, listed) if package else [])


def _releases(services: Services, axis: str, first: str, last: str, day: str | None) -> list[str]:
    if axis == "python":  # every patch release, where a matrix would take one of each series
        return toolchains.between(HostSite(services), axis, first, last, precision=3)
    found = axes.of(axis).releases(first, last, day, LiveCatalog(services, {}, Path.cwd()))
    if found is None and services.settings.wheels:
        raise Unavailable(Reason.NO_RELEASE, f"{services.settings.wheels} has no release of it")
    if found is None:
        raise Unavailable(Reason.NETWORK, "its releases cannot be looked up")
    return found


def _suspects(services: Services, package: str, listed: list[str]) -> list[int]:
    """Return the positions of yanked releases, then of the first of each major and minor series."""
    published = services.index.releases(package)
    yanked = {each.version for each in published if each.yanked}
    ranks: dict[int, int] = {}
    previous: Version | None = None
    for position, value in enumerate(listed):
        version = version_or_none(value)
        if version in yanked:
            ranks[position] = 0
        elif version and previous and version.major != previous.major:
            ranks[position] = 1
        elif version and previous and version.minor != previous.minor and previous.micro:
            ranks[position] = 2
        previous = version
    return sorted(ranks, key=lambda position: ranks[position])
