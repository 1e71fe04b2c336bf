"""Carries out the experiments of a search as cells, whose packages a lock file fixes."""

import contextlib
import itertools
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import UTC, date, datetime
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from compatlab import axes
from compatlab.errors import BadInput
from compatlab.events import Message, OnEvent, Step
from compatlab.judge.observation import Observation
from compatlab.judge.output import Output, read_output
from compatlab.model.availability import Unavailable
from compatlab.model.case import AxisValues, Case, File, Profile, Subject, digest
from compatlab.model.outcome import Blocked
from compatlab.model.plan import Plan
from compatlab.model.result import Result
from compatlab.model.status import CONCLUSIVE, Evidence, Reason, Status
from compatlab.model.why import WHY
from compatlab.packages.bundled import is_bundled
from compatlab.packages.services import Services
from compatlab.runner.planning import plan_cases
from compatlab.runner.runner import Runner
from compatlab.search.oracle import BUG, PASS, SKIP, Oracle, RunOnce, Symptom
from compatlab.search.sampler import Sample
from compatlab.search.why.description import Description, is_release
from compatlab.search.why.experiments import ABSENT, Experiments, Request, Setup
from compatlab.search.why.variations import (
    VARIATIONS,
    Clues,
    tools_between,
    variations,
    with_python_at_release_date,
)

_MOST_OVERRIDES = 3
"""A cell that differs from another in more packages than this gets a lock file of its own."""


class PlannedCell(NamedTuple):
    plan: Plan
    lock: Mapping[str, str]
    """The versions in its lock file, which its `pkg` axes override."""


class _Draft(NamedTuple):
    """A cell whose packages the resolver has yet to choose."""

    cell: PlannedCell
    preferred: Mapping[str, str]
    pinned_to: Callable[[Mapping[str, str]], PlannedCell]


class Cells(Experiments):
    listing = "`pip freeze` and their Python"
    """What describes a reporter's environment."""

    def __init__(self, runner: Runner, services: Services, case: Case, on_event: OnEvent) -> None:
        """`case` has one subject."""
        (self._subject,) = case.subjects.values()
        self._tested = (self._subject.suite.package if self._subject.suite else None) or ""
        """A suite's own package, which comes from its folder and is never varied."""
        self.clues: Clues | None = Clues()
        """What chooses the changes beside other packages. With None, there are none."""
        self.looks_ahead = runner.options.jobs > 1
        self.results: dict[Setup, Result] = {}
        """Of each setup that ran, with all of its attempts."""
        self.attempts: dict[Setup, list[Observation]] = {}
        self.untried: dict[str, str] = {}
        """The toolchains and platforms that could not be had, each with the reason."""
        self.out_of_reach: set[tuple[str, str | None]] = set()
        """The releases that the network withheld, by axis. None stands for the list of them."""
        self._runner, self._services, self._on_event = runner, services, on_event
        self._case = replace(case, known=())
        self._cells: dict[Setup, PlannedCell] = {}
        self._labels: dict[tuple[str, str, str], str] = {}
        """How each measured toolchain was asked for, by platform, axis and measured value."""
        self._resolved: dict[str, Setup | Blocked] = {}
        self._announced: set[Setup] = set()
        self._oracle: Oracle = Symptom()
        self._runs: dict[Setup, RunOnce] = {}

    def build(self, names: Sequence[str]) -> None:
        """Have these packages built from source from now on."""
        self._subject = replace(self._subject, build=(*self._subject.build, *names))

    def without_wheels(self, wanted: Description) -> list[str]:
        """Return the packages of which no wanted release has a wheel that fits."""
        subject, values = replace(self._subject, requires=()), self._axis_values(wanted)
        names = []
        for name, specifier in wanted.required.items():
            plan = self._plan(replace(subject, requires=(name + specifier,)), values, {})
            if self._runner.resolve(plan, plan.cells[0], {}) is None:
                found = self._runner.environments(plan, plan.cells[0])
                if isinstance(found, Blocked) and found.reason is Reason.NO_WHEEL:
                    names.append(name)
        return names

    def installs_alone(self, setup: Setup, requirement: str) -> bool:
        """Whether a requirement resolves by itself, with a setup's interpreter and platform."""
        values = self._axis_values(self._describe(Request({}, setup)), sources=False)
        plan = self._plan(replace(self._subject, requires=(requirement,), suite=None), values, {})
        return self._runner.resolve(plan, plan.cells[0], {}) is not None

    def require(self, name: str) -> None:
        """Add a package to the script's requirements."""
        self._subject = replace(self._subject, requires=(*self._subject.requires, name))

    def judge_by(self, oracle: Oracle) -> None:
        """Begin a search with this oracle. It looks at the runs so far before it makes more."""
        self._oracle, self._runs = oracle, {}

    def create(self, wanted: Description, base: Setup | None = None) -> Setup | Blocked:
        """Install an environment, and return what was measured of it, or why it failed."""
        if wanted.project_lock:
            raise BadInput("a Cargo.lock or a Manifest.toml needs a Rust or Julia script")
        key = digest(dict(wanted.axes), dict(wanted.required), dict(wanted.listed), wanted.day)
        key += digest(self._subject.build, self._subject.requires)
        if key not in self._resolved:
            cell = self._cell_for(wanted, base)
            found = cell if isinstance(cell, Blocked) else self._measure(cell, wanted)
            if base and isinstance(found, Blocked) and found.reason is Reason.NO_WHEEL:
                # Unlike a `pkg` axis, a lock file may name a release that has only its source.
                cell = self._cell_for(wanted, None)
                found = cell if isinstance(cell, Blocked) else self._measure(cell, wanted)
            self._resolved[key] = found
        return self._resolved[key]

    def resolve(self, request: Request) -> Setup | None:
        asked = [f"as of {request.day}"] if request.day else []
        asked += [f"{axis.removeprefix('pkg.')} {value}" for axis, value in request.fixed.items()]
        self._on_event(Step(f"setting up {', '.join(asked)}"))
        found = self.create(self._describe(request), request.base)
        kept = [a for a in request.base if _is_build(a) and a not in request.fixed]
        if isinstance(found, Blocked) and kept:  # another release may build with other tools
            freed = request._replace(fixed={**request.fixed, **dict.fromkeys(kept, ABSENT)})
            found = self.create(self._describe(freed), request.base)
        is_too_old = isinstance(found, Blocked) and found.reason is Reason.NO_WHEEL
        if is_too_old and self.clues and (earlier := with_python_at_release_date(request)):
            return self.resolve(earlier)
        return self._setup_or_none(request, found)

    def _setup_or_none(self, request: Request, found: Setup | Blocked) -> Setup | None:
        """Keep the reason for a refusal, if the answer has to give it."""
        if not isinstance(found, Blocked):
            return found
        for axis, value in sorted(request.fixed.items() - request.base.items()):
            if axis == "platform" or axes.is_toolchain(axis):
                self.untried[f"{axis} {value}"] = found.summary
            elif found.reason is Reason.NETWORK:
                self.out_of_reach.add((axis, value))
        return None

    def was_out_of_reach(self, axis: str, values: Iterable[str]) -> bool:
        return any((axis, value) in self.out_of_reach for value in (None, *values))

    def prepare(self, requests: Sequence[Request]) -> None:
        for request in requests if self.looks_ahead else ():
            if all(map(axes.is_package, request.fixed)):  # a new interpreter would hold us up
                self._prepare(self._draft(self._describe(request), request.base))

    def _prepare(self, draft: _Draft) -> None:
        self._runner.prepare(draft.cell.plan, draft.preferred, lambda it: draft.pinned_to(it).plan)

    def run(self, setup: Setup, purpose: str) -> Sample:
        where = self.difference(next(iter(self.attempts), setup), setup) or "as given"
        runs = len(self.attempts.get(setup, ()))
        self._on_event(
            Step(f"{purpose}: {where}, run {runs + 1}" if runs else f"{purpose}: {where}")
        )
        seen = self._oracle.judge(self._runs.setdefault(setup, self.replay(setup)))
        result = self.attempts[setup][-1].result
        if result.status is Status.TIMEOUT and result.evidence is Evidence.EMULATED:
            seen = SKIP  # the emulator is slow, which says nothing about the script
        if setup not in self._announced:
            self._announced.add(setup)
            word = "bug" if seen == BUG else "pass" if seen == PASS else result.status
            self._on_event(Message(f"[{len(self._announced)}] {word:<7} {purpose}: {where}"))
        return Sample(seen, result.seconds)

    def replay(self, setup: Setup) -> RunOnce:
        """Return a function that gives each run of a setup so far, and after those new ones."""
        numbers = itertools.count()

        def run() -> Observation:
            number, attempts = next(numbers), self.attempts.get(setup, [])
            return attempts[number] if number < len(attempts) else self._attempt(setup)

        return run

    def shown(self, setup: Setup) -> Observation:
        """Return the first run of a setup that failed, or else its first."""
        first = self.replay(setup)()
        return next((each for each in self.attempts[setup] if each.failed), first)

    def output(self, setup: Setup) -> Output:
        return read_output(*(each.printed for each in self.attempts[setup]))

    def seconds(self, setup: Setup) -> float:
        """Return the time of its quickest run."""
        return min(each.result.seconds for each in self.attempts[setup])

    def _attempt(self, setup: Setup) -> Observation:
        """Run the script once. A resumed search takes a cell's first run from the store."""
        plan = self._cells[setup].plan
        stored = None if setup in self.results else self._runner.recall(plan, plan.cells[0])
        if stored and stored.attempts and stored.status in CONCLUSIVE - {Status.FLAKY}:
            attempt = replace(stored, seconds=stored.seconds / stored.attempts)
            self.results[setup] = stored
        else:
            attempt, self.results[setup], _ = self._runner.evaluate(plan)[0]
        name = attempt.runs[-1].log if attempt.runs else None
        output = (name and self._runner.log(name)) or ""
        self.attempts.setdefault(setup, []).append(Observation(attempt, output))
        return self.attempts[setup][-1]

    def difference(self, base: Setup, setup: Setup) -> str:
        """Name a few values in which a setup differs from another, what has just changed first."""
        last = [base, *(each for each in self.attempts if each != setup)][-1]
        changed = sorted(
            base.differences(setup),
            key=lambda axis: (ABSENT in (base[axis], setup[axis]), last[axis] == setup[axis]),
        )
        named = ", ".join(f"{axis.removeprefix('pkg.')} {setup[axis]}" for axis in changed[:4])
        return f"{named} and {len(changed) - 4} more" if len(changed) > 4 else named

    def plan_of(self, setup: Setup) -> Plan:
        return self._cells[setup].plan

    def between(self, axis: str, first: str, last: str) -> list[str]:
        ends = sorted((first, last), key=lambda value: axes.sort_key(axis, value))
        low, high = (axes.split(axis, value) for value in ends)
        if not (low and high and low.family == high.family):
            return [first, last]
        if axes.is_toolchain(axis):
            inside = tools_between(self._services, axis, *ends)
        else:
            inside = list(self.releases(axis, first))
        keys = [axes.sort_key(axis, value) for value in ends]
        inside = [value for value in inside if keys[0] < axes.sort_key(axis, value) < keys[1]]
        return [first, *(inside if ends[0] == first else reversed(inside)), last]

    def releases(self, axis: str, value: str) -> dict[str, date | None]:
        if axes.of(axis).kind not in ("package", "build"):
            return {}
        try:
            published = self._services.index.releases(axis.partition(".")[2])
        except Unavailable:
            self.out_of_reach.add((axis, None))
            return {}
        return {
            str(each.version): each.uploaded.astimezone(UTC).date() if each.uploaded else None
            for each in published
            if not each.version.is_prerelease or str(each.version) == value
        }

    def is_yanked(self, axis: str, value: str) -> bool:
        name = axis.partition(".")[2]
        with contextlib.suppress(Unavailable):
            if axes.python_package(axis) or _is_build(axis):
                listed = self._services.index.releases(name)
                return any(each.yanked and str(each.version) == value for each in listed)
        return False

    def variations(self, setup: Setup) -> list[dict[str, str]]:
        return variations(VARIATIONS, setup, self.clues) if self.clues else []

    def required(self, setup: Setup, names: Sequence[str]) -> list[str]:
        """Return the axes of what the script itself asks for. `names` are its Python packages."""
        return [axis for name in names if (axis := f"pkg.{name}") in setup]

    def lock_file(self, setup: Setup) -> tuple[str, File] | None:
        """Return the file, with its name, that a saved case needs to hold a setup's packages."""
        return None

    def dependencies(self, setup: Setup, axis: str) -> set[str]:
        name = axes.python_package(axis)
        if name is None:
            return set()
        wanted = self._describe(Request({}, setup))
        asked = next((_bare(it) for it in self._subject.requires if _name(it) == name), name)
        exact = [f"{name}=={setup[axis]}"] if is_release(axis, setup[axis]) else []
        alone = replace(self._subject, requires=(asked, *exact), suite=None)
        plan = self._plan(alone, self._axis_values(wanted, sources=False), {})
        brought = self._runner.resolve(plan, plan.cells[0], wanted.listed) or {}
        return {f"pkg.{each}" for each in brought} - {axis}

    def _describe(self, request: Request) -> Description:
        """Every package of the base stays installed, so that no more changes than must."""
        values = {**request.base, **request.fixed}
        releases = {a: v for a, v in values.items() if is_release(a, v)}
        others = {a: v for a, v in values.items() if a not in releases and v != ABSENT}
        if request.day:
            releases = {axis: releases[axis] for axis in request.fixed if axis in releases}
            others = {axis: value for axis, value in others.items() if not _is_build(axis)}
        names = {axis: axes.python_package(axis) or "" for axis in releases}
        return Description(
            axes=others,
            required={
                names[a]: f"=={v}" if a in request.fixed else "" for a, v in releases.items()
            },
            listed={names[axis]: version for axis, version in releases.items()},
            day=request.day if request.day != datetime.now(UTC).date() else None,
        )

    def _axis_values(self, wanted: Description, *, sources: bool = True) -> dict[str, str]:
        platform = wanted.axes.get("platform", "host")
        return {
            axis: self._labels.get((platform, axis, value), value)
            for axis, value in wanted.axes.items()
            if sources or not axes.is_package(axis)
        }

    def _cell_for(self, wanted: Description, base: Setup | None) -> PlannedCell | Blocked:
        """Resolve a description, and plan the cell that has exactly those packages."""
        draft = self._draft(wanted, base)
        plan = draft.cell.plan
        versions = self._runner.resolve(plan, plan.cells[0], draft.preferred)
        if versions is not None:
            return draft.pinned_to(versions)
        # Installing it tells why: a conflict, or a build that fails.
        prepared = self._runner.environments(plan, plan.cells[0])
        if isinstance(prepared, Blocked) and prepared.status is not Status.FAIL:
            return prepared
        return draft.cell

    def _draft(self, wanted: Description, base: Setup | None) -> _Draft:
        values = self._axis_values(wanted)
        bare = replace(self._subject, requires=tuple(map(_bare, self._subject.requires)))
        dated = {"date": wanted.day.isoformat()} if wanted.day else {}
        sourced = {_name(each) for each in bare.requires if Requirement(each).url}
        sourced |= {axes.python_package(axis) or "" for axis in values} | {self._tested}
        required = {n: s for n, s in wanted.required.items() if not (is_bundled(n) or n in sourced)}
        exact = {n: s[2:] for n, s in required.items() if re.fullmatch(r"==[^=*,]+", s)}
        ranges = [name + specifier for name, specifier in required.items() if name not in exact]
        asked = self._plan(replace(bare, requires=(*bare.requires, *ranges)), values | dated, exact)
        preferred = {n: v for n, v in wanted.listed.items() if not v.endswith(".*")}
        base_lock = self._cells[base].lock if base in self._cells else {}

        def pinned_to(resolved: Mapping[str, str]) -> PlannedCell:
            lock, versions = base_lock, {n: v for n, v in resolved.items() if n not in sourced}
            moved = {name: it for name, it in versions.items() if lock.get(name) != it}
            if not lock or lock.keys() - versions.keys() or len(moved) > _MOST_OVERRIDES:
                lock, moved = versions, {}
            overrides = {f"pkg.{name}": version for name, version in moved.items()}
            # With exact versions, a day matters only to the tools that build from source.
            return PlannedCell(self._plan(bare, values | overrides | dated, lock), lock)

        return _Draft(PlannedCell(asked, exact), preferred, pinned_to)

    def _plan(self, subject: Subject, values: Mapping[str, str], lock: Mapping[str, str]) -> Plan:
        files = {}
        if lock:
            text = "".join(f"{name}=={version}\n" for name, version in sorted(lock.items()))
            values = {**values, "lock": f"lock-{digest(text)[:6]}.txt"}
            files[values["lock"]] = File(text.encode())
        used = tuple(axis for axis in values if axis != "platform")
        subject = replace(subject, axes=used, values={}, only={}, as_of=None)
        case = replace(
            self._case, subjects={subject.name: subject}, files={**self._case.files, **files}
        )
        flags: AxisValues = {axis: (value,) for axis, value in values.items()}
        return plan_cases(self._services, Profile(name=WHY), {case.name: case}, flags, Path.cwd())

    def _measure(self, cell: PlannedCell, wanted: Description) -> Setup | Blocked:
        """A failed source build is a setup too, since it may be the bug."""
        prepared = self._runner.environments(cell.plan, cell.plan.cells[0])
        if isinstance(prepared, Blocked) and prepared.status is not Status.FAIL:
            return prepared
        first = prepared if isinstance(prepared, Blocked) else prepared[0]
        return self._register(cell, wanted, first.measured)

    def _register(self, cell: PlannedCell, wanted: Description, facts: Mapping[str, str]) -> Setup:
        """Return the setup that was measured of a cell, and remember how to run it."""
        planned = cell.plan.cells[0]
        measured = {
            key: value
            for key, value in facts.items()
            if axes.of(key).kind in ("toolchain", "package", "build")
            if key != f"pkg.{self._tested}"
        }
        packages = {f"pkg.{name}": version for name, version in cell.lock.items()}
        packages |= {a: value for a, value in planned.axes.items() if is_release(a, value)}
        given = {a: value for a, value in wanted.axes.items() if not axes.is_toolchain(a)}
        setup = Setup({"platform": "host"} | packages | measured | given)
        for axis in filter(axes.is_toolchain, setup):
            key = (setup["platform"], axis, setup[axis])
            self._labels.setdefault(key, planned.axes.get(axis, "system"))
        self._cells.setdefault(setup, cell)
        return setup


def _is_build(axis: str) -> bool:
    return axes.of(axis).kind == "build"


def _name(requirement: str) -> str:
    return canonicalize_name(Requirement(requirement).name)


def _bare(requirement: str) -> str:
    """A requirement without its versions, which the search chooses."""
    parsed = Requirement(requirement)
    if not parsed.marker:
        parsed.specifier = SpecifierSet()
    return str(parsed)
