"""Hunts for a setup that shows the bug, from one that may not."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice, zip_longest
from typing import TypeVar

from compatlab import axes
from compatlab.axes.selector import fits_value
from compatlab.search.oracle import BUG, PASS
from compatlab.search.why.candidates import Candidates, Leads
from compatlab.search.why.experiments import (
    BudgetSpent,
    Request,
    Setup,
    Trail,
)

_Item = TypeVar("_Item")
_MOST_DESCRIBED = 8
_MOST_SUSPECTS = 2


class Hunt:
    def __init__(self, leads: Leads, trail: Trail, near: Candidates) -> None:
        self._leads, self._trail, self._near = leads, trail, near
        self.budget_spent = False

    def first_failing(self, runs: int) -> Setup | None:
        """The first setup that shows the bug: a given one, or else one near the start.

        The start runs at least `runs` times.
        """
        leads, trail = self._leads, self._trail
        start = leads.failing or leads.start
        trail.purpose = "reproducing"
        trail.samples.repeat(start, runs)
        if trail.test(start) == BUG:
            return start
        trail.purpose = "hunting"
        try:
            for setup in self._candidates(start):
                if trail.test(setup) == BUG:
                    return setup
        except BudgetSpent:
            self.budget_spent = True
        trail.samples.insist(start)
        return start if trail.test(start) == BUG else None

    def _candidates(self, start: Setup) -> Iterator[Setup]:
        """Setups near the start that might show the bug, the cheap and likely ones first."""
        leads, near = self._leads, self._near
        yield from self._on_their_machine(start)
        yield from self._resolved(self._in_the_reporters_day(start))
        earlier = near.earlier(start) if leads.may_be_fixed else []
        pins = self._pins(start)
        if leads.may_be_fixed:
            # Prose may have called the failing environment the good one.
            if leads.good and leads.good.values_of(leads.flagged) == leads.flagged:
                yield leads.good
            yield from self._resolved(islice(self._as_described(start), _MOST_DESCRIBED))
            if self._trail.test(start) != PASS:  # an old release may not work with today's others
                yield from self._resolved(each for each in earlier[:1] if each.day)
            yield from self._other_releases(start)
        today = [Request(pins, start, leads.today)]
        if self._trail.test(start) != PASS:
            pythons = [each for each in self._varied(start, pins) if "python" in each.fixed]
            for setup in self._resolved(earlier + today + pythons):
                yield setup
                if self._trail.test(setup) == PASS:
                    start = setup
                    break
        varied = self._varied(start, pins)
        cheap = [
            r for r in varied if all(axes.of(a).kind == "script" for a in r.fixed.keys() - pins)
        ]
        first = [*today, *cheap, *(() if pins else earlier)]
        yield from self._resolved([*first, *varied, *earlier, Request({}, start, leads.today)])

    def _resolved(self, requests: Iterable[Request]) -> Iterator[Setup]:
        """The setups of the requests that go against no flag, with what the flags set."""
        flagged = self._leads.flagged
        allowed = [
            each._replace(fixed={**each.fixed, **flagged})
            for each in requests
            if all(flagged.get(axis, value) == value for axis, value in each.fixed.items())
            if self._is_in_range(each.fixed)
        ]
        return filter(self._is_in_range, self._near.resolved(allowed))

    def _is_in_range(self, values: Mapping[str, str]) -> bool:
        ranges = self._leads.ranges.items()
        return all(it.contains(values[axis], True) for axis, it in ranges if axis in values)

    def _pins(self, setup: Setup) -> dict[str, str]:
        return setup.values_of(a for a in self._leads.pinned if a not in self._leads.ranges)

    def _varied(self, setup: Setup, pins: Mapping[str, str]) -> list[Request]:
        return [each._replace(fixed={**pins, **each.fixed}) for each in self._near.varied(setup)]

    def _in_the_reporters_day(self, start: Setup) -> Iterator[Request]:
        """The few releases that were described, with all else as it was when the last came out.

        A report of a new dependency rarely names the release of the library that has since adapted.
        """
        leads = self._leads
        given = start.values_of(axis for axis in leads.described if axis in start)
        for axis, value in given.items():
            if not fits_value(axis, leads.described[axis], value):  # it conflicts with today's
                given[axis] = next(self._fitting(axis, start), value)
        if len(given) <= _MOST_DESCRIBED and set(leads.required) - given.keys():
            days = (self._near.releases(axis, start)[value] for axis, value in given.items())
            if day := max(filter(None, days), default=None):
                yield Request(self._pins(start) | given, start, day)

    def _as_described(self, start: Setup) -> Iterator[Request]:
        """The releases that fit what was described and that the start lacks, the oldest first."""
        for axis, version in self._leads.described.items():
            if axis in start and start[axis] != version:
                others = (each for each in self._fitting(axis, start) if each != start[axis])
                yield from (Request({axis: value}, start) for value in others)

    def _fitting(self, axis: str, start: Setup) -> Iterator[str]:
        version = self._leads.described[axis]
        return (
            each for each in self._near.releases(axis, start) if fits_value(axis, version, each)
        )

    def _other_releases(self, start: Setup) -> Iterator[Setup]:
        """Setups with releases that the reporter may have had, within half of the budget.

        The suspects take turns. One whose version the report gives gets only those that it names.
        """
        leads, near = self._leads, self._near
        suspects = [a for a in dict.fromkeys(near.suspects) if axes.is_package(a) and a in start]
        free = [a for a in suspects if a not in self._pins(start) and a not in leads.described]
        python = {"python": start["python"]} if "python" in leads.chosen else {}  # the reporter's
        named, others = [], []
        for axis in suspects:
            releases = [each for each in near.releases(axis, start) if each != start[axis]]
            releases = [each for each in releases if self._is_in_range({axis: each})]
            named += [(axis, value) for value in _mentioned(releases, leads.mentioned)]
            if axis in free[:_MOST_SUSPECTS]:
                others.append([(axis, value) for value in _newest_first(axis, releases)])
        pins, limit = self._pins(start), len(self._trail.steps()) + leads.budget // 2
        for axis, value in islice(dict.fromkeys([*named, *_in_turns(others)]), leads.budget // 2):
            day = near.releases(axis, start)[value]  # it may need the others of its own time
            for each in dict.fromkeys([None, day]):
                if len(self._trail.steps()) >= limit:
                    return
                request = Request(pins | python | {axis: value}, start, each)
                if setup := next(self._resolved([request]), None):
                    yield setup
                    if self._trail.test(setup) == PASS:
                        yield from self._on_their_machine(setup)
                        break

    def _on_their_machine(self, setup: Setup) -> Iterator[Setup]:
        pins = setup.values_of(axis for axis in self._leads.required if axis in setup)
        requests = (Request({**pins, **each}, setup) for each in self._leads.their_machine)
        yield from islice(filter(None, map(self._trail.experiments.resolve, requests)), 1)


def _mentioned(releases: Sequence[str], numbers: Sequence[str]) -> Iterator[str]:
    """The first and the last release that fit each version number of a report."""
    for number in numbers:
        fitting = [each for each in releases if f"{each}.".startswith(f"{number}.")]
        yield from fitting[:1] + fitting[-1:]


def _newest_first(axis: str, releases: Sequence[str]) -> list[str]:
    """The releases from the newest back, in turns with the ends of each series."""
    series: dict[object, list[str]] = {}
    for value in reversed(releases):
        release = axes.split(axis, value)
        key = release.version.release[:2] if release and release.version else value
        series.setdefault(key, []).append(value)
    ends = [value for each in series.values() for value in (each[-1], each[0])]
    return list(dict.fromkeys(_in_turns([ends, releases[::-1]])))


def _in_turns(lists: Iterable[Sequence[_Item]]) -> Iterator[_Item]:
    return filter(None, chain.from_iterable(zip_longest(*lists)))
