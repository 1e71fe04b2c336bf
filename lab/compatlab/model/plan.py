"""What a run sets out to do."""

from msgspec import Struct

from compatlab.model.case import Case, Subject
from compatlab.model.cell import Cell
from compatlab.model.status import Reason

SCHEMA = 1
"""The version of every stored record and of the plan file."""
TRY = "try"
"""The profile of a bare script's runs."""
CHECK = "check"
"""The profile of the runs of `check`."""


class Plan(Struct, frozen=True, kw_only=True):
    schema: int = SCHEMA
    profile: str
    cases: dict[str, Case]
    cells: tuple[Cell, ...]
    pins: dict[str, str] = {}
    """What `latest`, a git URL or a path stood for at planning, by `pin_key`."""
    allow_unavailable: tuple[Reason, ...] = ()
    as_of: str | None = None
    repeat: int = 1
    advisory: bool = False
    """Where its known failures apply is unconfirmed; see `judge.exit.is_advisory`."""
    overrides: str = ""
    """A hash of the `-a` flags that replaced the profile's values. Empty if there were none."""
    complete: bool = False
    """It has every cell of its profile with those flags, so any other is no longer planned."""
    credentials: dict[str, str] = {}
    """Axis values as cell ids spell them, each with its password or token. Never written."""

    def subject_of(self, cell: Cell) -> Subject:
        return self.cases[cell.case].subjects[cell.subject]


def pin_key(axis: str, value: str, as_of: str | None = None) -> str:
    """Return a value's key in `Plan.pins`. `latest` has another at each date."""
    day = value == "latest" and day_of(as_of)
    return f"{axis}={value}" + (f" on {day}" if day else "")


def day_of(as_of: str | None) -> str | None:
    """Return the fixed day of an `as_of`, if it has one."""
    return None if as_of == "release" else as_of
