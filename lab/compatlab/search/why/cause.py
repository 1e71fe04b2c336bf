"""Finds the cause of a failure: a failing setup, a passing one, the proof, and the first fixes."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date, timedelta
from itertools import islice

from compatlab import axes
from compatlab.axes.selector import fits_value
from compatlab.model.why import Fix, WhyOutcome
from compatlab.search.boundaries import PASS, SKIP, Seen, search
from compatlab.search.why.experiments import (
    ABSENT,
    BudgetSpent,
    Experiments,
    Request,
    Setup,
    Step,
    Trail,
)
from compatlab.search.why.isolate import Culprit, Proof

HASH_SEED = "env.PYTHONHASHSEED"
_SEEDS = 12
_RUNS_OF_THE_FAILURE = 3
_RUNS_OF_A_SEED = 6
_DAYS_BACK = (30, 120, 365, 730, 1460, 2555)
_RELEASES_BACK = (1, 4, 16, 64)
_LOOK_AHEAD = 3
_MOST_PACKAGES = 4
_MOST_CONDITIONS = 2
"""Values of an axis to try for a further cause, once one is proved."""
_MOST_RELEASES = 12
_MOST_DESCRIBED = 8


@dataclass(frozen=True, kw_only=True)
class Question:
    start: Setup
    """The failing setup if one is known, or else where to begin to look for it."""
    failing: Setup | None = None
    """Where an earlier search found the bug, if not at the start."""
    good: Setup | None = None
    """A setup that is said to pass."""
    bug: Seen | None = None
    """The failure that is meant. By default, the first one found."""
    resembles: Callable[[str], bool] | None = None
    """Whether a failure's signature could be the one that the reporter saw."""
    is_likely: Callable[[str], bool] | None = None
    """Whether a signature is of the kind that is most likely meant, where any failure would do."""
    required: Sequence[str] = ()
    """The package axes of the script's own requirements."""
    pinned: Mapping[str, str] = field(default_factory=dict)
    """The packages that the user asked for by number. A fix has to work beside them."""
    chosen: Sequence[str] = ()
    """Other axes that the user set. Each may be a condition of the failure."""
    mentioned: Sequence[str] = ()
    """Version numbers in the report's text, of whichever package."""
    described: Mapping[str, str] = field(default_factory=dict)
    """The versions that were given for packages. The start may have another, or one of a series."""
    suspects: Sequence[str] = ()
    """Axes that the traceback points to, the likeliest first."""
    their_machine: Sequence[Mapping[str, str]] = ()
    """Changes that bring a setup closer to the reporter's machine. The first that works counts."""
    today: date
    budget: int = 60
    paid: frozenset[Setup] = frozenset()
    """The setups that earlier searches ran, within the same budget."""
    repeat: int = 1
    is_from_bundle: bool = False
    """The reporter has already told all that they can of the start."""


@dataclass
class Findings:
    """All that a search has shown. It is true at every moment, also when the budget ends it."""

    failing: Setup | None = None
    failure: Seen | None = None
    proofs: list[Proof] = field(default_factory=list)
    fixes: list[Fix] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)
    flaky: bool = False
    budget_spent: bool = False

    @property
    def outcome(self) -> WhyOutcome:
        if self.failing is None:
            ran = any(set(step.runs) != {SKIP} for step in self.steps)
            return "not-reproduced" if ran and not self.budget_spent else "unexplained"
        if any(proof.verified for proof in self.proofs):
            return "verified"
        return "likely" if self.culprits else "unexplained"

    @property
    def culprits(self) -> list[Culprit]:
        """The verified ones if there are any, and else the likely ones. Each axis comes once."""
        proofs = [proof for proof in self.proofs if proof.verified] or self.proofs
        by_axes: dict[tuple[str, ...], Culprit] = {}
        for culprit in (each for proof in proofs for each in proof.culprits):
            by_axes.setdefault(tuple(culprit.axes), culprit)
        return list(by_axes.values())


def reproduce(question: Question, experiments: Experiments) -> Findings:
    """Looks for a setup that shows the bug, and goes no further."""
    trail = Trail(experiments, question.budget, question.bug, question.repeat, question.paid)
    attempt = _Search(question, trail)
    attempt.reproduce()
    return replace(attempt.findings, steps=trail.steps())


def find_cause(question: Question, experiments: Experiments) -> Findings:
    """Searches, and searches again whenever a repeat has overturned what it built on.

    Every run is remembered, so another round costs only what is new in it.
    """
    trail = Trail(experiments, question.budget, question.bug, question.repeat, question.paid)
    samples = trail.samples
    while True:
        attempt = _Search(question, trail)
        flaky, built_on = samples.flaky, samples.outcomes()
        try:
            attempt.run()
        except BudgetSpent:
            attempt.findings.budget_spent = True
        now = samples.outcomes()
        overturned = any(built_on.get(each, samples.seen(each)[0]) != now[each] for each in now)
        if flaky == samples.flaky and not overturned:
            attempt.findings.steps, attempt.findings.flaky = trail.steps(), flaky
            return attempt.findings


class _Search:
    def __init__(self, question: Question, trail: Trail) -> None:
        self.findings = Findings()
        self._question = question
        self._trail = trail
        self._lab = trail.experiments
        self._suspects = [*question.suspects, *question.required]

    def run(self) -> None:
        question, trail = self._question, self._trail
        bad = self.reproduce()
        if bad is None:
            return
        trail.samples.repeat(bad, _RUNS_OF_THE_FAILURE)
        trail.purpose = "given as passing"
        if question.good and trail.test(question.good) == PASS:
            self._prove(self._carried_over(question.good, bad), bad)
        if not self._is_verified():
            bad = self._without_chance(bad)
            self._look_for_passing(bad, [*question.chosen, *bad.differences(question.start)])
        self._find_fixes(bad)

    def _carried_over(self, good: Setup, bad: Setup) -> Setup:
        """`bad` with what sets `good` apart from the start, if that passes, and else `good`.

        What the hunt had to change is a condition of the bug, and would hide the cause.
        """
        start, trail = self._question.start, self._trail
        if bad == start:
            return good
        moved = trail.change(bad, good.values_of(start.differences(good)))
        return moved if moved and trail.test(moved) == PASS else good

    def reproduce(self) -> Setup | None:
        if bad := self._first_failing():
            self.findings.failing = bad
            self.findings.failure = self._trail.samples.bug = self._trail.samples.outcome(bad)
        return bad

    def _first_failing(self) -> Setup | None:
        """The first setup that shows the bug: a given one, or else one near the start."""
        question, trail = self._question, self._trail
        start = question.failing or question.start
        trail.purpose = "reproducing"
        trail.samples.repeat(start, _RUNS_OF_THE_FAILURE)
        if self._shows_bug(trail.test(start)):
            return self._in_its_day(start) or start
        trail.purpose = "hunting"
        try:
            for setup in self._hunting_grounds(start):
                if self._shows_bug(trail.test(setup)):
                    return setup
        except BudgetSpent:
            self.findings.budget_spent = True
        trail.samples.insist(start)
        return start if self._shows_bug(trail.test(start)) else None

    def _in_its_day(self, start: Setup) -> Setup | None:
        """The start as of its release, if it fails in the likely way there and today in another.

        An old release often breaks beside today's dependencies before it gets to the reported bug.
        """
        is_likely, trail = self._question.is_likely, self._trail
        if is_likely is None or is_likely(trail.test(start).failure):
            return None
        dated = next((request for request in self._earlier(start) if request.day), None)
        if dated is None or dated.day is None:
            return None
        setup = self._lab.resolve(dated)
        if setup is None and "python" in start and "python" not in self._question.chosen:
            python = {"python": _python_of(dated.day)}  # a later one may have no wheels
            setup = self._lab.resolve(dated._replace(fixed={**dated.fixed, **python}))
        return setup if is_likely(trail.test(setup).failure) else None

    def _hunting_grounds(self, start: Setup) -> Iterator[Setup]:
        """Setups near the start that might show the bug, the cheap and likely ones first."""
        question = self._question
        yield from self._on_their_machine(start)
        # Unless the bug is known, an old release would be blamed for a failure of its own.
        is_known = bool(question.bug or question.resembles)
        if is_known:
            yield from self._resolved([*islice(self._as_described(start), _MOST_DESCRIBED)])
        earlier = self._earlier(start) if is_known else []
        unpinned = [
            a for a in self._suspects if a in question.required and a not in question.pinned
        ]
        for axis in unpinned[:1] if is_known else ():
            yield from self._other_releases(axis, start)
        pins = start.values_of(question.pinned)
        today = [Request(pins, start, question.today)]
        if self._trail.test(start) != PASS:  # an old release may not work with what is new today
            pythons = [
                Request({**pins, **each.fixed}, start)
                for each in self._varied(start)
                if "python" in each.fixed
            ]
            for setup in self._resolved(earlier + today + pythons):
                yield setup
                if self._trail.test(setup) == PASS:
                    start = setup
                    break
        varied = [each._replace(fixed={**pins, **each.fixed}) for each in self._varied(start)]
        cheap = [
            r for r in varied if {axes.of(a).kind for a in r.fixed.keys() - pins} == {"script"}
        ]
        first = [*today, *cheap, *(() if question.pinned else earlier)]
        yield from self._resolved([*first, *varied, *earlier, Request({}, start, question.today)])

    def _as_described(self, start: Setup) -> Iterator[Request]:
        """The releases that fit what was described and that the start lacks, the oldest first."""
        for axis, version in self._question.described.items():
            if axis in start and start[axis] != version:
                for value in self._releases(axis, start):
                    if value != start[axis] and fits_value(axis, version, value):
                        yield Request({axis: value}, start)

    def _other_releases(self, axis: str, start: Setup) -> Iterator[Setup]:
        """Setups with releases that the reporter may have had, within half of the budget."""
        question = self._question
        releases, pins = self._releases(axis, start), start.values_of(question.pinned)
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

    def _without_chance(self, bad: Setup) -> Setup:
        """Blames the hash seed if it decides, and returns the setup with the seed left open.

        Under one fixed seed, another release might pass by mere luck.
        """
        trail, samples = self._trail, self._trail.samples
        if not samples.flaky and HASH_SEED not in bad:
            return bad
        trail.purpose = "hash seeds"
        seeded: dict[Seen, Setup] = {}
        for seed in dict.fromkeys([bad.get(HASH_SEED, "0"), *map(str, range(_SEEDS))]):
            if setup := trail.change(bad, {HASH_SEED: seed}):
                samples.repeat(setup, _RUNS_OF_A_SEED if samples.flaky else 1)
                if len(set(samples.seen(setup))) > 1:
                    return bad
                seeded.setdefault(samples.outcome(setup), setup)
            if samples.bug in seeded and PASS in seeded:
                self._prove(seeded[PASS], seeded[samples.bug])
                open_seed = trail.change(bad, {HASH_SEED: ABSENT}) or bad
                samples.repeat(open_seed, 2 * _RUNS_OF_A_SEED)
                return open_seed if samples.outcome(open_seed) == samples.bug else bad
        return bad

    def _look_for_passing(self, bad: Setup, chosen: Sequence[str]) -> None:
        """A regression comes first, then what is special about the setup, then all the rest."""
        self._prove_first(self._earlier(bad), bad, "earlier releases")
        varied = self._varied(bad)
        for axis in dict.fromkeys(each for each in chosen if each != HASH_SEED):
            requests = [request for request in varied if request.fixed.keys() == {axis}]
            if requests and self._question.start[axis] != bad[axis]:
                requests.insert(0, Request({axis: self._question.start[axis]}, bad))
            if not any(axis in each.axes for each in self.findings.culprits):
                known = self._is_verified()
                requests = requests[:_MOST_CONDITIONS] if known else requests
                self._prove_first(requests, bad, "conditions", alone=known)
        later = [Request({}, bad, self._question.today)]
        later += [Request({a: list(self._releases(a, bad))[-1]}, bad) for a in self._packages(bad)]
        start = self._question.start  # it may lie between a regression and its return
        later += [Request(start.values_of(bad.differences(start)), bad)] * (bad != start)
        for requests, purpose in ((later, "later releases"), (varied, "other axes")):
            if not self._is_verified():
                self._prove_first(requests, bad, purpose)

    def _prove_first(
        self, requests: Iterable[Request], bad: Setup, purpose: str, *, alone: bool = False
    ) -> None:
        """Proves the causes between `bad` and the first request that passes.

        With `alone`, a setup in which the resolver had to move something else is passed over.
        """
        self._trail.purpose = purpose
        for setup in self._resolved(list(requests)):
            wanted = not alone or len(setup.differences(bad)) == 1
            if wanted and self._trail.test(setup) == PASS:
                self._prove(setup, bad)
                return

    def _prove(self, good: Setup, bad: Setup) -> None:
        proof = Proof(self._trail, good, bad, self._suspects)
        self.findings.proofs.append(proof)
        proof.establish()

    def _is_verified(self) -> bool:
        return any(proof.verified for proof in self.findings.proofs)

    def _resolved(self, requests: Sequence[Request]) -> Iterator[Setup]:
        for index, request in enumerate(requests):
            self._lab.prepare(requests[index + 1 : index + _LOOK_AHEAD])
            if setup := self._lab.resolve(request):
                yield setup

    def _varied(self, setup: Setup) -> list[Request]:
        requests = [Request(change, setup) for change in self._lab.variations(setup)]
        return sorted(requests, key=lambda request: request.fixed.keys().isdisjoint(self._suspects))

    def _earlier(self, setup: Setup) -> list[Request]:
        """The days on which its requirements came out, ever earlier days, and older releases."""
        required = [axis for axis in self._suspects if axis in self._question.required]
        released = {
            axis: day
            for axis in list(dict.fromkeys(required))[:_MOST_PACKAGES]
            if axis in setup and (day := self._releases(axis, setup)[setup[axis]])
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
        for axis in self._packages(setup):
            older = self._older(axis, setup)
            picks = older[-1:] + (older[-4:][:1] + older[:1]) * (axis not in released)
            requests += [Request({axis: value}, setup) for value in dict.fromkeys(picks)]
        return requests

    def _all_older(self, setup: Setup) -> Iterator[Request]:
        """Stands in for days where none are known: every package goes back, ever further."""
        older = {axis: self._older(axis, setup) for axis in setup}
        pinned = setup.values_of(self._question.pinned)
        for fixed in [pinned, {}] if pinned else [{}]:
            for back in _RELEASES_BACK:
                values = {axis: each[-back:][0] for axis, each in older.items() if each}
                yield Request(fixed, Setup(setup | values))

    def _older(self, axis: str, setup: Setup) -> list[str]:
        releases = list(self._releases(axis, setup))
        return releases[: releases.index(setup[axis])]

    def _packages(self, setup: Setup) -> list[str]:
        """The few packages that are worth a look by themselves, the likeliest first."""
        others = [axis for axis in setup if axes.of(axis).kind in ("package", "build")]
        named = [axis for axis in self._suspects if axis in others]
        return list(dict.fromkeys([*named, *others]))[: max(_MOST_PACKAGES, len(set(named)))]

    def _releases(self, axis: str, setup: Setup) -> dict[str, date | None]:
        """Its releases. A value that is none of them, such as a folder, stands alone."""
        releases = self._lab.releases(axis, setup[axis])
        return releases if setup[axis] in releases else {setup[axis]: None}

    def _find_fixes(self, bad: Setup) -> None:
        self._trail.purpose = "looking for a fix"
        culprits = [axis for each in self.findings.culprits for axis in each.axes]
        required = self._question.required
        if len(required) > _MOST_PACKAGES:
            required = [axis for axis in self._question.suspects if axis in required][:1]
        for axis in dict.fromkeys([*required, *culprits]):
            if axis in bad and (fix := self._proven_fix(bad, axis) or self._first_fix(bad, axis)):
                self.findings.fixes.append(fix)

    def _proven_fix(self, bad: Setup, axis: str) -> Fix | None:
        """The fix that a proof has already shown, where the cause is a release before it."""
        for proof in self.findings.proofs:
            alone = proof.verified and proof.bad == bad and len(proof.culprits) == 1
            if alone and proof.repaired and proof.culprits[0].axes == [axis]:
                fixed = proof.repaired[axis]
                return Fix(axis, fixed) if proof.culprits[0].is_fix(axis) else None
        return None

    def _soonest(self, bad: Setup, axis: str) -> int:
        """How many releases on from `bad` is the first that came out after every culprit."""
        releases = self._releases(axis, bad)
        days = [
            day
            for culprit in self.findings.culprits
            for each in culprit.axes
            if (day := self._releases(each, culprit.failing)[culprit.failing[each]])
        ]
        later = list(releases.values())[list(releases).index(bad[axis]) + 1 :]
        after = (n for n, day in enumerate(later, 1) if day and days and day >= max(days))
        return next(after, 1)

    def _first_fix(self, bad: Setup, axis: str) -> Fix | None:
        """The first later release that passes."""
        trail, samples = self._trail, self._trail.samples
        releases = list(self._releases(axis, bad))
        values = releases[releases.index(bad[axis]) :]
        pins = {a: v for a, v in self._question.pinned.items() if bad[a] == v}
        setups: dict[int, Setup | None] = {0: bad}

        def probe(position: int) -> Seen:
            if position not in setups:
                setups[position] = trail.change(bad, pins | {axis: values[position]})
            return trail.test(setups[position])

        soonest = self._soonest(bad, axis)
        passing = _position_that_passes(len(values), probe, soonest, samples.bug)
        if passing is None:
            return None
        probe(passing - 1 if passing == soonest else 0)
        known = {position: probe(position) for position in setups if position <= passing}
        found = search(passing + 1, probe, _MOST_RELEASES + len(known), known=known)
        first = next((high for _, high in found.boundaries if found.seen[high] == PASS), None)
        fixed = None if first is None else setups[first]
        if first is None or fixed is None or not found.finished:
            return None
        samples.repeat(fixed, _RUNS_OF_THE_FAILURE)
        steady = samples.differ(bad, fixed) if samples.flaky else True
        return Fix(axis, values[first]) if steady and trail.test(fixed) == PASS else None


def _python_of(day: date) -> str:
    """The series that had come out in the autumn before a day's year, or else 3.8."""
    return f"3.{max(day.year - 2012, 8)}"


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


def _position_that_passes(
    count: int, probe: Callable[[int], Seen], soonest: int, bug: Seen | None
) -> int | None:
    """Returns a later release that passes. It gives up if the newest still has the bug."""
    if count > soonest and probe(soonest) == PASS:  # most bugs are fixed at once
        return soonest
    newest, beyond = 0, count
    while beyond - newest > 1 and probe(newest) != PASS:  # the newest that can be installed
        position = count - 1 if beyond == count else (newest + beyond) // 2
        newest, beyond = (newest, position) if probe(position) == SKIP else (position, beyond)
    if probe(newest) in (PASS, bug):
        return newest if probe(newest) == PASS else None
    leaps = (soonest + 2**power for power in range(5))  # it has since broken in another way
    return next((each for each in leaps if each < newest and probe(each) == PASS), None)
