"""What the registries of Rust and Julia have in common: numbered releases, some of them yanked."""

from abc import ABC, abstractmethod
from typing import NamedTuple

from compatlab.errors import BadInput
from compatlab.model.availability import Unavailable
from compatlab.model.semver import SEMVER, SemVer
from compatlab.model.status import Reason


class Published(NamedTuple):
    version: SemVer
    yanked: bool = False
    day: str | None = None
    """When it came out, as 2025-01-15 in UTC, if the registry tells."""


class Registry(ABC):
    @abstractmethod
    def releases(self, name: str) -> list[Published]:
        """Return all releases of a package, oldest first. Raises `Unavailable`."""

    def newest(self, name: str, series: str | None, day: str | None) -> SemVer:
        """Return the last final release that is not yanked, within a series such as `0.5`."""
        fitting = [
            each
            for each in self._out_by(name, day)
            if series is None or SEMVER.matches(series, str(each.version))
        ]
        if not fitting:
            which = f" in the series {series}" if series else ""
            which += f" by {day}" if day else ""
            raise Unavailable(Reason.NO_RELEASE, f"{name} has no release{which}")
        return max(fitting, key=lambda it: (not it.yanked, it.version.is_final, it.version)).version

    def between(self, name: str, first: str, last: str | None, day: str | None) -> list[SemVer]:
        """Return the releases of a range, with the yanked ones. A pre-release must be an end."""
        every = [each.version for each in self._out_by(name, None if last else day)]
        inside = [
            version
            for version in every
            if SEMVER.matches(f"{first}..{last or 'latest'}", str(version))
            and (version.is_final or str(version) in (first, last))
        ]
        if not inside:
            span = f"; they go from {every[0]} to {every[-1]}" if every else ""
            raise BadInput(f"no release lies in {first}..{last or 'latest'}{span}")
        return inside

    def exact(self, name: str, value: str) -> Published:
        """Return the release that an exact value names. Raises `Unavailable`."""
        every = self.releases(name)
        version = SEMVER.version(value)
        if version is None or version.is_series:
            summary = f"the registry was out of reach at planning, so {name} {value} is not known"
            raise Unavailable(Reason.NETWORK, summary)
        for each in reversed(every):
            if SEMVER.matches(value, str(each.version)):
                return each
        raise Unavailable(Reason.NO_RELEASE, f"{name} has no release {value}")

    def _out_by(self, name: str, day: str | None) -> list[Published]:
        every = self.releases(name)
        if day and not all(each.day for each in every):
            raise BadInput(f"the registry does not date the releases of {name}; leave out the date")
        return [each for each in every if not day or (each.day or "") <= day]
