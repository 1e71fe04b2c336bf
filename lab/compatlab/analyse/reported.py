"""Keeps a reporter's result beside the script that it ran."""

from collections.abc import Callable

from packaging.specifiers import SpecifierSet

from compatlab import axes
from compatlab.agent.bundle import script_id
from compatlab.analyse.history import History, without_saved_tries
from compatlab.model.case import Case
from compatlab.model.result import Result, is_reported, measured_here
from compatlab.model.status import FAILING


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

    def is_supported(result: Result) -> bool:
        """Whether a suite's project still allows the Python on which a cell failed."""
        case = load(history.snapshots.get(result.case, "")) if result.status in FAILING else None
        subject = case and case.subjects.get(result.subject)
        python = axes.split("python", result.measured.get("python", ""))
        if not (
            subject and subject.suite and subject.requires_python and python and python.version
        ):
            return True
        return python.version in SpecifierSet(subject.requires_python, prereleases=True)

    own = filter(is_supported, measured_here(without_saved_tries(history, load)))
    every = (track.result for track in history.tracks.values())
    reports = {each.host: each for each in every if is_reported(each) and stands(each)}
    return [*own, *reports.values()]
