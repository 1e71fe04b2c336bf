"""Runs the tests of a project's dependents with its last release and with its working copy."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from compatlab import axes, git, toolchains
from compatlab.analyse.dependents import compare
from compatlab.api.arguments import PathLike
from compatlab.api.running import completed
from compatlab.authoring.consent import refusal_of_dependents
from compatlab.config.lab import Lab
from compatlab.config.matrix.interpreters import allows
from compatlab.config.pyproject import (
    CONTAINED,
    Project,
    has_tests,
    read_project,
    supported_pythons,
)
from compatlab.config.suite_requirements import Choice
from compatlab.errors import BadInput, LabError
from compatlab.events import Message
from compatlab.judge.exit import AS_EXPECTED, INCOMPLETE, SURPRISED
from compatlab.machines.local import HostSite
from compatlab.model.availability import Unavailable
from compatlab.model.case import AxisValues, Case, Profile, Subject
from compatlab.model.cell import without_credentials
from compatlab.model.dependents import Dependent
from compatlab.model.plan import CHECK, Plan
from compatlab.model.result import Result
from compatlab.model.status import Status
from compatlab.model.versions import is_url
from compatlab.packages import source_trees
from compatlab.packages.services import Services
from compatlab.plan.select import keep
from compatlab.runner.confirm import Repeats
from compatlab.runner.planning import only_tests, plan_cases
from compatlab.runner.runner import Finished, Options, Runner
from compatlab.store import Store

Ask = Callable[[Sequence[str]], str | None]
"""Given the dependents to fetch, returns None to run them here, or a platform. May raise."""
SubjectFor = Callable[[Project, AxisValues], Subject]
"""Returns the subject of a project's tests, with the user's flags and these axes."""

_NAME = re.compile(r"[A-Za-z0-9](?:[\w.-]*[A-Za-z0-9])?")


class Compared(NamedTuple):
    finished: Finished
    release: str
    dependents: list[Dependent]

    @property
    def exit_code(self) -> int:
        if any(each.broken for each in self.dependents):
            return SURPRISED
        return INCOMPLETE if any(each.not_run for each in self.dependents) else AS_EXPECTED


def in_profile(name: PathLike, project: Project) -> list[str]:
    """Return the `dependents` of a profile. Its paths start at the lab."""
    lab = Lab.in_project(project.folder)
    profile = lab.profile(str(name))
    if not profile.dependents:
        raise BadInput(f'the profile {profile.name} lists none; add dependents = ["NAME"] to it')
    listed = profile.dependents
    return [str(lab.root / os.path.expanduser(it)) if _is_folder(it) else it for it in listed]


def consented(written: Sequence[str], given: AxisValues, yes: bool | Ask) -> AxisValues:
    """Return `given`, with a container if the user chose one. Raises BadInput without consent."""
    for each in written:
        if _is_folder(each) and not Path(each).expanduser().is_dir():
            raise BadInput(f"--dependents {each}: there is no such folder")
    fetched = [without_credentials(each) for each in written if not _is_folder(each)]
    if fetched and yes is not True and not _is_contained(given):
        if not callable(yes):
            raise refusal_of_dependents(fetched, "yes=True")
        given = given | ({"platform": (platform,)} if (platform := yes(fetched)) else {})
    if _is_contained(given) and (built := [it for it in written if is_url(it) or _is_folder(it)]):
        raise BadInput(
            f"{without_credentials(built[0])} would have to be built on this machine, outside the "
            "container; with a container, name dependents that the index has wheels of"
        )
    return given


class Comparison:
    """One `check --dependents`."""

    def __init__(
        self, services: Services, project: Project, given: AxisValues, subject_for: SubjectFor
    ) -> None:
        if not project.package:
            raise BadInput(f"--dependents needs a Python package, and {project.folder} builds none")
        self._services, self._project, self._subject_for = services, project, subject_for
        self._axis = f"pkg.{project.package}"
        named = given.get(self._axis, ())
        if len(named) > 1 or any(axes.split_range(self._axis, each) for each in named):
            raise BadInput(f"with --dependents, {self._axis} names the one release to compare with")
        self._release = named[0] if named else _last_release(project, services)
        self._copy = str(project.folder)
        self._given = given | {self._axis: (self._release, self._copy)}
        self._notes: dict[str, tuple[str, ...]] = {}

    def run(
        self, written: Sequence[str], choice: Choice, options: Options, *, changed: bool
    ) -> Compared:
        notify = self._services.on_event
        release = without_credentials(self._release)
        notify(Message(f"comparing {self._project.name} {release} with the working copy"))
        cases, found = {}, []
        for each in dict.fromkeys(written):
            try:
                case = self._case(each, choice)
                if case.name in cases:
                    raise BadInput(f"another of the dependents is {case.name} too")
                cases[case.name] = case
            except (LabError, Unavailable) as error:
                why = error.summary if isinstance(error, Unavailable) else str(error)
                found.append(Dependent(project=without_credentials(each), not_run=why))
        if not cases:
            plan = Plan(profile=CHECK, cases={}, cells=())
            return Compared(Finished(options.run_id or "", [], False, plan), release, found)

        plan = plan_cases(self._services, Profile(name=CHECK), cases, self._given, Path.cwd())
        copy = axes.public_value(self._axis, self._copy)
        with Runner(self._services, options, notify) as runner:
            results: list[Result] = []
            for is_copy in (False, True):
                side = keep(
                    plan, (c for c in plan.cells if (c.axes[self._axis] == copy) is is_copy)
                )
                done = runner.run(side, changed=changed or not is_copy, repeats=Repeats.NONE)
                results += done.results
                finished = done._replace(results=results, plan=plan)
                if done.interrupted:
                    completed(finished, options.store or Path(), ())
        assert options.store
        outcomes_of, half = Store(options.store).tests, len(results) // 2
        for before, after in zip(results[:half], results[half:], strict=True):
            one = self._confirmed(compare(before, after, outcomes_of), before, plan, options)
            found.append(replace(one, notes=(*one.notes, *self._notes[one.project])))
        return Compared(finished, release, found)

    def _confirmed(self, one: Dependent, before: Result, plan: Plan, options: Options) -> Dependent:
        """Run the broken tests with the release again, if only a kept result says they pass."""
        if not (one.broken and before.reused):
            return one
        alone = keep(plan, (cell for cell in plan.cells if cell.id == before.cell))
        unstored = Options(jobs=options.jobs, host=options.host, folders=options.folders)
        with Runner(self._services, unstored) as runner:
            again = runner.evaluate(only_tests(alone, (it.id for it in one.broken)))[0].attempt
            if again.status is not Status.PASS:  # they may need the tests before them
                again = runner.evaluate(alone)[0].attempt
        if not (again.test_counts or {}).get("passed"):
            why = f"with the last release, no test passes any more: {again.signature}"
            return Dependent(project=one.project, not_run=why)
        failing = {each.id for each in again.failed_tests}
        still = tuple(each for each in one.broken if each.id not in failing)
        stale = [f"{it.id} now fails with the release too" for it in one.broken if it not in still]
        return replace(one, broken=still, notes=(*one.notes, *stale))

    def _case(self, written: str, choice: Choice) -> Case:
        folder, installed_as = self._fetch(written)
        read = read_project(folder, self._services, choice)
        if read.tool or read.package == self._project.package:
            raise BadInput("it is not another Python project")
        if not has_tests(read, self._services.snapshots.files(read.folder)):
            advice = "" if _is_folder(written) or is_url(written) else "; give its git URL"
            raise BadInput(f"its files include no tests{advice}")
        own: AxisValues = {f"pkg.{read.package}": (installed_as,)} if installed_as else {}
        subject = self._subject_for(read, self._given | own)
        assert subject.suite
        if subject.suite.contained:
            _check_containable(read, subject, written)
        # Its lock holds its test tools, but must not keep the working copy from what that needs.
        free = {each.name for each in self._project.dependencies}
        locked = tuple(it for it in subject.suite.locked if _name_of(it) not in free)
        may_lock = locked and "locked" in subject.values["resolution"]
        own["resolution"] = ("locked" if may_lock else "latest",)
        own |= {} if "python" in self._given else {"python": (self._python_for(read),)}
        subject = replace(subject, values=own, suite=replace(subject.suite, locked=locked))
        self._notes[read.name] = tuple(self._remarks(read))
        title = f"The tests of {read.name}, which depends on {self._project.name}"
        return Case(name=read.name, title=title, subjects={subject.name: subject})

    def _fetch(self, written: str) -> tuple[Path, str | None]:
        """Return a dependent's folder, and what to install in place of a build of that."""
        services = self._services
        if _is_folder(written):
            return Path(written).expanduser(), None
        if is_url(written):
            pinned = services.repositories.pin(written)
            return source_trees.of_commit(services, pinned), pinned  # a build may need its tags
        name = canonicalize_name(written)
        version = str(services.index.latest(name, None))
        if _is_contained(self._given):
            return source_trees.of_release(services, name, version, [CONTAINED]), version
        return source_trees.of_release(services, name, version), None

    def _python_for(self, dependent: Project) -> str:
        """Return `system` if both projects allow it, or else the newest that they do."""
        both = ",".join(filter(None, [dependent.requires_python, self._project.requires_python]))
        system = toolchains.measure_default(HostSite(self._services), "python")
        series = ".".join(system.split(".")[:2])
        if "platform" in self._given or allows(SpecifierSet(both), series):
            return "system"
        return supported_pythons(dependent._replace(requires_python=both), self._services)[-1]

    def _remarks(self, dependent: Project) -> Iterator[str]:
        declared = (*dependent.dependencies, *dependent.test_requirements)
        if all(each.name != self._project.package for each in declared):
            yield f"it does not itself require {self._project.name}, so its tests may not use it"
        yield from (f"not followed: {each}" for each in dependent.matrix.not_followed)


def _check_containable(read: Project, subject: Subject, written: str) -> None:
    if read.package != canonicalize_name(written):
        raise BadInput("only its build could tell its name, and that would run on this machine")
    if urls := [it.name for it in map(Requirement, subject.requires) if it.url]:
        raise BadInput(f"its tests need {urls[0]} from a URL, which a container cannot have")


def _last_release(project: Project, services: Services) -> str:
    """Return the newest release on the index, or else the URL of the last git tag."""
    assert project.package
    try:
        releases = services.index.releases(project.package)
    except Unavailable as error:
        if not services.network.offline:
            raise LabError(f"cannot look up the last release: {error.summary}") from None
        releases = []
    if releases:
        return str(services.index.latest(project.package, None))
    tag = git.output("describe", "--tags", "--abbrev=0", folder=project.folder)
    if not (tag and (project.folder / ".git").exists()):
        raise BadInput(
            f"{project.name} has no release on the index and no git tag; name what to compare "
            f"with, as in -a pkg.{project.package}=../old-checkout"
        )
    return f"git+{project.folder.as_uri()}@{tag.strip()}"


def _is_folder(written: str) -> bool:
    """Whether a dependent is a path. A bare name is one only if the index could not have it."""
    return not is_url(written) and (os.sep in written or not _NAME.fullmatch(written))


def _is_contained(given: AxisValues) -> bool:
    platforms = given.get("platform", ())
    return bool(platforms) and all(each.startswith("docker:") for each in platforms)


def _name_of(line: str) -> str:
    return canonicalize_name(Requirement(line).name)
