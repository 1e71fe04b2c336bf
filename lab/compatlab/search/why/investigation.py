"""Sets up the environments of an inquiry, chooses what counts as the bug, and searches for it."""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial

from packaging.utils import canonicalize_name

from compatlab import axes, host, toolchains
from compatlab.authoring.bug_report import provider
from compatlab.authoring.bug_report.observed import Observed, classes_in
from compatlab.authoring.bug_report.summary import listed
from compatlab.config.case import project_on
from compatlab.errors import BadInput, LabError
from compatlab.events import Message, OnEvent
from compatlab.judge.output import check_expected, compare
from compatlab.model.outcome import Blocked
from compatlab.model.status import RAN, Reason, Status
from compatlab.search import symptoms
from compatlab.search.boundaries import PASS, Seen
from compatlab.search.symptoms import WRONG_OUTPUT
from compatlab.search.why.answer import Answer
from compatlab.search.why.candidates import Question
from compatlab.search.why.cause import Findings, find_cause, reproduce
from compatlab.search.why.cells import Cells
from compatlab.search.why.experiments import Experiments, Setup, Step
from compatlab.search.why.inquiry import Inquiry
from compatlab.search.why.start import Description, is_in_a_lock
from compatlab.search.why.variations import under_wine

_COMPILER = re.compile(r"\b(?:clang|gcc|cc1|g\+\+|c\+\+|cc|ld)\b|\bC(?:C|XX)\b")
_CHECKS = re.compile(
    r"(?m)^[^#\n]*(?:\bassert|\braise\b|\bexit\(|\bpytest\b|\bunittest\b"
    r"|\bpanic!|@test\b|(?<![\w.])error\()"
)
_NO_MODULE = re.compile(r"No module named '([\w.]+)'")
_INSTALLERS = {"conda", "pip", "uv"}
_ASSERTION = Observed(exception="AssertionError")
_RUNS_TO_SEE_A_FAILURE = 5
_CELLS_FOR_A_GUESS = 20


class Investigation:
    def __init__(
        self, inquiry: Inquiry, cells: Cells, on_event: OnEvent, agree: Callable[[str], None]
    ) -> None:
        """`agree` is called before a guessed project is installed, and raises to refuse it."""
        self._inquiry, self._cells, self._on_event = inquiry, cells, on_event
        self._steps: dict[Setup, Step] = {}
        self._notes: list[str] = []
        self._required = list(inquiry.required)
        start = self._start(agree)
        self._question = self._question_for(start, self._good(start))

    def answer(self) -> Answer:
        inquiry, bug = self._inquiry, self._inquiry.bug
        symptom: symptoms.Symptom = symptoms.Failure(bug.pattern)
        start = self._question.start
        is_failure = bug.pattern or inquiry.reported.failed or self._fails_as_quoted(start)
        if bug.slower:
            return self._about_time(bug.slower)
        if bug.expect:
            symptom = symptoms.KnownOutput(bug.expect, bug.tolerance, is_right=True)
        elif not is_failure and (inquiry.reported.printed or self._only_prints()):
            return self._about_output()
        return self._answer(self._search(symptom))

    def _start(self, agree: Callable[[str], None]) -> Setup:
        """Install the first environment, with what its script turns out to need."""
        inquiry, cells = self._inquiry, self._cells
        while True:
            wanted, start = self._install(inquiry.start, inquiry.stand_ins)
            first = cells.replay(start)()
            modules = _NO_MODULE.findall(first.output or first.result.detail or "")
            missing = [provider(name, inquiry.guesses) for name in modules]
            missing += self._asked_for(start, first.result.signature or "")
            guess = next((each for each in missing if each and each not in self._required), None)
            if guess is None or first.result.status is Status.PASS:
                break
            agree(guess)
            self._required.append(guess)
            cells.require(guess)
        if first.result.status not in RAN:
            raise LabError(f"the script cannot run as given: {first.result.signature}")
        signature = first.result.signature or ""
        lacking = [name for name in inquiry.undefined if f"NameError: name '{name}'" in signature]
        if lacking and not inquiry.reported.resembles(signature) and not inquiry.bug.pattern:
            raise BadInput(
                f"the report's code never defines {listed(inquiry.undefined)}, so it cannot run; "
                "add its imports or definitions to a copy of the report, and give that"
            )
        if first.result.status is Status.TIMEOUT:
            self._say(
                f"it hangs, so each such run takes {first.result.seconds:.0f} s; see --timeout"
            )
        may_compile = "python" in start and _COMPILER.search(inquiry.source + first.output)
        if may_compile and "cc" not in start:
            with_compiler = cells.create(wanted.over(Description(axes={"cc": "system"})))
            start = start if isinstance(with_compiler, Blocked) else with_compiler
        return start

    def _asked_for(self, start: Setup, signature: str) -> list[str]:
        """Return the reporter's packages that are absent, and that an unreported error names."""
        reported = self._inquiry.reported
        if not (reported.failed or reported.printed) or reported.resembles(signature):
            return []
        words = set(map(canonicalize_name, re.findall(r"\w+(?:[.-]\w+)*", signature)))
        absent = self._inquiry.start.listed.keys() - set(map(project_on, start))
        return sorted(words & absent - _INSTALLERS)

    def _good(self, start: Setup) -> Setup | None:
        inquiry = self._inquiry
        if inquiry.good is None:
            return None
        wanted = inquiry.good.over(Description(axes={"cc": start["cc"]} if "cc" in start else {}))
        if not inquiry.good_is_hearsay:
            return self._install(wanted)[1]
        good = self._cells.create(wanted)
        return None if isinstance(good, Blocked) or good == start else good

    def _install(
        self, wanted: Description, stand_ins: Sequence[Description] = ()
    ) -> tuple[Description, Setup]:
        """Install an environment, or else the first stand-in that can be had, or else build it."""
        cells = self._cells
        self._note(wanted.remarks)
        setup = refusal = cells.create(wanted)
        if isinstance(refusal, Blocked) and refusal.reason is not Reason.NETWORK:
            for other in stand_ins:
                if not isinstance(setup := cells.create(other), Blocked):
                    self._note(wanted.unmet_by(setup, partial(cells.installs_alone, setup)))
                    return other, setup
            setup = refusal
        no_wheel = isinstance(setup, Blocked) and setup.reason is Reason.NO_WHEEL
        if names := cells.without_wheels(wanted) if no_wheel else ():
            self._say(f"no wheel of {', '.join(names)} fits, so it is built, as pip would build it")
            cells.build(names)
            setup = cells.create(wanted)
        if isinstance(setup, Blocked):
            raise LabError(f"cannot set up that environment: {setup.summary}")
        self._note(wanted.unmet_by(setup, partial(cells.installs_alone, setup)))
        return wanted, setup

    def _note(self, remarks: Iterable[str]) -> None:
        """Say now, and again in the answer, how the cells differ from what was described."""
        for remark in remarks:
            if remark not in self._notes:
                self._notes.append(remark)
                self._say(remark)

    def _question_for(self, start: Setup, good: Setup | None) -> Question:
        inquiry, reported, wanted = self._inquiry, self._inquiry.reported, self._inquiry.start
        output = self._cells.replay(start)().output
        required = self._cells.required(start, self._required)
        asserts = re.search(r"(?m)^\s*assert\b", inquiry.source)
        return Question(
            start=start,
            good=good,
            resembles=reported.resembles if reported.failed and not inquiry.bug.pattern else None,
            is_likely=_ASSERTION.resembles if inquiry.is_vague and asserts else None,
            required=required,
            pinned={
                axis: start[axis]
                for name, specifier in wanted.required.items()
                if (axis := f"pkg.{name}") in start and specifier
                if name not in wanted.listed or name in self._required
            }
            | start.values_of(a for a in required if is_in_a_lock(a, wanted.axes.get(a, ""))),
            mentioned=inquiry.mentioned,
            described={f"pkg.{name}": version for name, version in wanted.listed.items()},
            chosen=[
                axis
                for axis in wanted.axes
                if axes.of(axis).kind not in ("package", "build")
                if axis not in toolchains.languages()  # a large download, so these come last
            ],
            suspects=_suspects(start, reported.traceback + output),
            their_machine=under_wine(start) if wanted.is_windows else (),
            today=datetime.now(UTC).date(),
            budget=inquiry.budget,
            repeat=inquiry.repeat,
            is_from_bundle=wanted.result is not None,
        )

    def _only_prints(self) -> bool:
        """Whether the script keeps passing as given, and it prints there or where it is right."""
        question = self._question
        if any(subject.suite for subject in self._inquiry.case.subjects.values()):
            return False
        run = self._cells.replay(question.start)
        if any(run().result.status is not Status.PASS for _ in range(_RUNS_TO_SEE_A_FAILURE)):
            return False
        sides = filter(None, [question.start, question.good])
        return any(self._cells.replay(setup)().output.strip() for setup in sides)

    def _about_time(self, factor: float) -> Answer:
        """Explain a slowdown. A change that makes only a small part of it is not a proven cause."""
        inquiry, cells, question = self._inquiry, self._cells, self._question
        cells.looks_ahead = False  # an install in the background would spoil the timings
        fast = None if inquiry.is_bad or inquiry.good_is_hearsay else question.good
        anchor = cells.replay(fast or question.start)
        found = self._search(symptoms.Slowdown(anchor, factor, is_slow=not fast))
        for proof in found.proofs:
            for place, culprit in enumerate(proof.culprits):
                ratio = cells.seconds(culprit.failing) / cells.seconds(culprit.passing)
                if culprit.failure == symptoms.SLOW and ratio < math.sqrt(factor):
                    doubt = f"this step makes it only {ratio:.1f} times as slow"
                    proof.culprits[place] = culprit._replace(doubts=(*culprit.doubts, doubt))
        return self._answer(found)

    def _about_output(self) -> Answer:
        """Explain what the script prints. If no change of that is found, hunt for a failure."""
        inquiry, cells, question = self._inquiry, self._cells, self._question
        tolerance, shown = inquiry.bug.tolerance, question.start
        checks_itself = bool(_CHECKS.search(inquiry.source))
        is_wrong = inquiry.bug.compare or (inquiry.is_bad and not checks_itself)
        remarks = []
        quoted = "" if inquiry.bug.compare else self._wrong_output()
        if quoted:
            reported = symptoms.KnownOutput(quoted, tolerance, is_right=False)
            found = self._search(reported, reproduce, bug=WRONG_OUTPUT)
            failing = found.failing
            shown, is_wrong = failing or shown, failing is not None
            remarks += ["No cell printed all that the reporter saw."] * (failing is None)
            if failing is None and cells.results[shown].failures:
                return self._about_any_change(found, remarks)

        changed = symptoms.ChangedOutput(cells.replay(shown), WRONG_OUTPUT, tolerance)
        same_as_good = question.good and changed.judge(cells.replay(question.good)) == WRONG_OUTPUT
        if question.good and not inquiry.good_is_hearsay:
            is_wrong = not same_as_good and (is_wrong or not checks_itself)
        rivals = inquiry.reported.rivals
        worth_a_guess = (question.pinned or remarks or question.good) and not same_as_good
        if is_wrong or rivals or (worth_a_guess and not checks_itself):
            cells.varies = is_wrong or bool(rivals)
            budget = question.budget if is_wrong else _CELLS_FOR_A_GUESS
            found = self._search(changed, failing=shown, budget=budget)
            cells.varies = True
            if found.culprits or (is_wrong and (quoted or inquiry.bug.compare)):
                return self._answer(found, remarks, self._doubt_about_output(found, is_wrong))

        found = self._search(symptoms.Failure())
        if found.failing is None and not checks_itself:
            remarks += self._other_outputs(found)
        return self._answer(found, remarks)

    def _about_any_change(self, hunt: Findings, remarks: list[str]) -> Answer:
        """Look for a change of the output, from a cell in which the given releases run at all."""
        cells, pinned = self._cells, self._question.pinned
        ran = (each.setup for each in hunt.steps if set(each.runs) == {PASS})
        shown = next((each for each in ran if pinned and each.values_of(pinned) == pinned), None)
        if shown is None:
            return self._answer(hunt, remarks)
        tolerance = self._inquiry.bug.tolerance
        changed = symptoms.ChangedOutput(cells.replay(shown), WRONG_OUTPUT, tolerance)
        cells.varies = False
        found = self._search(changed, failing=shown, budget=_CELLS_FOR_A_GUESS)
        if not found.culprits:
            return self._answer(hunt, remarks)
        return self._answer(found, remarks, self._doubt_about_output(found, is_wrong=False))

    def _wrong_output(self) -> str:
        """Return the output that the report shows as the bug, or nothing if that is not clear.

        Reports quote right outputs too. One that only the passing environment prints is such.
        """
        reported, question = self._inquiry.reported, self._question
        if self._inquiry.good_is_assumed:
            return ""
        wrong = [
            text
            for text in reported.rivals or filter(None, [reported.printed])
            if not self._prints(question.good, text) or self._prints(question.start, text)
        ]
        return wrong[0] if len(wrong) == 1 else ""

    def _prints(self, setup: Setup | None, text: str) -> bool:
        known = symptoms.KnownOutput(text, self._inquiry.bug.tolerance, is_right=True)
        return setup is not None and known.judge(self._cells.replay(setup)) == PASS

    def _doubt_about_output(self, found: Findings, is_wrong: bool) -> str | None:
        """Say why a proven change of the output might not be the bug that is meant."""
        inquiry, question, culprits = self._inquiry, self._question, found.culprits
        if not culprits or (is_wrong and question.good == found.proofs[0].good):
            return None
        right, wrong = (self._cells.output(setup) for setup in culprits[0][:2])
        if inquiry.expected and [
            check_expected(each, inquiry.expected, inquiry.bug.tolerance).agrees
            for each in (right, wrong)
        ] == [True, False]:
            return None
        is_regression = any(c.is_regression(axis) for c in culprits for axis in c.axes)
        if is_regression and found.fixes:  # a later release took the change back
            return None
        if not is_wrong:
            return "the lab cannot tell which output is the wrong one"
        if inquiry.bug.compare:
            return None
        moved = question.start.differences(found.failing or question.start)
        named = {*question.chosen, *moved}
        if any(axes.of(a).kind == "script" and a not in named for c in culprits for a in c.axes):
            return "a right output may depend on that variable too"
        changes = compare(right, wrong, inquiry.bug.tolerance).lines
        last = {line.text for each in (right, wrong) for line in each.common.lines[-1:]}
        if not any(last & {change.first, change.second} for change in changes):
            return "its last line stays the same, so this may not be the change that is meant"
        return None

    def _doubt_about_failure(self, found: Findings) -> str | None:
        """Say why a proven failure might not be what a report that quotes no error means."""
        if not (found.culprits and found.failing and found.failure):
            return None
        signature, is_likely = found.failure.failure, self._question.is_likely
        hangs = self._cells.results[found.failing].status is Status.TIMEOUT
        if {*classes_in(signature)[:1]} & {*self._inquiry.errors}:
            return None
        if is_likely and not is_likely(signature):
            return "the script ends in an error, and not in one of its assertions"
        return None if is_likely or hangs else "this failure was not found in the report"

    def _fails_as_quoted(self, setup: Setup | None) -> bool:
        """Whether a setup fails, and ends in the same line as an output that the report shows."""
        if setup is None:
            return False
        reported, attempt = self._inquiry.reported, self._cells.replay(setup)()
        texts = (attempt.output, reported.printed, *reported.rivals)
        own, *shown = (text.strip().rpartition("\n")[2].strip() for text in texts)
        return attempt.result.status is Status.FAIL and bool(own) and own in shown

    def _other_outputs(self, found: Findings) -> list[str]:
        """Say where a script that always passed printed something else."""
        cells, start = self._cells, self._question.start
        changed = symptoms.ChangedOutput(cells.replay(start), PASS, self._inquiry.bug.tolerance)
        for step in found.steps:
            if set(step.runs) == {PASS} and changed.judge(cells.replay(step.setup)) != PASS:
                where = cells.difference(start, step.setup)
                return [f"It prints something else with {where}; --compare looks into that."]
        return []

    def _search(
        self,
        symptom: symptoms.Symptom,
        search: Callable[[Question, Experiments], Findings] = find_cause,
        *,
        bug: Seen | None = None,
        failing: Setup | None = None,
        budget: int | None = None,
    ) -> Findings:
        """Search within what is left of the budget. Cells that have run cost nothing."""
        self._cells.judge_by(symptom)
        whole = self._question.budget
        question = replace(
            self._question,
            bug=bug or symptom.bug,
            failing=failing,
            budget=min(whole, len(self._steps) + (budget or whole)),
            paid=frozenset(self._steps),
        )
        found = search(question, self._cells)
        self._steps |= {step.setup: step for step in found.steps}
        return found

    def _answer(
        self, found: Findings, remarks: list[str] | None = None, doubt: str | None = None
    ) -> Answer:
        question = self._question
        if self._inquiry.good_is_hearsay:
            question = replace(question, good=None)
        steps = list(self._steps.values())
        notes = [*(remarks or ()), *(f"Note: {each}." for each in self._notes)]
        is_failure = found.failure and found.failure != WRONG_OUTPUT
        if self._inquiry.is_vague and is_failure and not self._fails_as_quoted(found.failing):
            notes.append("Note: no error was found in the report, so check that it means this one.")
            doubt = self._doubt_about_failure(found)
        if found.failing and found.failing["platform"] == "wine":
            notes.append("Note: it failed under Wine, which is not Windows itself.")
        elif self._inquiry.start.is_windows:
            ran = any(step.setup["platform"] == "wine" for step in steps)
            tried = "Wine is not Windows itself" if ran else f"these cells ran on {host.system()}"
            notes.append(f"Note: the reporter is on Windows, and {tried}.")
        return Answer(question, found, steps, self._cells, notes, doubt)

    def _say(self, text: str) -> None:
        self._on_event(Message(text))


def _suspects(setup: Setup, output: str) -> list[str]:
    """Return the packages that the output names, the last first, and the CPU after a SIGILL."""
    text = output.lower().replace("_", "-")
    places = {
        axis: found[-1].start()
        for axis in setup
        if axes.of(axis).kind in ("package", "build")
        if (name := axis.partition(".")[2].partition("@")[0].lower().replace("_", "-"))
        if (found := [*re.finditer(rf"\b{re.escape(name)}\b", text)])
    }
    named = sorted(places, key=lambda axis: -places[axis])
    return named + ["platform"] * ("illegal instruction" in text or "sigill" in text)
