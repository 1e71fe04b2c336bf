"""Hunts for a setup that shows the bug, from one that may not."""

from collections.abc import Iterator, Sequence
from itertools import islice

from compatlab import axes
from compatlab.axes.selector import fits_value
from compatlab.search.boundaries import PASS, Seen
from compatlab.search.why.candidates import Candidates, Question
from compatlab.search.why.experiments import (
    BudgetSpent,
    Request,
    Setup,
    Trail,
)

_MOST_DESCRIBED = 8


class Hunt:
    def __init__(self, question: Question, trail: Trail, near: Candidates) -> None:
        self._question, self._trail, self._near = question, trail, near
        self._lab = trail.experiments
        self.budget_spent = False

    def first_failing(self, runs: int) -> Setup | None:
        """The first setup that shows the bug: a given one, or else one near the start.

        The start runs at least `runs` times.
        """
        question, trail = self._question, self._trail
        start = question.failing or question.start
        trail.purpose = "reproducing"
        trail.samples.repeat(start, runs)
        if self._shows_bug(trail.test(start)):
            return self._in_its_day(start) or start
        trail.purpose = "hunting"
        try:
            for setup in self._hunting_grounds(start):
                if self._shows_bug(trail.test(setup)):
                    return setup
        except BudgetSpent:
            self.budget_spent = True
        trail.samples.insist(start)
        return start if self._shows_bug(trail.test(start)) else None

    def _in_its_day(self, start: Setup) -> Setup | None:
        """The start as of its release, if it fails in the likely way there and today in another.

        An old release often breaks beside today's dependencies before it gets to the reported bug.
        """
        is_likely, trail = self._question.is_likely, self._trail
        if is_likely is None or is_likely(trail.test(start).failure):
            return None
        dated = next((request for request in self._near.earlier(start) if request.day), None)
        setup = dated and self._lab.resolve(dated)
        return setup if setup and is_likely(trail.test(setup).failure) else None

    def _hunting_grounds(self, start: Setup) -> Iterator[Setup]:
        """Setups near the start that might show the bug, the cheap and likely ones first."""
        question = self._question
        yield from self._on_their_machine(start)
        yield from self._near.resolved([*self._in_the_reporters_day(start)])
        # Unless the bug is known, an old release would be blamed for a failure of its own.
        is_known = bool(question.bug or question.resembles)
        if is_known:
            yield from self._near.resolved([*islice(self._as_described(start), _MOST_DESCRIBED)])
        earlier = self._near.earlier(start) if is_known else []
        unpinned = [
            a for a in self._near.suspects if a in question.required and a not in question.pinned
        ]
        for axis in unpinned[:1] if is_known else ():
            yield from self._other_releases(axis, start)
        pins = start.values_of(question.pinned)
        today = [Request(pins, start, question.today)]
        if self._trail.test(start) != PASS:  # an old release may not work with what is new today
            pythons = [
                Request({**pins, **each.fixed}, start)
                for each in self._near.varied(start)
                if "python" in each.fixed
            ]
            for setup in self._near.resolved(earlier + today + pythons):
                yield setup
                if self._trail.test(setup) == PASS:
                    start = setup
                    break
        varied = [each._replace(fixed={**pins, **each.fixed}) for each in self._near.varied(start)]
        cheap = [
            r for r in varied if {axes.of(a).kind for a in r.fixed.keys() - pins} == {"script"}
        ]
        first = [*today, *cheap, *(() if question.pinned else earlier)]
        yield from self._near.resolved(
            [*first, *varied, *earlier, Request({}, start, question.today)]
        )

    def _in_the_reporters_day(self, start: Setup) -> Iterator[Request]:
        """The few releases that were described, with all else as it was when the last came out.

        A report of a new dependency rarely names the release of the library that has since adapted.
        """
        question = self._question
        given = start.values_of(axis for axis in question.described if axis in start)
        if len(given) <= _MOST_DESCRIBED and set(question.required) - given.keys():
            days = (self._near.releases(axis, start)[value] for axis, value in given.items())
            if day := max(filter(None, days), default=None):
                yield Request(given | start.values_of(question.pinned), start, day)

    def _as_described(self, start: Setup) -> Iterator[Request]:
        """The releases that fit what was described and that the start lacks, the oldest first."""
        for axis, version in self._question.described.items():
            if axis in start and start[axis] != version:
                for value in self._near.releases(axis, start):
                    if value != start[axis] and fits_value(axis, version, value):
                        yield Request({axis: value}, start)

    def _other_releases(self, axis: str, start: Setup) -> Iterator[Setup]:
        """Setups with releases that the reporter may have had, within half of the budget."""
        question = self._question
        releases, pins = self._near.releases(axis, start), start.values_of(question.pinned)
        values = _likeliest_releases(axis, [*releases], start[axis], question.mentioned)
        spent = len(self._trail.steps())
        for value in values[: question.budget // 2]:
            if len(self._trail.steps()) - spent >= question.budget // 2:
                return
            for day in dict.fromkeys([None, releases[value]]):  # it may need its own day's others
                if setup := self._lab.resolve(Request(pins | {axis: value}, start, day)):
                    yield setup
                    if self._trail.test(setup) == PASS:
                        yield from self._on_their_machine(setup)
                        break

    def _on_their_machine(self, setup: Setup) -> Iterator[Setup]:
        pins = setup.values_of(axis for axis in self._question.required if axis in setup)
        requests = (Request({**pins, **each}, setup) for each in self._question.their_machine)
        yield from islice(filter(None, map(self._lab.resolve, requests)), 1)

    def _shows_bug(self, seen: Seen) -> bool:
        bug, resembles = self._trail.samples.bug, self._question.resembles
        if bug:
            return seen == bug
        return seen.kind == "fail" and (resembles is None or resembles(seen.failure))


def _likeliest_releases(
    axis: str, releases: list[str], own: str, mentioned: Sequence[str]
) -> list[str]:
    """Those that the report names, then the ends of each series from the newest, then the rest."""
    named = [
        value
        for number in mentioned
        for fitting in [[each for each in releases if f"{each}.".startswith(f"{number}.")]]
        for value in fitting[:1] + fitting[-1:]
    ]
    series: dict[object, list[str]] = {}
    for value in reversed(releases):
        release = axes.split(axis, value)
        key = release.version.release[:2] if release and release.version else value
        series.setdefault(key, []).append(value)
    ends = [value for each in series.values() for value in (each[-1], each[0])]
    return [value for value in dict.fromkeys([*named, *ends, *reversed(releases)]) if value != own]
