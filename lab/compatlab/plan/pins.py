"""What values such as `latest` stand for, fixed once so that every machine runs the same thing."""

from compatlab import axes
from compatlab.model.cell import Cell
from compatlab.model.plan import Plan, pin_key


def pinned_values(plan: Plan, cell: Cell, changes: dict[str, str]) -> dict[str, str]:
    """Return the values of one step of a cell, each replaced by what it stood for at planning."""
    values = axes.applicable(cell.axes | changes)
    as_of = plan.as_of or plan.subject_of(cell).as_of
    return {axis: plan.pins.get(pin_key(axis, v, as_of), v) for axis, v in values.items()}
