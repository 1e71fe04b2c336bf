"""Compares a dependent's tests with the last release and with the working copy."""

from compatlab.analyse.by_test import OutcomesOf, is_inside
from compatlab.model.dependents import BrokenTest, Dependent
from compatlab.model.result import FailedTest, Result
from compatlab.model.status import Status
from compatlab.model.tests import PASSING, State, failures_of, is_of_session, state_of


def compare(before: Result, after: Result, outcomes_of: OutcomesOf) -> Dependent:
    """Return what the working copy did in one pair of cells."""
    name, counts = before.case, before.test_counts or {}
    old, new = outcomes_of(before), outcomes_of(after)
    if not (counts.get("passed") and old):
        said = "no test passes" if any(counts.values()) else "no test ran"
        return Dependent(project=name, not_run=f"with the last release, {said}: {_why(before)}")
    if new is None or not any((after.test_counts or {}).values()):
        return Dependent(project=name, not_run=f"with the working copy, no test ran: {_why(after)}")

    passed = [test for test, ended in old.items() if ended in PASSING]
    failed_before, failed = failures_of(before), failures_of(after)

    def passed_before(test: str) -> bool:
        if test in old or state_of(test, failed_before, old) is not State.PASS:
            return old.get(test) in PASSING
        is_place = "::" not in test and not is_of_session(test)  # a file that is not collected
        return not is_place or any(is_inside(each, test) for each in passed)

    # A test's parameters, and so its id, may come from the project.
    renamed = {(_function(it.id), it.signature) for it in before.failed_tests if it.id not in new}

    def is_new(failure: FailedTest) -> bool:
        is_absent = state_of(failure.id, failed_before, old) is State.ABSENT
        return is_absent and (_function(failure.id), failure.signature) not in renamed

    worse = [each for each in after.failed_tests if passed_before(each.id) or is_new(each)]
    broken = tuple(
        BrokenTest(project=name, id=each.id, signature=each.signature, cell=after.cell)
        for each in worse
        if each.status is not Status.FLAKY
    )
    notes = [
        f"{it.id} failed, and passed when repeated" for it in worse if it.status is Status.FLAKY
    ]
    lost = [
        test
        for test in passed
        if state_of(test, failed, new) in (State.SKIPPED, State.ABSENT, State.NOT_RUN)
        and not any(is_of_session(it.id) or is_inside(test, it.id) for it in broken)
    ]
    if lost:
        notes.append(f"{len(lost):,} that passed were skipped or not run, such as {lost[0]}")
    if len(lost) == len(passed) and not broken:
        return Dependent(project=name, not_run=f"with the working copy, {notes[-1]}")
    return Dependent(
        project=name,
        passed_before=counts["passed"],
        failed_before=counts["failed"],
        broken=broken,
        notes=tuple(notes),
    )


def _function(test: str) -> str:
    return test.partition("[")[0]


def _why(result: Result) -> str:
    return result.signature or result.status
