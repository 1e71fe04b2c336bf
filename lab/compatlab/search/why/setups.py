"""Plans the cell of each setup, and names a setup by what was measured of that cell."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from compatlab import axes
from compatlab.model.case import AxisValues, Case, File, Profile, Subject
from compatlab.model.outcome import Blocked
from compatlab.model.plan import Plan
from compatlab.model.status import Status
from compatlab.model.why import WHY
from compatlab.packages.services import Services
from compatlab.runner.planning import plan_cases
from compatlab.runner.runner import Runner
from compatlab.search.why.description import Description, is_release
from compatlab.search.why.experiments import Setup


class PlannedCell(NamedTuple):
    plan: Plan
    lock: Mapping[str, str]
    """The versions in its lock file, which its `pkg` axes override."""


class Setups:
    def __init__(self, runner: Runner, services: Services, case: Case) -> None:
        """`case` has one subject."""
        self.runner, self.services, self.case = runner, services, replace(case, known=())
        (self.subject,) = case.subjects.values()
        self.tested = (self.subject.suite.package if self.subject.suite else None) or ""
        """A suite's own package, which comes from its folder and is never varied."""
        self.builds_like_pip = False
        """Whether a release with no wheel is built. Otherwise it is no evidence."""
        self.cells: dict[Setup, PlannedCell] = {}
        self.labels: dict[tuple[str, str, str], str] = {}
        """How each measured toolchain was asked for, by platform, axis and measured value."""
        self.compares_existing = False
        """Whether both the failing and the passing environment are the user's own."""

    def build(self, names: Sequence[str]) -> None:
        """Have these packages built from source from now on."""
        self.subject = replace(self.subject, build=(*self.subject.build, *names))

    @contextlib.contextmanager
    def building(self, names: Sequence[str]) -> Iterator[None]:
        """Have these packages built from source in the cells that are planned meanwhile."""
        subject = self.subject
        self.build(names)
        try:
            yield
        finally:
            self.subject = subject

    def require(self, name: str) -> None:
        """Add a package to the script's requirements."""
        self.subject = replace(self.subject, requires=(*self.subject.requires, name))

    def axis_values(self, wanted: Description) -> dict[str, str]:
        platform = wanted.axes.get("platform", "host")
        return {
            axis: self.labels.get((platform, axis, value), value)
            for axis, value in wanted.axes.items()
        }

    def plan(
        self, subject: Subject, values: Mapping[str, str], lock: tuple[str, str] | None
    ) -> Plan:
        """Plan the one cell with these values. `lock` is the name and the text of its lock file."""
        files = dict(self.case.files)
        if lock:
            values, files[lock[0]] = {**values, "lock": lock[0]}, File(lock[1].encode())
        used = tuple(axis for axis in values if axis != "platform")
        subject = replace(subject, axes=used, values={}, only={}, as_of=None)
        case = replace(self.case, subjects={subject.name: subject}, files=files)
        flags: AxisValues = {axis: (value,) for axis, value in values.items()}
        return plan_cases(self.services, Profile(name=WHY), {case.name: case}, flags, Path.cwd())

    def measure(self, cell: PlannedCell) -> Mapping[str, str] | Blocked:
        """Install a cell, and return its facts. A failed build has some, as it may be the bug."""
        prepared = self.runner.environments(cell.plan, cell.plan.cells[0])
        if isinstance(prepared, Blocked):
            return prepared.measured if prepared.status is Status.FAIL else prepared
        return prepared[0].measured

    def register(self, cell: PlannedCell, wanted: Description, facts: Mapping[str, str]) -> Setup:
        """Return the setup that was measured of a cell, and remember how to run it."""
        planned = cell.plan.cells[0]
        measured = {
            key: value
            for key, value in facts.items()
            if axes.of(key).kind in ("toolchain", "package", "build")
            if key != f"pkg.{self.tested}"
        }
        packages = {f"pkg.{name}": version for name, version in cell.lock.items()}
        packages |= {a: value for a, value in planned.axes.items() if is_release(a, value)}
        given = {a: value for a, value in wanted.axes.items() if not axes.is_toolchain(a)}
        setup = Setup({"platform": "host"} | packages | measured | given)
        for axis in filter(axes.is_toolchain, setup):
            key = (setup["platform"], axis, setup[axis])
            self.labels.setdefault(key, planned.axes.get(axis, "system"))
        self.cells.setdefault(setup, cell)
        return setup
