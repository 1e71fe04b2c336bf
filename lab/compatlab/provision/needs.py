"""Works out what each step of a cell needs of its environment."""

from msgspec.structs import replace

from compatlab import axes
from compatlab.devices import DEVICES
from compatlab.model.case import Suite
from compatlab.model.cell import Cell
from compatlab.model.outcome import Needs
from compatlab.model.plan import Plan
from compatlab.packages.resolve import builds_from_source
from compatlab.plan.pins import pinned_values
from compatlab.toolchains import TOOLCHAINS


def needs_of(plan: Plan, cell: Cell) -> tuple[Needs, ...]:
    """Return the needs of each of the cell's steps."""
    return tuple(_of_step(plan, cell, changes) for changes in plan.subject_of(cell).steps)


def _of_step(plan: Plan, cell: Cell, changes: dict[str, str]) -> Needs:
    subject, values = plan.subject_of(cell), pinned_values(plan, cell, changes)
    declared = Needs(
        requires=subject.requires,
        build=subject.build,
        as_of=plan.as_of or subject.as_of,
        compile_only=subject.compile_only,
    )
    needs = axes.add_needs(declared, values)
    if subject.suite:
        needs = _with_project(needs, subject.suite)
    on_gpu = DEVICES[needs.device].is_gpu
    for axis, toolchain in TOOLCHAINS.items():
        implied = toolchain.is_implied(subject, needs, values) or (on_gpu and axis == "python")
        if implied and axis not in values:
            needs = needs.with_toolchain(axis, toolchain.default)
    # Only a GPU's probe reads options, and only a build reads variables. Without them, cells that
    # differ in nothing else share their needs.
    variables = sorted((axis[4:], text) for axis, text in values.items() if axis.startswith("env."))
    return replace(
        needs,
        options=needs.options if on_gpu else (),
        build_variables=tuple(variables) if variables and builds_from_source(needs) else (),
    )


def _with_project(needs: Needs, suite: Suite) -> Needs:
    """Add a suite's project, unless a `pkg` axis has its tests run on another version of it."""
    if suite.package and suite.package not in dict(needs.packages):
        packages = (*needs.packages, (suite.package, suite.project))
        needs = replace(needs, packages=packages, project=suite.package)
    return replace(needs, never_lowered=suite.never_lowered)
