"""Puts the findings of a search into words, and into the record that is stored."""

from collections.abc import Iterator, Sequence

from compatlab import axes
from compatlab.judge.output import compare
from compatlab.model.status import CONCLUSIVE
from compatlab.model.why import Cause, ProofPair, TrailStep, WhyOutcome, WhyRecord
from compatlab.report.text import plural, printable
from compatlab.search.boundaries import PASS, SKIP, Seen
from compatlab.search.symptoms import SLOW, WRONG_OUTPUT
from compatlab.search.why.candidates import Question
from compatlab.search.why.cause import Findings
from compatlab.search.why.cells import Cells
from compatlab.search.why.experiments import ABSENT, Setup, Step
from compatlab.search.why.isolate import Culprit, Proof

_MOST_LISTED = 6
_MOST_LINES = 3
_PASSES = {SLOW: "is fast", WRONG_OUTPUT: "prints the other output"}


class Answer:
    def __init__(
        self,
        question: Question,
        findings: Findings,
        steps: Sequence[Step],
        cells: Cells,
        notes: Sequence[str],
        doubt: str | None,
    ) -> None:
        """`steps` has those of earlier searches too. `doubt` says why the symptom may be no bug."""
        self.findings = findings
        self._question, self._steps, self._cells = question, steps, cells
        self._notes, self._doubt = notes, doubt
        self._doubts_output = bool(doubt) and findings.failure == WRONG_OUTPUT

    @property
    def outcome(self) -> WhyOutcome:
        outcome = self.findings.outcome
        return "likely" if self._doubt and outcome == "verified" else outcome

    def record(self, run_id: str) -> WhyRecord:
        found, results = self.findings, self._cells.results
        first = next(iter(results.values()))
        return WhyRecord(
            outcome=self.outcome,
            tried=self._tried,
            run=run_id,
            causes=tuple(
                Cause(axis, each.passing[axis], each.failing[axis])
                for each in found.culprits
                for axis in each.axes
            ),
            fixes=tuple(found.fixes),
            case=first.case,
            subject=first.subject,
            symptom=self._symptom(found.failing, found.failure),
            failing=results[found.failing].cell if found.failing else None,
            headline=printable(self._headline()),
            lines=tuple(map(printable, self._lines())),
            proof=tuple(
                ProofPair(results[passing].cell, results[failing].cell)
                for passing, failing in self.pairs()
            ),
            trail=tuple(map(self._step, self._steps)),
        )

    def pairs(self) -> list[tuple[Setup, Setup]]:
        """Return the passing and failing setups on which the answer rests, the given ones first."""
        whole = [
            pair
            for proof in self.findings.proofs
            if proof.verified and proof.repaired and proof.broken
            for pair in ((proof.repaired, proof.bad), (proof.good, proof.broken))
        ]
        return list(dict.fromkeys(whole + [(c.passing, c.failing) for c in self.findings.culprits]))

    @property
    def _tried(self) -> int:
        return sum(result.status in CONCLUSIVE for result in self._cells.results.values())

    def _headline(self) -> str:
        if self.findings.failing is None:
            return "Not reproduced."
        if not self.findings.culprits:
            return "No cause found."
        label = "Cause" if self.outcome == "verified" else "Likely cause"
        return f"{label}: {self._change(self.findings.culprits[0])}"

    def _lines(self) -> Iterator[str]:
        found = self.findings
        if found.failing is None:
            yield from self._not_reproduced()
        else:
            yield f"Symptom: {self._symptom(found.failing, found.failure)}"
            if where := self._cells.difference(self._question.start, found.failing):
                yield f"  It did not show as given, but with {where}."
            yield from self._evidence(found.failing)
            yield from self._causes() if found.culprits else self._unexplained(found.failing)
            yield from self._remedies()
        if self._question.good and not any(
            step.setup == self._question.good and set(step.runs) == {PASS} for step in found.steps
        ):
            yield "The environment of --good was not seen to pass every time."
        yield from self._notes
        if cut_off := sorted({_name(axis) for axis, _ in self._cells.out_of_reach}):
            yield f"Note: releases of {_listed(cut_off)} were out of reach; run it again online."
        if found.budget_spent:
            yield f"The budget of {self._question.budget} cells is spent; --budget raises it."
        yield f"Tried {plural(self._tried, 'cell')}."

    def _symptom(self, setup: Setup | None, failure: Seen | None) -> str | None:
        if setup is None or failure is None:
            return None
        result = self._cells.results[setup]
        if failure in (SLOW, WRONG_OUTPUT) or not result.signature:
            return failure.failure
        opening, placeholder, _ = result.signature.partition("<")
        as_printed = (result.detail or "").rpartition("\n")[2]
        is_same = placeholder and opening and as_printed.startswith(opening)
        return as_printed if is_same else result.signature

    def _evidence(self, failing: Setup) -> Iterator[str]:
        """How often it fails, how slow it is, or which lines differ."""
        runs = next(step.runs for step in self.findings.steps if step.setup == failing)
        if PASS in runs:
            yield f"  It is flaky: {len(runs) - runs.count(PASS)} of {len(runs)} runs failed."
        for pair in self.pairs()[:1]:
            if self.findings.failure == SLOW:
                fast, slow = map(self._cells.seconds, pair)
                yield f"  {slow:.2f} s against {fast:.2f} s, {slow / fast:.1f} times as long."
            elif self.findings.failure == WRONG_OUTPUT:
                right, wrong = map(self._cells.output, pair)
                for change in compare(right, wrong).lines[:_MOST_LINES]:
                    yield from [f"  - {change.first}"] * (change.first is not None)
                    yield from [f"  + {change.second}"] * (change.second is not None)

    def _causes(self) -> Iterator[str]:
        label = "Also" if self.outcome == "verified" else "Likely cause"
        for place, culprit in enumerate(self.findings.culprits):
            if culprit.failure != self.findings.failure:
                other = self._symptom(culprit.failing, culprit.failure)
                yield f"Once that is repaired, it fails in another way: {other}"
            yield f"{label}: {self._change(culprit)}" if place else self._headline()
            if culprit.skipped:
                yield f"  Between them, {_listed(culprit.skipped)} cannot be installed here."
            if self._cells.results[culprit.failing].phase == "build":
                yield "  It fails in the build, and a build is not repeated."
            yield from (f"  Not proved: {doubt}." for doubt in culprit.doubts)
        for proof in (each for each in self.findings.proofs if each.verified and each.repaired):
            named = [axis for culprit in proof.culprits for axis in culprit.axes]
            moved = proof.bad.differences(proof.repaired or proof.bad)
            forced = [_name(axis) for axis in moved if axis not in named]
            changed = f"changing only {_listed([*map(_name, named)])}"
            claim = f"Proved: {changed} breaks the passing environment and repairs the failing one."
            if self._doubt:
                what = "output" if self._doubts_output else "outcome"
                claim = f"Shown both ways: {changed} changes the {what}."
            yield claim + f" The resolver had to change {_listed(forced)} with it." * bool(forced)
        yield from self._causes_elsewhere()
        if self._doubt:
            names = "--expect TEXT names the right output"
            names = names if self._doubts_output else "--bug REGEX names the failure that is meant"
            yield f"Not proved to be the bug: {self._doubt}. {names}."
        elif self.outcome == "likely":
            yield "It was not proved both ways. `compatlab try` with these values shows more."

    def _causes_elsewhere(self) -> Iterator[str]:
        """Causes that showed on another Python, since the failing one has no wheel that passes."""
        named = [culprit.axes for culprit in self.findings.culprits]
        for proof in (each for each in self.findings.proofs if each.cannot_repair):
            for culprit in (each for each in proof.culprits if not each.doubts):
                python = culprit.failing["python"]
                if culprit.axes not in named and python != proof.bad["python"]:
                    yield f"With Python {python}, also: {self._change(culprit)}"

    def _change(self, culprit: Culprit) -> str:
        """`click 8.2.0, a dependency of typer. 8.1.8 passes.`"""
        passing, failing, (axis, *others) = culprit.passing, culprit.failing, culprit.axes
        if others:
            bad, good = (_values(setup, culprit.axes) for setup in (failing, passing))
            return f"{bad}, which cannot be changed one at a time. It passes with {good}."
        good = _values(passing, [axis]) if passing[axis] == ABSENT else passing[axis]
        later = culprit.is_fix(axis)
        passes = _PASSES.get(culprit.failure, "passes")
        verb = f"It {passes} with {good}" if passing[axis] == ABSENT else f"{good} {passes}"
        along = [_name(each) for each in passing.differences(failing) if each != axis]
        follows = "come or go" if along[1:] else "comes or goes"
        return (
            f"{_values(failing, [axis])}{self._role(failing, axis)}. {verb}"
            + ", and no earlier release was found that does" * (later and axes.is_package(axis))
            + f"; {_listed(along)} {follows} with it" * bool(along)
            + "."
        )

    def _role(self, setup: Setup, axis: str) -> str:
        if axes.of(axis).kind == "build":
            return ", a build dependency"
        name = axes.is_package(axis) and _name(axis)
        parents = (
            name and axis not in self._question.required and self._cells.needed_by(setup, name)
        )
        return f", a dependency of {_listed(parents)}" if parents else ""

    def _remedies(self) -> Iterator[str]:
        fixes = [
            f"{_name(fix.axis)} {fix.value}"
            + " (yanked)" * self._cells.is_yanked(fix.axis, fix.value)
            for fix in self.findings.fixes
        ]
        proved = [each for each in self.findings.proofs[:1] if each.verified and not self._doubt]
        pins = [pin for proof in proved for pin in self._pins(proof)]
        opening = "The other output comes with" if self._doubts_output else "Passes again with"
        again = f"{opening} {', or with '.join(fixes)}." if fixes else ""
        pin = f"{'Or pin' if fixes else 'To avoid it, pin'} {' and '.join(pins)}" if pins else ""
        if again or pin:
            yield f"{again} {pin}".strip()

    def _pins(self, proof: Proof) -> list[str]:
        """Requirements for the repaired setup, with any of the user's that must give way."""
        named = [(culprit, axis) for culprit in proof.culprits for axis in culprit.axes]
        pins = [
            f"{axes.conda_package(axis) or _name(axis)}{self._bound(culprit, axis)}"
            + " for the build" * (not axes.is_package(axis))
            for culprit, axis in named
            if axes.of(axis).kind in ("package", "build") and culprit.is_regression(axis)
        ]
        repaired = proof.repaired or proof.bad
        moved = {*proof.bad.differences(repaired)} - {axis for _, axis in named}
        along = [a for a in self._question.pinned if a in moved and a in repaired and pins]
        return pins + [f"{_name(a)}=={repaired[a]}" for a in filter(axes.python_package, along)]

    def _bound(self, culprit: Culprit, axis: str) -> str:
        """The specifier under which a resolver takes the passing release."""
        good, bad = culprit.passing[axis], culprit.failing[axis]
        if axes.python_package(axis) or not axes.is_package(axis):
            if bad.startswith(f"{good}+"):  # which `==` would allow too
                return f"==={good}"
            if "+" in good + bad or self._cells.is_yanked(axis, good):
                return f"=={good}"
        return f"<={good}" if culprit.skipped else f"<{bad}"

    def _unexplained(self, failing: Setup) -> Iterator[str]:
        yield self._headline()
        for proof in self.findings.proofs[-1:]:
            passing, nearest = proof.narrowest
            yield f"  It lies among {_listed([*map(_name, passing.differences(nearest))])}."
        yield from self._ruled_out(failing, self.findings.failure, "The same failure shows with")
        others = [
            step.setup
            for step in self.findings.steps
            if {seen.kind for seen in step.runs} == {"fail"}
            if self.findings.failure not in step.runs
        ]
        for setup in sorted(others, key=lambda it: len(it.differences(failing)))[:1]:
            where, result = self._cells.difference(failing, setup), self._cells.results[setup]
            yield f"With {where}, it fails in another way: {result.signature}"
        yield "Next: name an environment in which it passes, with --good."

    def _not_reproduced(self) -> Iterator[str]:
        start = self._question.start
        yield self._headline()
        if signature := self._cells.results[start].signature:
            yield f"  As given, it ends in something other than the bug: {signature}"
        yield from self._ruled_out(start, PASS, "It passes with")
        if self._question.is_from_bundle:
            yield "Next: look at what differs from the reporter's machine; `merge` shows all of it."
        else:
            yield f"Next: ask the reporter for {self._cells.listing}, and give those to --bad."

    def _ruled_out(self, base: Setup, outcome: Seen | None, opening: str) -> Iterator[str]:
        """The values that were tried to no effect, by axis."""
        tried: dict[str, dict[str, None]] = {}
        for step in (each for each in self.findings.steps if outcome in each.runs):
            for axis in base.differences(step.setup):
                tried.setdefault(axis, {})[step.setup[axis]] = None
        if tried:
            yield f"{opening}:"
        yield from (f"  {_name(axis)} {_listed([*values])}" for axis, values in tried.items())
        if skipped := [step for step in self.findings.steps if set(step.runs) == {SKIP}]:
            yield f"{plural(len(skipped), 'other cell')} gave no result."
        for change, reason in self._cells.untried.items():
            yield f"Not tried with {change}: {reason}"

    def _step(self, step: Step) -> TrailStep:
        base = self.findings.failing or self._question.start
        failures = [seen for seen in step.runs if seen.kind == "fail"]
        failed = "bug" if self.findings.failure in failures else "other failure"
        return TrailStep(
            cell=self._cells.results[step.setup].cell,
            purpose=step.purpose,
            outcome=("bug" if failed == "bug" else "other failure")
            if failures
            else ("pass" if PASS in step.runs else "no result"),
            runs=len(step.runs),
            failures=len(failures),
            changes=step.setup.values_of(base.differences(step.setup)),
        )


def _name(axis: str) -> str:
    return axis if axes.conda_package(axis) else axis.partition(".")[2] or axis


def _values(setup: Setup, names: Sequence[str]) -> str:
    return _listed(
        [f"no {_name(a)}" if a not in setup else f"{_name(a)} {setup[a]}" for a in names]
    )


def _listed(words: Sequence[str]) -> str:
    if len(words) > _MOST_LISTED:
        words = [*words[: _MOST_LISTED - 1], f"{len(words) - _MOST_LISTED + 1} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))
