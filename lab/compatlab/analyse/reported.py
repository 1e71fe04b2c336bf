"""Keeps a reporter's result beside the script that it ran."""

from collections.abc import Callable

from compatlab.agent.bundle import script_id
from compatlab.analyse.history import History, without_saved_tries
from compatlab.model.case import Case
from compatlab.model.result import Result, is_reported, measured_here


def script_of(case: Case, subject: str) -> str | None:
    """Return the id that a bundle of this subject gives its result, which stores it as `inputs`."""
    found = case.subjects.get(subject)
    if not found or not found.script or found.script not in case.files:
        return None
    files = {name: file.content for name, file in case.files.items()}
    return script_id(files, found.script, list(found.args))


def matrix_of(history: History, load: Callable[[str], Case | None]) -> list[Result]:
    """Return the standing results. A reported one stands until its case has another script."""

    def stands(result: Result) -> bool:
        case = load(history.snapshots.get(result.case, ""))
        return case is None or script_of(case, result.subject) == result.inputs

    every = (track.result for track in history.tracks.values())
    reports = {each.host: each for each in every if is_reported(each) and stands(each)}
    return [*measured_here(without_saved_tries(history, load)), *reports.values()]
