"""Changes as people read them: cells that changed in the same way stand together."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import msgspec

from compatlab.analyse.diff import REAL_KINDS, Change, Kind, Shift
from compatlab.model.result import Result
from compatlab.report.text import code_span, plural

TITLES = {
    Kind.WORSE: "Got worse",
    Kind.CHANGED: "Fails differently",
    Kind.BETTER: "Got better",
    Kind.UNANSWERED: "Did not run",
    Kind.ANSWERED: "Ran for the first time",
    Kind.ADDED: "Added",
    Kind.DROPPED: "Dropped",
}
_LISTED = 8


class ChangeGroup(NamedTuple):
    kind: Kind
    before: Result | None
    after: Result | None
    shifts: list[Shift]
    same_inputs: bool
    bisect: str | None
    why: str | None
    results: list[Result]

    @property
    def title(self) -> str:
        return TITLES[self.kind]

    @property
    def signatures(self) -> dict[str, str]:
        ends = {"was": self.before, "now": self.after}
        return {name: each.signature for name, each in ends.items() if each and each.signature}

    @property
    def course(self) -> str:
        return " to ".join(each.status for each in (self.before, self.after) if each)

    @property
    def moved(self) -> str:
        """What changed in the environment of these cells."""
        if self.same_inputs:
            return "nothing: the inputs were identical, so this is flaky"
        return "; ".join(map(str, self.shifts))

    @property
    def notes(self) -> dict[str, str]:
        notes = {**self.signatures, "what changed": self.moved, "next": self.why or self.bisect}
        notes["or"] = self.why and self.bisect
        return {name: note for name, note in notes.items() if note}


def group_changes(changes: Iterable[Change]) -> list[ChangeGroup]:
    groups: dict[object, ChangeGroup] = {}
    for change in changes:
        before, after, result = change.before, change.after, change.result
        shifts, same = change.shifts, change.same_inputs
        ends = tuple(each and (each.status, each.signature) for each in (before, after))
        key = (change.kind, result.case, result.subject, ends, tuple(shifts), same)
        if key not in groups:
            groups[key] = ChangeGroup(
                change.kind, before, after, shifts, same, change.bisect, change.why, []
            )
        groups[key].results.append(result)
    return list(groups.values())


def summary(changes: Sequence[Change]) -> str:
    counts = {kind: sum(change.kind is kind for change in changes) for kind in Kind}
    parts = [f"{TITLES[kind].lower()}: {count:,}" for kind, count in counts.items() if count]
    return ", ".join(parts).capitalize() or "Nothing changed"


def as_markdown(changes: Sequence[Change]) -> Iterator[str]:
    for group in group_changes(changes):
        yield f"- **{group.title}**, {plural(len(group.results), 'cell')} ({group.course})"
        yield from (f"  - {name}: {code_span(note)}" for name, note in group.notes.items())
        for result in group.results[:_LISTED]:
            yield f"  - {code_span(result.cell)} on {code_span(result.host)}"
        if len(group.results) > _LISTED:
            yield f"  - and {len(group.results) - _LISTED:,} more"


def as_record(changes: Sequence[Change]) -> dict[str, list[dict[str, object]]]:
    """Return JSON data. Only `changes` compares conclusive results; other kinds have own lists."""
    names = {kind: "changes" if kind in REAL_KINDS else kind.value for kind in Kind}
    record: dict[str, list[dict[str, object]]] = {name: [] for name in names.values()}
    for change in changes:
        before, after = change.before, change.after
        record[names[change.kind]].append(
            {
                "cell": change.result.cell,
                "host": change.result.host,
                "before": before and before.status,
                "after": after and after.status,
                "kind": change.kind,
                "signature_before": before and before.signature,
                "signature_after": after and after.signature,
                "environment": msgspec.to_builtins(change.shifts),
                "same_inputs": change.same_inputs,
                "bisect": change.bisect,
                "why": change.why,
            }
        )
    return record
