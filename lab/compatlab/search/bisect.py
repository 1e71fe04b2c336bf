"""Finds where a script's result changes along one axis, by evaluating cells on a Runner."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from compatlab import axes
from compatlab.config.case import yield_to_axis
from compatlab.errors import BadInput
from compatlab.events import Message
from compatlab.judge import Judged, patterns
from compatlab.judge.cause import without_quoted_source
from compatlab.model.case import AxisValues, Profile, Subject
from compatlab.model.cell import make_cell
from compatlab.model.plan import Plan, pin_key
from compatlab.model.result import Result
from compatlab.model.status import FAILING, Status
from compatlab.packages.services import Services
from compatlab.runner.planning import plan_cases
from compatlab.runner.runner import Runner
from compatlab.runner.worker import BISECT
from compatlab.search.boundaries import PASS, SKIP, Boundary, Found, Seen
from compatlab.search.confirm import Sample, confirmed_search
from compatlab.search.span import Span

BUG = Seen("fail", "the failure that was named")
_ADDABLE = ("toolchain", "package", "build", "resolver")
"""The kinds of axis that can vary without the script knowing of them."""


class Bisection(NamedTuple):
    span: Span
    found: Found
    results: dict[int, Result]
    """By position in the span, each with all of its runs as its attempts."""
    unconfirmed: list[Boundary]
    """Boundaries that repeated runs could not tell from chance."""

    @property
    def exit_code(self) -> int:
        if not self.found.finished or (self.unconfirmed and not self.found.boundaries):
            return 3
        if self.found.boundaries:
            return 0
        ran = sum(each != SKIP for each in self.found.seen.values())
        broken = any(result.status is Status.ERROR for result in self.results.values())
        return 1 if ran > 1 and not broken else 3


def with_axes(subject: Subject, wanted: Iterable[str]) -> Subject:
    """Return the subject with more axes: dependencies, the interpreter or the compiler.

    The axis replaces any version that the subject requires of such a package.
    """
    new = tuple(
        a for a in dict.fromkeys(wanted) if axes.of(a).kind in _ADDABLE and a not in subject.axes
    )
    requires = tuple(yield_to_axis(each, new) for each in subject.requires)
    return replace(subject, axes=(*subject.axes, *new), requires=requires)


def plan_span(services: Services, base: Plan, flags: AxisValues, span: Span) -> Plan:
    """Return a cell for each value of the span: the one cell of `base`, changed by `flags`."""
    for axis, values in flags.items():
        if axis == span.axis:
            raise BadInput(f"{axis} is the axis of --over, so -a cannot set it too")
        if len(values) > 1:
            raise BadInput(f"-a {axis}: bisect takes one value; `try` compares several")
    cell = base.cells[0]
    given = flags | {span.axis: tuple(span.values)}
    subject = base.subject_of(cell)
    for axis in given.keys() - {*subject.axes, "platform"}:
        used = ", ".join(subject.axes) or "none"
        raise BadInput(f"{cell.case}/{cell.subject} has no axis {axis}; it has {used}")
    as_of = base.as_of or subject.as_of
    unpinned = [
        axis
        for axis, value in cell.axes.items()
        if axes.is_package(axis) and value == "latest"
        if pin_key(axis, value, as_of) not in base.pins
    ]
    given = dict.fromkeys(unpinned, ("latest",)) | given

    # Planning a subject with only these axes checks their values, and pins them.
    bare = Subject(name=cell.subject, axes=tuple(given), as_of=as_of)
    case = replace(base.cases[cell.case], subjects={bare.name: bare})
    known = services.with_urls(base.credentials)
    planned = plan_cases(known, Profile(name=BISECT), {case.name: case}, given, Path.cwd())
    if len(planned.cells) != len(span.values):
        raise BadInput(f"-a must leave one cell for each value of {span.axis}")
    cells = [
        make_cell(cell.case, cell.subject, axes.applicable(cell.axes | e.axes))
        for e in planned.cells
    ]
    if len({each.id for each in cells}) < len(cells):
        raise BadInput(f"{span.axis} makes no difference to {cell.id}")
    files = planned.cases[cell.case].files  # planning adds those of a `lock` axis
    cases = {cell.case: replace(base.cases[cell.case], files=files)}
    pins, credentials = base.pins | planned.pins, base.credentials | planned.credentials
    return replace(base, cases=cases, cells=tuple(cells), pins=pins, credentials=credentials)


def bisect(runner: Runner, plan: Plan, span: Span, *, budget: int, bug: str | None) -> Bisection:
    """Search the span. `bug` is a regular expression for the failure that is meant."""
    once = replace(plan, profile=BISECT, repeat=1)
    runs: dict[int, list[Result]] = {}
    totals: dict[int, Result] = {}

    def say(text: str) -> None:
        runner.on_event(Message(text))

    def run(position: int) -> Sample:
        ((result, totals[position], logs),) = runner.evaluate(once, [plan.cells[position]])
        previous = runs.setdefault(position, [])
        if not previous:
            say(f"[{len(runs)}] {result.status:<11} {span.name(position)}")
        elif result.status not in {each.status for each in previous}:
            say(f"    {result.status:<11} {span.name(position)}, in run {len(previous) + 1}")
        elif len(previous) == plan.repeat:
            say(f"    repeating   {span.name(position)}")
        previous.append(result)
        return Sample(classify(Judged(result, logs), bug), result.seconds)

    found, unconfirmed, seen = confirmed_search(
        len(plan.cells),
        run,
        budget,
        bug=BUG if bug else None,
        suspects=span.suspects,
        repeat=plan.repeat,
    )
    results = {
        position: _with_counts(runs[position][seen[position].index(outcome)], totals[position])
        for position, outcome in found.seen.items()
    }
    return Bisection(span, found, results, unconfirmed)


def classify(judged: Judged, bug: str | None) -> Seen:
    """Return what one attempt counts as. Failures with one signature are the same failure."""
    result = judged.result
    if result.status not in FAILING:
        return PASS if result.status is Status.PASS else SKIP
    signature = result.signature or ""
    output = judged.logs.get(result.runs[-1].log or "", "") if result.runs else ""
    # Quoted source holds the messages of assertions that were never reached.
    printed = without_quoted_source(output)
    texts = (signature, result.detail or "", printed)
    if bug and any(patterns.search(bug, text) is not None for text in texts):
        return BUG
    return Seen("fail", signature)


def _with_counts(shown: Result, total: Result) -> Result:
    """Return the attempt that a value stands for, with the counts of all its attempts."""
    status = Status.FLAKY if total.status is Status.FLAKY else shown.status
    return replace(shown, status=status, attempts=total.attempts, failures=total.failures)
