"""Works out what each step of a cell needs of its environment."""

from collections.abc import Mapping

from msgspec.structs import replace

from compatlab import axes
from compatlab.devices import DEVICES
from compatlab.errors import BadInput
from compatlab.model.case import File, Subject, Suite
from compatlab.model.cell import Cell
from compatlab.model.existing import is_existing
from compatlab.model.outcome import Needs
from compatlab.model.plan import Plan
from compatlab.model.versions import PEP440
from compatlab.operators.libraries import LIBRARIES, OF_THE_USER
from compatlab.packages.resolve import builds_from_source
from compatlab.plan.pins import pinned_values
from compatlab.toolchains import TOOLCHAINS, language_of, languages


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
    if subject.suite and subject.suite.contained:
        _check_contained(needs, subject.suite)
    if needs.resolution == "locked":
        needs = _with_lock(needs, subject.suite)
    if subject.suite:
        needs = _with_project(needs, subject.suite)
    if subject.suite and subject.suite.library and not is_existing(values.get("python", "")):
        backend = LIBRARIES.get(subject.suite.library, OF_THE_USER).backends.get(needs.device)
        needs = replace(needs, requires=(*needs.requires, backend)) if backend else needs
    needs = _with_script(needs, subject, plan.cases[cell.case].files, values)
    on_gpu = DEVICES[needs.device].is_gpu
    for axis, toolchain in TOOLCHAINS.items():
        implied = toolchain.is_implied(subject, needs, values) or (on_gpu and axis == "python")
        if implied and axis not in values:
            needs = needs.with_toolchain(axis, toolchain.default)
    # Only a GPU's probe reads options, and only a build reads variables. Without them, cells that
    # differ in nothing else share their needs.
    variables = sorted((axis[4:], text) for axis, text in values.items() if axis.startswith("env."))
    is_built = needs.script_project or (variables and builds_from_source(needs))
    return replace(
        needs,
        options=needs.options if on_gpu else (),
        build_variables=tuple(variables) if is_built else (),
    )


def _check_contained(needs: Needs, suite: Suite) -> None:
    """Refuse a cell that would run or build a stranger's project on this machine."""
    release = PEP440.parse(dict(needs.packages).get(suite.package or "", ""))
    if not (needs.platform.startswith("docker:") and release):
        raise BadInput(
            f"{suite.package} was fetched to run in a container, from a released wheel; to run it "
            "here, check it again with --yes"
        )


def _with_lock(needs: Needs, suite: Suite | None) -> Needs:
    if not (suite and suite.locked):
        raise BadInput(
            "resolution=locked is for the tests of a project that has committed a uv.lock or a "
            "pylock.toml; name any other lock file with -a lock=FILE"
        )
    return replace(needs, constraints=(*needs.constraints, *suite.locked))


def _with_project(needs: Needs, suite: Suite) -> Needs:
    """Add a suite's project, unless a `pkg` axis has its tests run on another version of it."""
    if suite.package and suite.package not in dict(needs.packages):
        packages = (*needs.packages, (suite.package, suite.project))
        needs = replace(needs, packages=packages, project=suite.package)
    return replace(needs, never_lowered=suite.never_lowered, reads_device=bool(suite.library))


def _with_script(
    needs: Needs, subject: Subject, files: Mapping[str, File], values: Mapping[str, str]
) -> Needs:
    """Add what a Rust or Julia script is built from. Their axes would do nothing for another."""
    own, lock = language_of(subject.script), needs.project_lock
    for other in (each for each in languages().values() if each is not own):
        given = [f"{other.prefix}.{name}" for name in other.named_in(values)]
        if lock and lock.prefix == other.prefix:
            given.append(f"a {other.lock_name}")
        for what in given:
            raise BadInput(
                f"{what} applies only where the script is a {other.suffix} file or a "
                f"{other.manifest}, not to {subject.script or 'a command'}"
            )
    if not (own and subject.script):
        return needs
    if axes.LOCK in values and not lock:
        raise BadInput(f"the lock of {subject.script} must be a {own.lock_name}")
    project = own.project_for(subject, files)
    is_fresh = lock or needs.as_of or "resolution" in values
    return replace(needs, script_project=own.without_lock(project) if is_fresh else project)
