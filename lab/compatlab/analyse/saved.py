"""Finds the tried cells that a saved case has taken over."""

from collections.abc import Callable
from functools import cache

from msgspec.structs import replace

from compatlab.analyse.history import History
from compatlab.model.case import Case, digest
from compatlab.model.result import Result
from compatlab.model.status import CONCLUSIVE


def work_of(case: Case, subject: str) -> str | None:
    """Return a hash of a case's files and of how a subject runs them, if it has that subject."""
    if subject not in case.subjects:
        return None
    return digest(case.files, replace(case.subjects[subject], axes=(), values={}))


def without_saved_tries(history: History, load: Callable[[str], Case | None]) -> list[Result]:
    """The matrix, less each tried cell that a case has measured since, with the same script.

    A try has no known failures, so its cells would stand as surprises beside the case for good.
    """
    matrix = history.matrix
    if not any(map(history.was_tried, matrix)):
        return matrix

    @cache
    def work(name: str, subject: str) -> str:
        case = load(history.snapshots.get(name, ""))
        return (case and work_of(case, subject)) or f"{name}/{subject}"

    def twin(result: Result) -> tuple[object, ...]:
        return work(result.case, result.subject), result.host, frozenset(result.axes.items())

    order = {run: index for index, run in enumerate(history.runs)}
    kept = (each for each in matrix if each.status in CONCLUSIVE and not history.was_tried(each))
    measured = {twin(each): order[each.run] for each in kept}
    return [
        each
        for each in matrix
        if not history.was_tried(each) or measured.get(twin(each), -1) < order[each.run]
    ]
