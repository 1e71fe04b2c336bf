"""The groups into which `--compare` sorted a subject's cells, each with its rule."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from compatlab.analyse.rules.explain import Explanation, explain, subjects
from compatlab.model.result import OutputDifference, Result
from compatlab.model.status import Status, Verdict

_MOST_EXPLAINED = 20


class OutputGroup(NamedTuple):
    """The cells of one subject whose output agrees."""

    letter: str
    results: tuple[Result, ...]
    difference: OutputDifference | None
    """How it differs from group A. For A itself, the most by which its own cells differ."""
    explanation: Explanation | None
    """None if it is the only group, or one of very many."""

    @property
    def cells(self) -> list[str]:
        return [result.cell for result in self.results]

    @property
    def text(self) -> str:
        """The rule in words: `printed when python >= 3.12`."""
        return f"printed {self.explanation.text.partition(' ')[2]}" if self.explanation else ""

    @property
    def open(self) -> Sequence[str]:
        """What the cells that ran leave undecided."""
        return self.explanation.open if self.explanation else ()

    @property
    def varying(self) -> Sequence[str]:
        """The lines with a part that changes from run to run, as one of its cells has them."""
        return max((result.output_varies for result in self.results), key=len)


def output_groups(results: Sequence[Result]) -> list[OutputGroup]:
    """Return each subject's groups, from A on. It is empty unless the run had `--compare`."""
    groups = []
    for own in subjects(compared(results)).values():
        letters = sorted({each.output_group or "" for each in own}, key=lambda s: (len(s), s))
        for number, letter in enumerate(letters):
            members = tuple(each for each in own if each.output_group == letter)
            has_rule = len(letters) > 1 and number < _MOST_EXPLAINED
            rule = explain([_marked(each, letter) for each in own])[0] if has_rule else None
            groups.append(OutputGroup(letter, members, _largest_difference(members), rule))
    return groups


def compared(results: Sequence[Result]) -> list[Result]:
    """Return the results with a group. A letter holds within one run, so only the latest counts."""
    grouped = sorted((each for each in results if each.output_group), key=lambda r: r.finished)
    latest = {(each.case, each.subject): (each.run, each.host) for each in grouped}
    return [r for r in results if r.output_group and latest[r.case, r.subject] == (r.run, r.host)]


def _marked(result: Result, letter: str) -> Result:
    """Return the result as a failure if it is in the group and else as a pass, to find a rule."""
    status = Status.FAIL if result.output_group == letter else Status.PASS
    return replace(
        result, status=status, verdict=Verdict.EXPECTED, signature="", notes=(), controls=()
    )


def _largest_difference(results: Sequence[Result]) -> OutputDifference | None:
    """Return the largest difference of these cells, with the lines that any of them set aside."""
    kinds = ["same", "form", "noise", "rounding", "different"]
    found = sorted(
        (each.output_difference for each in results if each.output_difference),
        key=lambda each: (each.kind in kinds and kinds.index(each.kind), each.size or 0.0),
        reverse=True,
    )
    if not found:
        return None
    shown = {old for old, _ in found[0].lines} if found[0].kind == "different" else set()
    shown |= {found[0].onset[1]} if found[0].onset else set()
    aside = [*found[0].set_aside]
    for line in (line for each in found[1:] for line in each.set_aside):
        if line[1] not in shown and all(line[1] != other[1] for other in aside):
            aside.append(line)
    return replace(found[0], set_aside=tuple(aside))
