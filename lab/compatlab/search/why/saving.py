"""Makes a case of the proof: the failing cell and its repaired twin, with all else pinned."""

from typing import NamedTuple

from msgspec.structs import replace

from compatlab import axes
from compatlab.authoring.script import SUBJECT, Draft
from compatlab.config.case import build_case
from compatlab.config.forms import CaseForm
from compatlab.judge import patterns
from compatlab.judge.output import compare, expectation_of
from compatlab.search.why.answer import Answer
from compatlab.search.why.cells import Cells
from compatlab.search.why.description import is_release
from compatlab.search.why.problem import BugFlags

_REPEATS = 20


class ProofCase(NamedTuple):
    draft: Draft
    cells: list[dict[str, str]]
    """The axis values of each cell."""
    repeat: int
    """How often to run each, so that a flaky bug shows as one."""


def as_case(
    draft: Draft, bug: BugFlags, answer: Answer, cells: Cells, small: bytes | None
) -> ProofCase | str:
    """Return the case, or say why the answer makes none. `small` replaces the script."""
    found = answer.findings
    if found.failing is None:
        return "no cell showed the bug"
    if answer.definition.kind == "time":
        return "a case cannot check a time; assert a limit in the script"
    passing, failing = next(iter(answer.pairs()), (found.failing, found.failing))
    expect = bug.expect
    if answer.definition.kind == "output" and not expect:
        right, wrong = cells.output(passing), cells.output(failing)
        if small and passing != failing:  # it need only print the line that it was shrunk for
            expect = compare(right, wrong, bug.tolerance).lines[0].first
        else:
            expect = (
                passing != failing and expectation_of([right], [wrong], bug.tolerance)
            ) or None
        if not expect:
            return "the right output is not known; give it with --expect"

    shown, fail_on = cells.shown(failing), draft.subject.fail_on
    if answer.definition.kind == "failure" and shown.passed and shown.warnings:
        fail_on = patterns.escape(shown.warnings[-1].text)

    plan = cells.plan_of(failing)
    subject = plan.subject_of(plan.cells[0])
    varied = [axis for axis in passing.differences(failing) if axis in failing and axis in passing]
    kept = {a: v for a, v in plan.cells[0].axes.items() if a in failing and not is_release(a, v)}
    files = dict(draft.files)
    if small and (name := draft.subject.script):
        files[name] = replace(files[name], content=small)
    if lock := cells.ecosystem.lock_file(failing):
        kept[axes.LOCK], files[lock[0]] = lock
    shared = [a for a in failing if passing[a] == failing[a] and is_release(a, failing[a])]
    pins = {axis: f"{axes.python_package(axis)}=={failing[axis]}" for axis in shared}
    form = replace(
        draft.subject,
        axes=[axis for axis in dict.fromkeys([*kept, *varied]) if axis != "platform"],
        requires=[*(r for r in subject.requires if f"pkg.{r}" not in pins), *pins.values()],
        build=list(subject.build),
        as_of=None,
        expect=expect,
        fail_on=fail_on,
        rtol=bug.tolerance.rtol,
        atol=bug.tolerance.atol,
    )
    whole = CaseForm(title=draft.case.title, subjects={SUBJECT: form})
    case = build_case(draft.case.name, whole, files)
    twins = [failing, passing] if varied else [failing]
    values = [kept | each.values_of(varied) for each in twins]
    return ProofCase(
        draft._replace(case=case, subject=form, files=files), values, _REPEATS if found.flaky else 1
    )
