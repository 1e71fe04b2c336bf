"""What each run of a cell asks of its surroundings."""

from compatlab.model.case import Subject
from compatlab.model.cell import Cell
from compatlab.model.outcome import Needs
from compatlab.model.plan import Plan, pin_key, step_axes


def needs_of(plan: Plan, cell: Cell) -> tuple[Needs, ...]:
    """One for each of the cell's steps."""
    subject = plan.subject_of(cell)
    as_of = plan.as_of or subject.as_of
    listed = []
    for changes in subject.steps:
        axes = step_axes(cell, changes)
        device = axes.get("device", "cpu")
        packages = tuple(
            (axis.removeprefix("pkg."), plan.pins.get(pin_key(axis, value, as_of), value))
            for axis, value in axes.items()
            if axis.startswith("pkg.")
        )
        options = [(axis[4:], value) for axis, value in axes.items() if axis.startswith("opt.")]
        on_gpu = device not in ("cpu", "interp")
        uses_python = not subject.command or packages or subject.requires or subject.build or on_gpu
        uses_python = uses_python or subject.command[0] in ("python", "python3")
        tools = {
            "cc": axes.get("cc", "system" if _compiles(subject, axes) else None),
            "python": axes.get("python", "system" if uses_python else None),
        }
        listed.append(
            Needs(
                platform=axes.get("platform", "host"),
                toolchains=tuple((axis, value) for axis, value in tools.items() if value),
                device=device,
                device_named="device" in axes,
                options=tuple(options) if on_gpu else (),
                packages=packages,
                requires=subject.requires,
                build=subject.build,
                as_of=as_of,
                compile_only=subject.compile_only,
            )
        )
    return tuple(listed)


def _compiles(subject: Subject, axes: dict[str, str]) -> bool:
    """Whether a run is sure to call a compiler, even if it does not vary along `cc`."""
    if "env.CC" in axes or "env.PATH" in axes:
        return False  # it chooses its own
    if axes.get("device") == "cpu" and "refrt" in subject.requires:
        return True
    return (subject.script or "").lower().endswith((".c", ".cc", ".cpp"))
