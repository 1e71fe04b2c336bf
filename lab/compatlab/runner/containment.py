"""Refuses cases that would have code run on this machine, where the user asked for a container.

It applies only where a flag asks for one. A file that chooses the platform could as well choose
this machine.
"""

from collections.abc import Collection

from compatlab import axes
from compatlab.axes.selector import fits_value
from compatlab.config.document import table_at
from compatlab.config.lab import Lab
from compatlab.config.suite_requirements import read_toml
from compatlab.errors import BadInput
from compatlab.model.case import AxisValues
from compatlab.model.outcome import Needs
from compatlab.model.plan import Plan
from compatlab.packages.resolve import builds_from_source

_OUTSIDE = "on this machine, outside the container"
_PROJECT_FILES = ("pyproject.toml", "setup.py", "setup.cfg")


def check_suites(lab: Lab, globs: Collection[str], flags: AxisValues) -> None:
    """Raise BadInput if one of these cases tests a Python project. Loading it may run setup.py."""
    paths = lab.case_paths() if _is_contained(flags) else {}
    for name in (each for each in paths if any(fits_value("case", it, each) for it in globs)):
        subjects = table_at(read_toml(paths[name]), "subjects")
        for suite in (table_at(subjects, each).get("suite") for each in subjects):
            folder = paths[name].parent / str(suite)
            if isinstance(suite, str) and any((folder / it).exists() for it in _PROJECT_FILES):
                raise BadInput(
                    f"the project of the case {name} would be built {_OUTSIDE}; "
                    f"if you trust it, use `compatlab check {folder.resolve()}`"
                )


def check_cells(plan: Plan, flags: AxisValues) -> None:
    """Raise BadInput if a step leaves the container, or a source that no flag names is built."""
    for cell in plan.cells if _is_contained(flags) else ():
        name = f"{cell.case}/{cell.subject}"
        unnamed = {axis: value for axis, value in cell.axes.items() if axis not in flags}
        for values in (unnamed, *plan.subject_of(cell).steps):
            if "platform" in values and not _is_contained({"platform": (values["platform"],)}):
                raise BadInput(f"{name}: a step sets platform={values['platform']}, no container")
            for axis, value in values.items():
                is_package = axes.of(axis).kind in ("package", "build")
                if is_package and builds_from_source(Needs(packages=((axis, value),))):
                    shown = f"{axis}={axes.public_value(axis, value)}"
                    way = (
                        f"if you trust it, give -a {shown}" if values is unnamed else "use a wheel"
                    )
                    raise BadInput(f"{name}: {shown} would be built {_OUTSIDE}; {way}")


def _is_contained(flags: AxisValues) -> bool:
    return all(each.startswith("docker:") for each in flags.get("platform") or ["host"])
