"""Works out what a report's reproducer needs installed, and at which versions."""

import os
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from msgspec import structs
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from compatlab.authoring.bug_report import frames, snippets, stated
from compatlab.authoring.bug_report.record import HEADER, INSTALL, BugReport, Dependency
from compatlab.authoring.bug_report.stated import Passage
from compatlab.authoring.bug_report.transcript import Input
from compatlab.config import lockfile, script, well_known
from compatlab.model.package_list import PackageList, merged
from compatlab.packages.bundled import is_bundled


class Sources(NamedTuple):
    """The parts of a report that are searched for requirements and versions."""

    code: str
    installs: Sequence[str] = ()
    """What its install commands ask for, as lines of a requirements file."""
    passages: Sequence[Passage] = ()
    inputs: Sequence[Input] = ()
    guesses: Sequence[tuple[str, str]] = ()
    """Projects that something other than an import suggests, each with its origin."""


def with_requirements(
    report: BugReport, sources: Sources, folder: Path | None, given: Collection[str]
) -> BugReport:
    """Return the report with its needs and environments. `given` are the user's own projects."""
    header = script.read(report.name, report.script)
    has_header = bool(re.search(r"(?m)^# /// script", sources.code))
    declared = lockfile.from_requirements(list(header.requires), HEADER)
    installed, older = _newest(lockfile.from_requirements(list(sources.installs), INSTALL))
    needs: dict[str, Dependency] = {}
    for text in header.requires:
        need = dependency(text, HEADER if has_header else "its tests")
        needs[text] = need._replace(
            is_declared=True, is_trusted=need.is_trusted or report.is_script
        )
    for need in (dependency(text, INSTALL) for text in installed.requirements):
        is_tooling = need.requirement in ("pip", "wheel", "uv")
        if not is_tooling and need.name not in {each.name for each in needs.values()}:
            needs[need.requirement] = need

    for project, origin in sources.guesses:
        if project not in {each.name for each in needs.values()}:
            needs[project] = dependency(project, origin)._replace(is_guess=True)

    modules = [] if has_header else list(_third_party(sources.code, report.files, folder))
    names = [need.name for need in needs.values()]
    guesses = [well_known.providers(module)[0] for module in modules]
    names = list(dict.fromkeys([*names, *guesses]))
    told = stated.read(sources.passages, sources.inputs, names, frames.projects(report.quote))
    certain = snippets.first_imports(sources.code)
    for module in modules:
        asked = [*given, *(need.name for need in needs.values())]
        if not provider(module, asked):
            listed = provider(module, [pin.name for pin in told.bad.pins])
            project = listed or well_known.providers(module)[0]
            top = module.partition(".")[0]
            need = dependency(project, f"import {top}")
            needs[project] = need._replace(is_certain=top in certain, is_guess=not listed)

    for key, need in needs.items():
        pin, specifier = told.bad.pin_of(need.name), told.ranges.get(need.name, "")
        fits = not pin or SpecifierSet(specifier).contains(pin.version.rstrip(".*"), True)
        if specifier and fits and need.requirement == need.name and not need.is_declared:
            needs[key] = need._replace(requirement=str(Requirement(need.name + specifier)))

    first = {need.name: need.requirement for need in needs.values()}
    pins = [
        pin for pin in (*declared.pins, *installed.pins) if not pin.marker and pin.name in first
    ]
    chosen = {pin.name: pin for pin in reversed(pins)}
    bad = merged(
        [PackageList(pins=tuple(chosen.values()), requires_python=header.requires_python), told.bad]
    )
    good, pythons = merged([told.good, older]), stated.pythons_shown(sources.passages)
    if told.good_is_assumed:
        good = merged([older, told.good])
        if report.quote.unlabelled_outputs and len(pythons) == 2:
            good = structs.replace(good, python=pythons[0])
            bad = structs.replace(bad, python=pythons[1])
    unfollowed = (*installed.skipped, *bad.skipped)
    return replace(
        report,
        needs=tuple(each for each in needs.values() if each.is_declared or each.name not in given),
        modules=tuple(modules),
        bad=bad,
        good=good,
        numbers=told.numbers,
        skipped=tuple(dict.fromkeys((*report.skipped, *unfollowed))),
    )


def _newest(installed: PackageList) -> tuple[PackageList, PackageList]:
    """Sets apart the older release where a report installs two. Most reports are of regressions."""
    exact = [pin for pin in installed.pins if not (pin.marker or pin.version.endswith("*"))]
    ordered = sorted(exact, key=lambda pin: Version(pin.version))
    newest = {pin.name: pin for pin in ordered}
    older = [pin for pin in ordered if pin.version != newest[pin.name].version]
    kept = tuple(pin for pin in installed.pins if pin not in older)
    last = tuple({pin.name: pin for pin in older}.values())
    return structs.replace(installed, pins=kept), PackageList(pins=last)


def dependency(text: str, origin: str) -> Dependency:
    """Return the record of a requirement, which is trusted if its project is well known."""
    requirement = Requirement(text)
    name = canonicalize_name(requirement.name)
    is_known = (name in well_known.PROJECTS or is_bundled(name)) and not requirement.url
    return Dependency(name, str(requirement), origin, is_known)


def _third_party(code: str, files: Collection[str], folder: Path | None) -> Iterator[str]:
    """The imported modules that are neither in the standard library nor the user's own."""
    own = {name.partition("/")[0].partition(".")[0] for name in files}
    own |= set(re.findall(r"""["'/](\w+)(?:/__init__)?\.py["']""", code))  # it may write them
    for module in snippets.imports(code):
        top = module.partition(".")[0]
        is_known = well_known.providers(module)[0] in well_known.PROJECTS
        is_local = folder is not None and (
            os.path.isfile(folder / f"{top}.py")
            or (not is_known and (os.path.isdir(folder / top) or any(folder.glob(f"{top}.*so"))))
        )
        is_name = re.fullmatch(r"[A-Za-z][A-Za-z0-9_.]*", module) or is_known
        if is_name and not is_local and top not in well_known.STANDARD_MODULES | own:
            yield module


def provider(module: str, projects: Collection[str]) -> str | None:
    """The one of these projects that provides a module, judging by its name."""
    usual = well_known.providers(module)
    alike = re.compile(rf"(?:py|python-)?{re.escape(usual[0])}(?:-?py|-python|-binary|-cpu|\d)?")
    exact = (name for name in usual if name in projects)
    is_known = usual[0] in well_known.PROJECTS
    similar = (name for name in projects if not is_known and alike.fullmatch(name))
    return next(exact, None) or next(similar, None)
