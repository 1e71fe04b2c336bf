"""What a project's working copy does to the tests of a project that depends on it."""

from msgspec import Struct


class BrokenTest(Struct, frozen=True, kw_only=True):
    """A dependent's test that passes with the last release and fails with the working copy."""

    project: str
    id: str
    signature: str
    cell: str
    """The cell with the working copy."""


class Dependent(Struct, frozen=True, kw_only=True):
    project: str
    not_run: str | None = None
    """Why its tests could not be compared. Then it is neither broken nor unharmed."""
    passed_before: int = 0
    failed_before: int = 0
    """With the last release. The second says nothing of the working copy."""
    broken: tuple[BrokenTest, ...] = ()
    notes: tuple[str, ...] = ()
