"""Compares two runs: how each cell's result changed, and what changed in its environment."""

import shlex
from collections.abc import Iterable, Mapping
from enum import StrEnum

from msgspec import Struct

from compatlab import axes
from compatlab.judge.signature import same_failure
from compatlab.model.result import Result
from compatlab.model.status import CONCLUSIVE, FAILING, Status
from compatlab.store import Run

__all__ = ["Change", "Key", "Kind", "Shift", "compare", "diff_runs", "key_of", "shifts_between"]

Key = tuple[str, str]
"""A cell and a host."""

_RANK = {Status.PASS: 0, Status.UNSUPPORTED: 1, Status.FLAKY: 2}
_WORST = 3


class Kind(StrEnum):
    """In the order of their importance."""

    WORSE = "worse"
    CHANGED = "changed"
    BETTER = "better"
    UNANSWERED = "unanswered"
    """It had a conclusive result, and is now unavailable, missing or an error."""
    ANSWERED = "answered"
    ADDED = "added"
    DROPPED = "dropped"


REAL_KINDS = (Kind.WORSE, Kind.CHANGED, Kind.BETTER)
"""The kinds that compare two conclusive results."""


class Shift(Struct, frozen=True):
    """One measured fact that differs between two results."""

    name: str
    before: str | None
    after: str | None

    def __str__(self) -> str:
        name = axes.python_package(self.name) or self.name
        if self.before is None:
            return f"{name} {self.after} added"
        if self.after is None:
            return f"{name} {self.before} removed"
        return f"{name} {self.before} to {self.after}"


class Change(Struct, frozen=True):
    kind: Kind
    before: Result | None
    after: Result | None

    @property
    def result(self) -> Result:
        """The newer of the two."""
        newer = self.after or self.before
        assert newer
        return newer

    @property
    def shifts(self) -> list[Shift]:
        if self.kind in REAL_KINDS and self.before and self.after:
            return shifts_between(self.before, self.after)
        return []

    @property
    def same_inputs(self) -> bool:
        """Nothing that the lab can see differs, so the cell is flaky."""
        if self.kind not in REAL_KINDS or not (self.before and self.after):
            return False
        return self.before.inputs is not None and self.before.inputs == self.after.inputs

    @property
    def bisect(self) -> str | None:
        """The command that searches the likeliest shift: one of the cell's own axes, if any."""
        own = self.result.axes
        for shift in sorted(self.shifts, key=lambda shift: shift.name not in own):
            if over := _range_of(shift):
                return shlex.join(["compatlab", "bisect", self.result.cell, "--over", over])
        return None

    @property
    def why(self) -> str | None:
        """The command that finds which shift made the cell fail."""
        before, after = self.before, self.after
        if not (before and after and self.shifts):
            return None
        if before.status is not Status.PASS or after.status not in FAILING:
            return None
        good, bad = (f"{each.cell}@{each.run}" for each in (before, after))
        return shlex.join(["compatlab", "why", after.cell, "--good", good, "--bad", bad])


def key_of(result: Result) -> Key:
    return result.cell, result.host


def shifts_between(before: Result, after: Result) -> list[Shift]:
    """Packages first. A result that measured nothing has nothing to compare."""
    old, new = before.measured, after.measured
    if not old or not new or old == new:
        return []
    names = sorted(old.keys() | new.keys(), key=lambda name: (not axes.is_package(name), name))
    return [
        Shift(name, old.get(name), new.get(name))
        for name in names
        if old.get(name) != new.get(name)
    ]


def kind_of(before: Result | None, after: Result) -> Kind | None:
    """None if nothing of note happened."""
    if before is None:
        return Kind.ADDED
    if before.status not in CONCLUSIVE:
        return Kind.ANSWERED if after.status in CONCLUSIVE else None
    if after.status not in CONCLUSIVE:
        return Kind.UNANSWERED
    if before.status is after.status:
        differs = after.status in FAILING and not same_failure(before, after)
        return Kind.CHANGED if differs else None
    step = _RANK.get(after.status, _WORST) - _RANK.get(before.status, _WORST)
    return Kind.WORSE if step > 0 else Kind.BETTER if step < 0 else Kind.CHANGED


def compare(
    old: Iterable[Result], new: Iterable[Result], last_conclusive: Mapping[Key, Result]
) -> list[Change]:
    """The changes from `old` to `new`, the most important first.

    Where `old` has no conclusive result, the one in `last_conclusive` stands in. So a lost shard
    or a partial run between a pass and a failure does not hide the regression.
    """
    left = {key_of(result): result for result in old}
    changes = []
    for after in new:
        before = left.pop(key_of(after), None)
        if before is None or (before.status not in CONCLUSIVE and after.status in CONCLUSIVE):
            before = last_conclusive.get(key_of(after), before)
        if kind := kind_of(before, after):
            changes.append(Change(kind, before, after))
    changes += [Change(Kind.DROPPED, before, None) for before in left.values()]
    order = {kind: index for index, kind in enumerate(Kind)}
    return sorted(changes, key=lambda change: order[change.kind])


def diff_runs(old: Run, new: Run) -> list[Change]:
    """Compares these two runs alone."""
    return compare(old.results, new.results, {})


def _range_of(shift: Shift) -> str | None:
    if not (shift.before and shift.after and axes.is_ordered(shift.name)):
        return None
    first, last = axes.split(shift.name, shift.before), axes.split(shift.name, shift.after)
    if not (first and last and first.version and last.version) or first.family != last.family:
        return None
    if first.family == "apple-clang":  # the lab cannot fetch other releases of it
        return None
    ends = [shift.before, shift.after]
    return f"{shift.name}=" + "..".join(ends if first.version < last.version else ends[::-1])
