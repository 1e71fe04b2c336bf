"""Finds the cause of a failure: a failing setup, a passing one, the proof, and the first fixes."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace

from compatlab.model.why import Fix, WhyOutcome
from compatlab.search.boundaries import PASS, SKIP, Seen, search
from compatlab.search.why.candidates import MOST_PACKAGES, Candidates, Question
from compatlab.search.why.experiments import (
    ABSENT,
    BudgetSpent,
    Experiments,
    Request,
    Setup,
    Step,
    Trail,
)
from compatlab.search.why.hunt import Hunt
from compatlab.search.why.isolate import Culprit, Proof

HASH_SEED = "env.PYTHONHASHSEED"
_SEEDS = 12
_RUNS_OF_THE_FAILURE = 3
_RUNS_OF_A_SEED = 6
_MOST_CONDITIONS = 2
"""Values of an axis to try for a further cause, once one is proved."""
_MOST_RELEASES = 12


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
        self._near = Candidates(question, trail.experiments)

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
        hunt = Hunt(self._question, self._trail, self._near)
        bad = hunt.first_failing(_RUNS_OF_THE_FAILURE)
        self.findings.budget_spent = hunt.budget_spent
        if bad:
            self.findings.failing = bad
            self.findings.failure = self._trail.samples.bug = self._trail.samples.outcome(bad)
        return bad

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
        self._prove_first(self._near.earlier(bad), bad, "earlier releases")
        varied = self._near.varied(bad)
        for axis in dict.fromkeys(each for each in chosen if each != HASH_SEED):
            requests = [request for request in varied if request.fixed.keys() == {axis}]
            if requests and self._question.start[axis] != bad[axis]:
                requests.insert(0, Request({axis: self._question.start[axis]}, bad))
            if not any(axis in each.axes for each in self.findings.culprits):
                known = self._is_verified()
                requests = requests[:_MOST_CONDITIONS] if known else requests
                self._prove_first(requests, bad, "conditions", alone=known)
        later = [Request({}, bad, self._question.today)]
        later += [
            Request({a: list(self._near.releases(a, bad))[-1]}, bad)
            for a in self._near.packages(bad)
        ]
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
        for setup in self._near.resolved(list(requests)):
            wanted = not alone or len(setup.differences(bad)) == 1
            if wanted and self._trail.test(setup) == PASS:
                self._prove(setup, bad)
                return

    def _prove(self, good: Setup, bad: Setup) -> None:
        proof = Proof(self._trail, good, bad, self._near.suspects)
        self.findings.proofs.append(proof)
        proof.establish()

    def _is_verified(self) -> bool:
        return any(proof.verified for proof in self.findings.proofs)

    def _find_fixes(self, bad: Setup) -> None:
        self._trail.purpose = "looking for a fix"
        culprits = [axis for each in self.findings.culprits for axis in each.axes]
        required = self._question.required
        if len(required) > MOST_PACKAGES:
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
        releases = self._near.releases(axis, bad)
        days = [
            day
            for culprit in self.findings.culprits
            for each in culprit.axes
            if (day := self._near.releases(each, culprit.failing)[culprit.failing[each]])
        ]
        later = list(releases.values())[list(releases).index(bad[axis]) + 1 :]
        after = (n for n, day in enumerate(later, 1) if day and days and day >= max(days))
        return next(after, 1)

    def _first_fix(self, bad: Setup, axis: str) -> Fix | None:
        """The first later release that passes."""
        trail, samples = self._trail, self._trail.samples
        releases = list(self._near.releases(axis, bad))
        values = releases[releases.index(bad[axis]) :]
        pins = {a: v for a, v in self._question.pinned.items() if bad[a] == v}
        setups: dict[int, Setup | None] = {0: bad}

        def probe(position: int) -> Seen:
            if position not in setups:
                setups[position] = trail.change(bad, pins | {axis: values[position]})
            return trail.test(setups[position])

        soonest = self._soonest(bad, axis)
        if soonest < len(values):
            trail.prepare(bad, pins | {axis: values[soonest - 1]})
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
