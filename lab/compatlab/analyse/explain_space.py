"""One subject's cells as points, and the search for the fewest boxes around some of them.

A set of cells is an integer with one bit for each, so that a large matrix stays cheap.
"""

import itertools
from collections.abc import Iterator, Sequence

from compatlab.model import axes
from compatlab.model.result import Result
from compatlab.model.status import REAL

UNSET = "\0"
"""The value of an axis in a cell that lacks it. No real value can hold this character."""
MACHINE = ("arch", "os", "host")
"""What tells cells apart where their axes do not."""

Box = dict[str, frozenset[str]]

_MOST_AXES = 10
_SEEDS = 4


class Space:
    def __init__(self, results: Sequence[Result]) -> None:
        self.results = results
        self.ran = sum(1 << i for i, result in enumerate(results) if result.status in REAL)
        self.columns: dict[str, list[str]] = {}
        self.masks: dict[str, dict[str, int]] = {}
        """Per axis that varies, its values in order, each with the cells that have it."""
        self.unordered: set[str] = set()
        for axis in sorted({axis for result in results for axis in result.axes}):
            self._add(axis, self._names(axis))
        if len({result.host for result in results}) > 1:
            for key in MACHINE[:-1]:
                self._add(key, [result.measured.get(key, UNSET) for result in results])
            self._add("host", [result.host for result in results])

    def cells(self, box: Box) -> int:
        inside = (1 << len(self.results)) - 1
        for axis, values in box.items():
            inside &= sum(self.masks[axis][value] for value in values)
        return inside

    def covers(self, wanted: int) -> list[list[Box]]:
        """Ways to hold the wanted cells and no other that ran, on the fewest axes. Best first."""
        others = self.ran & ~wanted
        names = list(self.masks)
        sizes = range(len(names) + 1) if len(names) <= _MOST_AXES else (0, 1, 2, len(names))
        for size in sizes:
            found = [
                self._cover(chosen, wanted, others)
                for chosen in itertools.combinations(names, size)
                if not any(cells & others for _, cells in self._points(chosen, wanted))
            ]
            if found:
                return sorted(found, key=_complexity)
        raise AssertionError("two results of one cell and host")

    def _add(self, axis: str, column: list[str]) -> None:
        masks = dict.fromkeys(sorted(set(column), key=lambda value: axes.sort_key(axis, value)), 0)
        if len(masks) > 1:
            for index, value in enumerate(column):
                masks[value] |= 1 << index
            self.columns[axis], self.masks[axis] = column, masks

    def _names(self, axis: str) -> list[str]:
        """Each cell's value, with `system` and `latest` placed by what they were measured as."""
        default = "host" if axis == "platform" else UNSET
        labels = [result.axes.get(axis, default) for result in self.results]
        if not axes.is_ordered(axis) or len(set(labels)) == 1:
            return labels
        names = labels
        for _ in range(2):  # what `system` turns out to be can make `3.12` too vague in turn
            vague = _vague(axis, set(names))
            names = [
                result.measured.get(axis, name) if name in vague else name
                for name, result in zip(names, self.results, strict=True)
            ]
        outcomes: dict[object, object] = {}
        for name, result in zip(names, self.results, strict=True):
            outcome = (result.status, result.signature) if result.status in REAL else None
            place = (name, result.host, *(pair for pair in result.axes.items() if pair[0] != axis))
            if outcomes.setdefault(place, outcome) != outcome:  # two builds of one release differ
                self.unordered.add(axis)
                return labels
        return names

    def _points(self, chosen: Sequence[str], cells: int) -> Iterator[tuple[Box, int]]:
        """The distinct places of some cells, seen along the chosen axes only."""
        while cells:
            index = (cells & -cells).bit_length() - 1
            point = {axis: frozenset([self.columns[axis][index]]) for axis in chosen}
            there = self.cells(point)
            yield point, there
            cells &= ~there

    def _cover(self, chosen: Sequence[str], wanted: int, others: int) -> list[Box]:
        orders = [[*chosen[turn:], *chosen[:turn]] for turn in range(len(chosen) or 1)]
        boxes: list[Box] = []
        left = wanted
        while left:
            seeds = itertools.islice(self._points(chosen, left), _SEEDS)
            grown = [self._grow(s, order, wanted, others) for s, _ in seeds for order in orders]
            scores = [((self.cells(box) & left).bit_count(), -len(box)) for box in grown]
            boxes.append(grown[scores.index(max(scores))])
            left &= ~self.cells(boxes[-1])
        return boxes

    def _grow(self, seed: Box, order: Sequence[str], wanted: int, others: int) -> Box:
        box = dict(seed)
        for axis in order:
            del box[axis]
            rest = self.cells(box)
            if rest & others:
                slices = {value: mask & rest for value, mask in self.masks[axis].items()}
                box[axis] = self._widest(axis, slices, wanted, others)
        return dict(sorted(box.items()))

    def _widest(
        self, axis: str, slices: dict[str, int], wanted: int, others: int
    ) -> frozenset[str]:
        """The values seen only in wanted cells, and untested releases between two of those."""
        kept = set()
        for _, group in itertools.groupby(slices, key=lambda value: self.family(axis, value)):
            for clean, run in itertools.groupby(group, key=lambda v: not slices[v] & others):
                values = list(run)
                seen = [index for index, value in enumerate(values) if slices[value] & wanted]
                if clean and seen:
                    kept.update(values[seen[0] : seen[-1] + 1])
        return frozenset(kept)

    def family(self, axis: str, value: str) -> tuple[bool, str]:
        """Equal for values that can form a range. The flag says that this one is a release."""
        release = None if axis in self.unordered else axes.split(axis, value)
        return (True, release.family) if release and release.version else (False, value)


def _vague(axis: str, values: set[str]) -> set[str]:
    """The values that have no place among the others: `system`, or `3.12` beside `3.12.4`."""
    releases = {value: axes.split(axis, value) for value in values}
    series = {
        (release.family, release.version.release[:length])
        for release in releases.values()
        if release and release.version and not axis.startswith("pkg.")
        for length in range(len(release.version.release))
    }
    return {"system", "latest"} | {
        value
        for value, release in releases.items()
        if release and (not release.version or (release.family, release.version.release) in series)
    }


def _complexity(boxes: list[Box]) -> tuple[int, int, int]:
    machine = sum(MACHINE.index(axis) + 1 for box in boxes for axis in box if axis in MACHINE)
    return len(boxes), sum(map(len, boxes)), machine
