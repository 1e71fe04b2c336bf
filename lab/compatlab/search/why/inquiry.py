"""Sets a search up from what the user said, chooses what counts as the bug, and runs it."""

import re
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import partial

from compatlab import axes
from compatlab.authoring.bug_report.observed import Observed
from compatlab.errors import LabError
from compatlab.events import Message, OnEvent
from compatlab.judge.output import Tolerance
from compatlab.model.outcome import Blocked
from compatlab.model.status import CONCLUSIVE, Reason, Status
from compatlab.search import symptoms
from compatlab.search.boundaries import PASS
from compatlab.search.why.answer import Answer
from compatlab.search.why.cause import Question, find_cause
from compatlab.search.why.cells import Cells
from compatlab.search.why.experiments import Setup
from compatlab.search.why.start import Description

_COMPILER = re.compile(r"\b(?:clang|gcc|cc1|g\+\+|ld)\b")
_RUNS_TO_SEE_A_FAILURE = 5
_CELLS_FOR_A_GUESS = 20


@dataclass(frozen=True, kw_only=True)
class Inquiry:
    start: Description
    good: Description | None = None
    is_bad: bool = False
    """The user said that the start shows the bug."""
    required: tuple[str, ...] = ()
    """The names of the script's own requirements."""
    bug: str | None = None
    expect: str | None = None
    compare: bool = False
    tolerance: Tolerance = field(default_factory=Tolerance)
    slower: float | None = None
    reported: Observed = field(default_factory=Observed)
    """What the reporter saw."""
    source: str = ""
    """The script's text."""
    budget: int = 60
    repeat: int = 1


def investigate(inquiry: Inquiry, cells: Cells, on_event: OnEvent) -> Answer:
    start = _install(inquiry.start, cells, on_event)
    first = cells.attempt(start)
    if first.result.status not in CONCLUSIVE or first.result.status is Status.UNSUPPORTED:
        raise LabError(f"the script cannot run as given: {first.result.signature}")
    if "cc" not in start and _COMPILER.search(inquiry.source + first.output):
        with_compiler = cells.create(inquiry.start.over(Description(axes={"cc": "system"})))
        start = start if isinstance(with_compiler, Blocked) else with_compiler
    good = None
    if inquiry.good:
        tools = Description(axes={"cc": start["cc"]} if "cc" in start else {})
        good = _install(inquiry.good.over(tools), cells, on_event)
    question = _question(inquiry, start, good, first.output)
    if inquiry.slower:
        cells.looks_ahead = False  # an install in the background would spoil the timings
        is_slow = inquiry.is_bad or good is None
        anchor = partial(cells.attempt, start if is_slow or good is None else good)
        cells.symptom = symptoms.Slowdown(anchor, inquiry.slower, is_slow=is_slow)
    elif inquiry.expect:
        cells.symptom = symptoms.KnownOutput(inquiry.expect, inquiry.tolerance, is_right=True)
    elif inquiry.bug or inquiry.reported.failed or not _only_prints(cells, start):
        cells.symptom = symptoms.Failure(inquiry.bug)
    elif inquiry.reported.printed and not inquiry.compare:
        wrong = inquiry.reported.printed
        cells.symptom = symptoms.KnownOutput(wrong, inquiry.tolerance, is_right=False)
    elif inquiry.compare or inquiry.is_bad:
        cells.symptom = _changed_output(inquiry, cells, start, good)
    elif (good or question.pinned) and (guess := _guess(inquiry, question, cells)):
        return guess
    question = replace(question, bug=cells.symptom.bug)
    question = replace(question, budget=max(question.budget - len(cells.results) + 1, 1))
    return Answer(replace(question, budget=inquiry.budget), find_cause(question, cells), cells)


def _install(wanted: Description, cells: Cells, on_event: OnEvent) -> Setup:
    """A release that was asked for by number and has no wheel is built, as pip would build it."""
    for remark in wanted.remarks:
        on_event(Message(remark))
    setup = cells.create(wanted)
    if isinstance(setup, Blocked) and setup.reason is Reason.NO_WHEEL:
        for name, specifier in wanted.required.items():
            alone = cells.create(replace(wanted, required={name: specifier}))
            if specifier and isinstance(alone, Blocked) and alone.reason is Reason.NO_WHEEL:
                on_event(
                    Message(f"{name}{specifier} has no wheel here, so it is built from source")
                )
                cells.build([name])
                setup = cells.create(wanted)
                break
    if isinstance(setup, Blocked):
        raise LabError(f"cannot set up that environment: {setup.summary}")
    return setup


def _question(inquiry: Inquiry, start: Setup, good: Setup | None, output: str) -> Question:
    reported, wanted = inquiry.reported, inquiry.start
    required = [f"pkg.{name}" for name in inquiry.required]
    return Question(
        start=start,
        good=good,
        mentions="" if inquiry.bug else reported.crash or reported.exception_type,
        required=[axis for axis in required if axis in start],
        pinned={
            axis: start[axis]
            for name, specifier in wanted.required.items()
            if specifier and name not in wanted.listed and (axis := f"pkg.{name}") in start
        },
        chosen=[axis for axis in wanted.axes if axes.of(axis).kind not in ("package", "build")],
        suspects=_suspects(start, reported.traceback + output),
        today=datetime.now(UTC).date(),
        budget=inquiry.budget,
        repeat=inquiry.repeat,
    )


def _suspects(setup: Setup, output: str) -> list[str]:
    """Return the packages that the output names, the last first, and the CPU after a SIGILL."""
    text = output.lower().replace("_", "-")
    packages = [axis for axis in setup if axes.of(axis).kind in ("package", "build")]
    places = {axis: text.rfind(axis.partition(".")[2]) for axis in packages}
    named = sorted((axis for axis in places if places[axis] >= 0), key=lambda axis: -places[axis])
    return named + ["platform"] * ("illegal instruction" in text or "sigill" in text)


def _only_prints(cells: Cells, setup: Setup) -> bool:
    """Whether the script keeps passing, and prints something."""
    attempts = (cells.attempt(setup) for _ in range(_RUNS_TO_SEE_A_FAILURE))
    so_far = cells.attempts.get(setup, [])[:1]
    if any(each.result.status is not Status.PASS or not each.output.strip() for each in so_far):
        return False
    return all(each.result.status is Status.PASS and each.output.strip() for each in attempts)


def _changed_output(
    inquiry: Inquiry, cells: Cells, start: Setup, good: Setup | None
) -> symptoms.ChangedOutput:
    anchor, outcome = (good, PASS) if good else (start, symptoms.WRONG_OUTPUT)
    return symptoms.ChangedOutput(partial(cells.attempt, anchor), outcome, inquiry.tolerance)


def _guess(inquiry: Inquiry, question: Question, cells: Cells) -> Answer | None:
    """Look for a release that prints something else, since what it prints may be the bug."""
    cells.symptom = _changed_output(inquiry, cells, question.start, question.good)
    cells.varies = False
    budget = min(question.budget, _CELLS_FOR_A_GUESS)
    question = replace(question, bug=symptoms.WRONG_OUTPUT, budget=budget)
    findings = find_cause(question, cells)
    cells.symptom, cells.varies = symptoms.Failure(), True
    is_guess = question.good is None
    return Answer(question, findings, cells, is_guess=is_guess) if findings.culprits else None
