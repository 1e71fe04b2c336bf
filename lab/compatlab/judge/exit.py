"""The exit code of `run`, `try` and `publish`."""

from collections.abc import Collection, Iterable, Sequence

from compatlab.judge.verdict import applicable, facts_of
from compatlab.model.case import Case
from compatlab.model.plan import Plan
from compatlab.model.result import Result
from compatlab.model.status import CONCLUSIVE, RAN, SURPRISES, Reason, Status, Verdict
from compatlab.model.tests import surprising_tests

AS_EXPECTED, SURPRISED, INCOMPLETE = 0, 1, 3


def is_gap(result: Result, allowed: Collection[Reason]) -> bool:
    """Whether a result leaves its run incomplete."""
    excused = result.status is Status.UNAVAILABLE and result.reason in allowed
    return result.status not in CONCLUSIVE and not excused


def is_advisory(result: Result, case: Case | None, advisory_job: bool) -> bool:
    """Whether a result is a surprise that only contradicts an unconfirmed prediction.

    An advisory job has not yet shown where a subject's known failures apply. A subject with no
    known failure is meant to work everywhere, so its failures count there too.
    """
    if case is None or result.verdict not in SURPRISES:
        return False
    if any(each.verdict is Verdict.UNEXPECTED for each in result.failed_tests):
        return False  # no prediction names that test
    if advisory_job:
        return any(entry.subject in (None, result.subject) for entry in case.known)
    facts = facts_of(result)
    entries = applicable(case.known, result.subject, facts)
    if tests := {each.id for each in surprising_tests(result)}:
        named = applicable(case.known, result.subject, facts, tests=True)
        entries += [entry for entry in named if not tests.isdisjoint(entry.tests)]
    return bool(entries) and all(entry.advisory for entry in entries)


def advisory_surprises(results: Sequence[Result], plan: Plan) -> list[Result]:
    """The surprises among a plan's results that do not affect the exit code."""
    return [each for each in results if is_advisory(each, plan.cases.get(each.case), plan.advisory)]


def count_outputs(results: Iterable[Result]) -> int:
    """Return the number of groups into which `--compare` sorted the results of a run."""
    return len({result.output_group for result in results} - {None})


def exit_code(
    results: Sequence[Result], allowed: Collection[Reason] = (), plan: Plan | None = None
) -> int:
    """Return 0, 1 or 3. With the results' `plan`, its advisory surprises do not count."""
    advisory = advisory_surprises(results, plan) if plan else ()
    if sum(result.verdict in SURPRISES for result in results) > len(advisory):
        return SURPRISED
    if count_outputs(results) > 1:
        return SURPRISED
    ran = any(result.status in RAN for result in results)
    return AS_EXPECTED if ran and not any(is_gap(r, allowed) for r in results) else INCOMPLETE
