"""Compares what happened with a case's known failures."""

import re
from collections.abc import Collection, Iterable

from compatlab.model.case import Known
from compatlab.model.result import Result
from compatlab.model.selector import Facts, fits, measured_facts
from compatlab.model.status import FAILING, REAL, Status, Verdict


def facts_of(result: Result) -> Facts:
    evidence = {"evidence": result.evidence.value} if result.evidence else {}
    return measured_facts(result.axes, result.measured | evidence)


def applicable(known: Iterable[Known], subject: str, facts: Facts) -> list[Known]:
    """The known failures that a cell should show."""
    return [each for each in known if each.subject in (None, subject) and fits(each.when, facts)]


def verdict_of(
    status: Status, entries: list[Known], hits: Collection[str], signature: str | None
) -> tuple[Verdict, Known | None]:
    """`hits` are the patterns that the output held. The signature is searched as well."""
    if status not in REAL:
        return Verdict.UNKNOWN, None
    if not entries:
        return Verdict.UNEXPECTED if status in FAILING else Verdict.EXPECTED, None
    for entry in entries:
        if _covers(entry, status, hits, signature or ""):
            return Verdict.EXPECTED, entry
    return Verdict.FIXED if status is Status.PASS else Verdict.CHANGED, entries[0]


def _covers(entry: Known, status: Status, hits: Collection[str], signature: str) -> bool:
    if entry.status is Status.FLAKY:  # any one attempt of a flaky cell may go either way
        if status is Status.PASS:
            return True
        statuses = set(FAILING)
    else:
        statuses = {entry.status} if entry.status else set(FAILING - {Status.FLAKY})
    said = not entry.matches or entry.matches in hits or re.search(entry.matches, signature)
    return status in statuses and bool(said)
