"""Keeps a reporter's result beside the script that it ran."""

import re
from collections.abc import Callable

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from compatlab import axes
from compatlab.agent.bundle import script_id
from compatlab.analyse.history import History, without_saved_tries
from compatlab.model.case import Case
from compatlab.model.result import Result, is_reported, measured_here
from compatlab.model.versions import version_or_none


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
        """Whether a suite's project has not since ruled out a cell's Python or packages."""
        then = history.runs[result.run].snapshots.get(result.case, "")
        now = history.snapshots.get(result.case, "")
        return then == now or _allows(load(now), result) or not _allows(load(then), result)

    own = filter(is_supported, measured_here(without_saved_tries(history, load)))
    every = (track.result for track in history.tracks.values())
    reports = {each.host: each for each in every if is_reported(each) and stands(each)}
    return [*own, *reports.values()]


def _allows(case: Case | None, result: Result) -> bool:
    """Whether what a suite's project declares admits the versions that a cell had."""
    subject = case.subjects.get(result.subject) if case else None
    if not (subject and subject.suite):
        return True
    facts = result.axes | result.measured
    python = axes.split("python", result.measured.get("python", ""))
    release = python.version if python else None
    if release and release not in SpecifierSet(subject.requires_python or "", prereleases=True):
        return False
    for each in map(Requirement, subject.suite.dependencies):
        version = version_or_none(facts.get(f"pkg.{canonicalize_name(each.name)}", ""))
        is_excluded = version and not each.specifier.contains(version, prereleases=True)
        if is_excluded and _applies(each, release):
            return False
    return True


def _applies(requirement: Requirement, python: Version | None) -> bool:
    """Whether a requirement surely holds with a Python. A marker on the machine may not."""
    if not (marker := requirement.marker):
        return True
    words = set(re.sub(r'"[^"]*"|\W', " ", str(marker)).split()) - {"and", "or", "not", "in"}
    if not python:
        return False
    known = {"python_version": f"{python.major}.{python.minor}", "python_full_version": str(python)}
    return words <= known.keys() and marker.evaluate(known)
