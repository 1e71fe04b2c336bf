"""Sorts outputs into groups that agree, labelled A, B, C and so on."""

from collections.abc import Hashable, Mapping
from string import ascii_uppercase
from typing import TypeVar

from compatlab.judge.output.comparison import DEFAULT, Likeness, changes_between
from compatlab.judge.output.numbers import Tolerance
from compatlab.judge.output.repeats import Output

_Key = TypeVar("_Key")


class Groups:
    """The groups among the outputs that a search has met so far. A label never changes.

    An output joins a group only if it agrees with every member. Otherwise a chain of small steps,
    each within the tolerance, could join a right value to a wrong one.
    """

    def __init__(self, tolerance: Tolerance = DEFAULT) -> None:
        self._tolerance = tolerance
        self._members: dict[str, dict[Hashable, Output]] = {}

    @property
    def examples(self) -> dict[str, Output]:
        """The first output of each group, by its label."""
        return {label: next(iter(group.values())) for label, group in self._members.items()}

    def find(self, output: Output) -> str | None:
        """Return the label of the first group that an output fits, without adding it."""
        for label, group in self._members.items():
            if all(self._agree(member, output) for member in group.values()):
                return label
        return None

    def add(self, output: Output) -> str:
        """Put an output into its group, or into a new one, and return the label."""
        label = self.find(output) or label_of(len(self._members))
        self._members.setdefault(label, {}).setdefault(_essence(output), output)
        return label

    def _agree(self, first: Output, second: Output) -> bool:
        changes = changes_between(first, second, self._tolerance)
        return all(change.likeness is not Likeness.DIFFERENT for change in changes)


def group_outputs(
    outputs: Mapping[_Key, Output], tolerance: Tolerance = DEFAULT
) -> dict[_Key, str]:
    """Return each output's label. The order of the outputs decides only which group is A."""
    groups = Groups(tolerance)
    in_order = sorted(outputs, key=lambda key: [line.key for line in outputs[key].common.lines])
    found = {key: groups.add(outputs[key]) for key in in_order}
    labels: dict[str, str] = {}
    return {key: labels.setdefault(found[key], label_of(len(labels))) for key in outputs}


def _essence(output: Output) -> Hashable:
    """Return what later outputs are held against. Members that share it need one comparison."""
    lines = tuple(
        (
            line.shuffled,
            *((token.key if token.sure else token.text, token.stated) for token in line.tokens),
        )
        for line in (*output.common.lines, *output.occasional)
    )
    return lines, output.shuffled, len(output.runs)


def label_of(index: int) -> str:
    """Count A to Z, then AA, AB and so on."""
    rounds, letter = divmod(index, len(ascii_uppercase))
    return (label_of(rounds - 1) if rounds else "") + ascii_uppercase[letter]
