"""The leads that a search starts from, and the setups near a given one that are worth a try."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, timedelta

from packaging.specifiers import SpecifierSet

from compatlab import axes
from compatlab.model.existing import is_existing
from compatlab.search.why.experiments import (
    Experiments,
    Request,
    Setup,
)

_DAYS_BACK = (30, 120, 365, 730, 1460, 2555)
_YEARS_BACK = (6, 4, 2)
_RELEASES_BACK = (1, 4, 16, 64)
MOST_PACKAGES = 4
_MOST_LAID_OVER = 8


@dataclass(frozen=True, kw_only=True)
class Leads:
    """Where to look. Nothing in it says what the bug is; that is the oracle's part."""

    start: Setup
    """The failing setup if one is known, or else where to begin to look for it."""
    failing: Setup | None = None
    """Where an earlier search found the bug, if not at the start."""
    good: Setup | None = None
    """A setup that is said to pass."""
    may_be_fixed: bool = False
    """Whether to look for the bug in older releases, if the start does not show it."""
    required: Sequence[str] = ()
    """The package axes of the script's own requirements."""
    pinned: Mapping[str, str] = field(default_factory=dict)
    """The packages that were asked for by number. A fix has to work beside them."""
    flagged: Mapping[str, str] = field(default_factory=dict)
    """What a flag set. The bug is looked for only with these values."""
    ranges: Mapping[str, SpecifierSet] = field(default_factory=dict)
    """Likewise, the packages that a flag limits to a range."""
    chosen: Sequence[str] = ()
    """Other axes that the user set. Each may be a condition of the failure."""
    mentioned: Sequence[str] = ()
    """Version numbers in the report's text, of whichever package."""
    described: Mapping[str, str] = field(default_factory=dict)
    """The versions that were given for packages. The start may have another, or one of a series."""
    suspects: Sequence[str] = ()
    """Axes that the traceback points to, the likeliest first."""
    switches: Sequence[Mapping[str, str]] = ()
    """Changes to how a GPU computes, which are tried before anything is installed."""
    their_machine: Sequence[Mapping[str, str]] = ()
    """Changes that bring a setup closer to the reporter's machine. The first that works counts."""
    today: date
    budget: int = 60
    already_run: frozenset[Setup] = frozenset()
    """The setups that earlier searches ran, within the same budget."""
    repeat: int = 1


class Candidates:
    """Proposes setups, and runs none."""

    def __init__(self, leads: Leads, experiments: Experiments) -> None:
        self._leads, self._lab = leads, experiments
        self.suspects = [*leads.suspects, *leads.required]

    def resolved(self, requests: Sequence[Request]) -> Iterator[Setup]:
        for index, request in enumerate(requests):
            self._lab.prepare(requests[index + 1 : index + 2])
            if setup := self._lab.resolve(request):
                yield setup

    def varied(self, setup: Setup) -> list[Request]:
        requests = [Request(change, setup) for change in self._lab.variations(setup)]
        return sorted(requests, key=lambda request: request.fixed.keys().isdisjoint(self.suspects))

    def earlier(self, setup: Setup) -> list[Request]:
        """The days on which its requirements came out, ever earlier days, and older releases."""
        if is_existing(setup["python"]):
            return self._one_at_a_time(setup)
        required = [axis for axis in self.suspects if axis in self._leads.required]
        released = {
            axis: day
            for axis in list(dict.fromkeys(required))[:MOST_PACKAGES]
            if axis in setup and (day := self.releases(axis, setup)[setup[axis]])
        }
        days = sorted(set(released.values()), reverse=True)
        days += [day - timedelta(days=1) for day in days[:1]]
        days += [days[0] - timedelta(days=back) for back in _DAYS_BACK if days]
        requests = [
            Request(setup.values_of(a for a in released if released[a] <= day), setup, day)
            for day in dict.fromkeys(days)
        ]
        if not days:
            requests += self._all_older(setup)
        for axis in self.packages(setup):
            older = self.older_releases(axis, setup)
            picks = older[-1:] if axis in released else older[-1:] + older[-4:][:1] + older[:1]
            requests += [Request({axis: value}, setup) for value in dict.fromkeys(picks)]
        return requests

    def next_release(self, setup: Setup) -> Iterator[Request]:
        """The release after that of the first requirement, since most bugs are fixed at once."""
        for axis in [each for each in self.packages(setup) if each in self._leads.required][:1]:
            releases = list(self.releases(axis, setup))
            for value in releases[releases.index(setup[axis]) + 1 :][:1]:
                yield Request({axis: value}, setup)

    def since(self, dated: Request) -> list[Request]:
        """The same request on a few days between its own and today, the earliest first."""
        days = (self._leads.today - timedelta(days=365 * back) for back in _YEARS_BACK)
        return [dated._replace(day=day) for day in days if dated.day and day > dated.day]

    def older(self, axis: str, setup: Setup) -> list[Request]:
        """Ever older releases of one package."""
        older = self.older_releases(axis, setup)
        picks = [value for back in _RELEASES_BACK[:3] for value in older[-back:][:1]]
        return [Request({axis: value}, setup) for value in dict.fromkeys(picks)]

    def _one_at_a_time(self, setup: Setup) -> list[Request]:
        """Ever older releases of each package, over an environment that has no day."""
        names = [*self.packages(setup), *filter(axes.is_package, setup)]
        older = {
            a: self.older_releases(a, setup) for a in list(dict.fromkeys(names))[:_MOST_LAID_OVER]
        }
        picks = ((a, it[-back:][0]) for back in _RELEASES_BACK for a, it in older.items() if it)
        return [Request({axis: value}, setup) for axis, value in dict.fromkeys(picks)]

    def _all_older(self, setup: Setup) -> Iterator[Request]:
        """Stands in for days where none are known: every package goes back, ever further."""
        older = {axis: self.older_releases(axis, setup) for axis in setup}
        pinned = setup.values_of(self._leads.pinned)
        for fixed in [pinned, {}] if pinned else [{}]:
            for back in _RELEASES_BACK:
                values = {axis: each[-back:][0] for axis, each in older.items() if each}
                yield Request(fixed, Setup(setup | values))

    def older_releases(self, axis: str, setup: Setup) -> list[str]:
        releases = list(self.releases(axis, setup))
        return releases[: releases.index(setup[axis])]

    def packages(self, setup: Setup) -> list[str]:
        """The few packages that are worth a look by themselves, the likeliest first."""
        others = [axis for axis in setup if axes.of(axis).kind in ("package", "build")]
        named = [axis for axis in self.suspects if axis in others]
        return list(dict.fromkeys([*named, *others]))[: max(MOST_PACKAGES, len(set(named)))]

    def releases(self, axis: str, setup: Setup) -> dict[str, date | None]:
        """Its releases. A value that is none of them, such as a folder, stands alone."""
        releases = self._lab.releases(axis, setup[axis])
        return releases if setup[axis] in releases else {setup[axis]: None}
