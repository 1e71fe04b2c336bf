"""One subject's cells as points, and the search for the fewest boxes around some of them.

A set of cells is an integer with one bit for each, so that a large matrix stays cheap.
"""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence

from msgspec.structs import replace

from compatlab import axes
from compatlab.model.result import Result
from compatlab.model.status import CONCLUSIVE
from compatlab.model.versions import Series

UNSET = "\0"
"""The value of an axis in a cell that lacks it. No real value can hold this character."""
MACHINE = ("arch", "os", "host")
"""What tells cells apart where their axes do not."""

Box = dict[str, frozenset[str]]
"""The cells that have, on each of some axes, one of some values."""

_MOST_AXES = 10
_SEEDS = 4


def dependencies_of(result: Result) -> dict[str, str]:
    """Return the measured versions of a cell's packages, build requirements and toolchains."""
    return {
        key: value
        for key, value in result.measured.items()
        if axes.of(key).kind in ("toolchain", "package", "build")
    }


def indices(cells: int) -> Iterator[int]:
    """Yield the positions of the cells in a set."""
    return (index for index, bit in enumerate(reversed(f"{cells:b}")) if bit == "1")


class Space:
    """The cells of one subject, indexed by the values of the axes that vary."""

    def __init__(self, results: Sequence[Result], *, dependencies: bool = False) -> None:
        """`dependencies` adds a column for each one that varies, and a point for each control."""
        controls = [
            (index, replace(result, status=c.status, signature=c.signature, measured=c.measured))
            for index, result in enumerate(results if dependencies else ())
            for c in result.controls
        ]
        self.results = [*results, *(control for _, control in controls)]
        self._origins = [*range(len(results)), *(index for index, _ in controls)]
        self.own = (1 << len(results)) - 1
        """The cells of the run, without their controls."""
        self.ran = self.where(lambda result: result.status in CONCLUSIVE)
        self.columns: dict[str, list[str]] = {}
        self.masks: dict[str, dict[str, int]] = {}
        """Per axis that varies, its values in order, each with the cells that have it."""
        self.unordered: set[str] = set()

        for axis, column in self._axis_columns(results).items():
            self._add(axis, [column[origin] for origin in self._origins])
        if len({result.host for result in results}) > 1:
            for key in MACHINE[:-1]:
                self._add(key, [result.measured.get(key, UNSET) for result in self.results])
            self._add("host", [result.host for result in self.results])
        self.asked = list(self.masks)
        """The axes that vary."""
        if dependencies:
            self._add_dependencies()
        self.unasked = [key for key in self.masks if key not in self.asked]
        """The dependencies that vary, though no axis names them."""

    def where(self, test: Callable[[Result], bool]) -> int:
        return sum(1 << index for index, result in enumerate(self.results) if test(result))

    def results_of(self, cells: int) -> tuple[Result, ...]:
        return tuple(self.results[index] for index in indices(cells & self.own))

    def cells(self, box: Box) -> int:
        inside = (1 << len(self.results)) - 1
        for axis, values in box.items():
            inside &= sum(self.masks[axis][value] for value in values)
        return inside

    def union(self, boxes: Sequence[Box]) -> int:
        inside = 0
        for box in boxes:
            inside |= self.cells(box)
        return inside

    def slices(self, box: Box, axis: str) -> dict[str, int]:
        """Return, for each value of an axis, the cells that have it and fit the rest of the box."""
        rest = self.cells({name: values for name, values in box.items() if name != axis})
        return {value: mask & rest for value, mask in self.masks[axis].items()}

    def covers(self, wanted: int, others: int) -> list[list[Box]]:
        """Return ways to enclose the wanted cells and no others, on the fewest axes, best first.

        Dependencies serve only if the axes cannot, as after a control that went the other way.
        A missing value serves only if nothing else does. Cells that nothing tells apart from the
        wanted ones are taken in, so there is always an answer.
        """
        for names in (self.asked, list(self.masks)):
            for unset in (False, True):
                if self._separates(names, wanted, others, unset):
                    return self._smallest(names, wanted, others, unset)
        for _, alike in self._points(self.asked, wanted, unset=True):
            others &= ~alike
        return self._smallest(self.asked, wanted, others, unset=True)

    def _separates(self, chosen: Sequence[str], wanted: int, others: int, unset: bool) -> bool:
        return not any(cells & others for _, cells in self._points(chosen, wanted, unset))

    def _smallest(
        self, names: Sequence[str], wanted: int, others: int, unset: bool
    ) -> list[list[Box]]:
        for size in range(len(names) if len(names) <= _MOST_AXES else 3):
            found = [
                self._cover(chosen, wanted, others, unset)
                for chosen in itertools.combinations(names, size)
                if self._separates(chosen, wanted, others, unset)
            ]
            if found:
                return sorted(found, key=_complexity)
        return [self._cover(names, wanted, others, unset)]

    def _add(self, axis: str, column: list[str]) -> None:
        masks = dict.fromkeys(sorted(set(column), key=lambda value: axes.sort_key(axis, value)), 0)
        if len(masks) > 1:
            for index, value in enumerate(column):
                masks[value] |= 1 << index
            self.columns[axis], self.masks[axis] = column, masks

    def _add_dependencies(self) -> None:
        versions = [dependencies_of(result) for result in self.results]
        for key in sorted({key for each in versions for key in each}):
            # A pkg axis also pins the build requirement of that name.
            if {key, key.replace("build.", "pkg.", 1)}.isdisjoint(self.asked):
                column = [each.get(key, UNSET) for each in versions]
                if len({column[index] for index in indices(self.ran)}) > 1:
                    self._add(key, column)

    def _axis_columns(self, results: Sequence[Result]) -> dict[str, list[str]]:
        """Return each cell's values, with `system` and `latest` replaced by what was measured.

        Where that would put cells with different outcomes in one place, as with two builds of
        one release, the axes in which they differ keep their labels.
        """
        labels = {
            axis: [_label(axis, result) for result in results]
            for axis in sorted({axis for result in results for axis in result.axes})
        }
        names = {axis: _measured_names(axis, own, results) for axis, own in labels.items()}
        places: dict[tuple[str, ...], list[int]] = {}
        for index, result in enumerate(results):
            if result.status in CONCLUSIVE:
                place = (result.host, *(column[index] for column in names.values()))
                places.setdefault(place, []).append(index)
        for there in places.values():
            if len({(results[i].status, results[i].signature) for i in there}) > 1:
                self.unordered |= {a for a in labels if len({labels[a][i] for i in there}) > 1}
        return {axis: (labels if axis in self.unordered else names)[axis] for axis in labels}

    def _points(self, chosen: Sequence[str], cells: int, unset: bool) -> Iterator[tuple[Box, int]]:
        """Yield the distinct places of some cells, seen along the chosen axes only.

        A place leaves out an axis that does not apply to its cell, as `cc` on a GPU. Unless
        `unset` is true, it leaves out every axis that the cell lacks.
        """
        while cells:
            index = (cells & -cells).bit_length() - 1
            point = {
                axis: frozenset([value])
                for axis in chosen
                if (value := self.columns[axis][index]) != UNSET
                or (unset and axes.applies(axis, self.results[index].axes))
            }
            there = self.cells(point)
            yield point, there
            cells &= ~there

    def _cover(self, chosen: Sequence[str], wanted: int, others: int, unset: bool) -> list[Box]:
        orders = [[*chosen[turn:], *chosen[:turn]] for turn in range(len(chosen) or 1)]
        boxes: list[Box] = []
        left = wanted
        while left:
            seeds = itertools.islice(self._points(chosen, left, unset), _SEEDS)
            grown = [self._grow(s, order, wanted, others) for s, _ in seeds for order in orders]
            scores = [((self.cells(box) & left).bit_count(), -len(box)) for box in grown]
            boxes.append(grown[scores.index(max(scores))])
            left &= ~self.cells(boxes[-1])
        return boxes

    def _grow(self, seed: Box, order: Sequence[str], wanted: int, others: int) -> Box:
        box = dict(seed)
        for axis in order:
            had = box.pop(axis, None)
            if had and self.cells(box) & others:
                slices = self.slices(box, axis)
                if UNSET not in had:
                    slices.pop(UNSET, None)
                box[axis] = self._widest(axis, slices, wanted, others)
        return dict(sorted(box.items()))

    def _widest(
        self, axis: str, slices: dict[str, int], wanted: int, others: int
    ) -> frozenset[str]:
        """Return the values seen only in wanted cells, and untested releases between those."""
        kept = set()
        for _, group in itertools.groupby(slices, key=lambda value: self.family(axis, value)):
            for clean, run in itertools.groupby(group, key=lambda v: not slices[v] & others):
                values = list(run)
                seen = [index for index, value in enumerate(values) if slices[value] & wanted]
                if clean and seen:
                    kept.update(values[seen[0] : seen[-1] + 1])
        return frozenset(kept)

    def family(self, axis: str, value: str) -> tuple[bool, str]:
        """As `axes.family`, but no values form a range on an axis that kept its labels."""
        return (False, value) if axis in self.unordered else axes.family(axis, value)


def _label(axis: str, result: Result) -> str:
    """Return a cell's value of an axis. A package that it does not pin may still be installed."""
    if axis in result.axes:
        return result.axes[axis]
    return (
        result.measured.get(axis, UNSET) if axes.is_package(axis) else axes.IMPLIED.get(axis, UNSET)
    )


def _measured_names(axis: str, labels: list[str], results: Sequence[Result]) -> list[str]:
    if not axes.is_ordered(axis) or len(set(labels)) == 1:
        return labels
    names = labels
    for _ in range(2):  # what `system` turns out to be can make `3.12` too vague in turn
        vague = vague_values(axis, names)
        names = [
            result.measured.get(axis, name) if name in vague else name
            for name, result in zip(names, results, strict=True)
        ]
    return names


def vague_values(axis: str, values: Iterable[str]) -> set[str]:
    """Return the values that have no place in the order: `system`, or `3.12` beside `3.12.4`."""
    definition = axes.of(axis)
    releases = {value: axes.split(axis, value) for value in values}
    vague = {
        value
        for value, release in releases.items()
        if definition.is_floating(value) or (release and release.version is None)
    }
    if not isinstance(definition.scheme, Series):
        return vague
    numbered = {
        value: (release.family, *definition.scheme.numbers(release.version))
        for value, release in releases.items()
        if release and release.version is not None and value not in vague
    }
    series = {parts[:length] for parts in numbered.values() for length in range(len(parts))}
    return vague | {value for value, parts in numbered.items() if parts in series}


def _complexity(boxes: list[Box]) -> tuple[int, int, int, int]:
    machine = sum(MACHINE.index(axis) + 1 for box in boxes for axis in box if axis in MACHINE)
    values = sum(len(each) for box in boxes for each in box.values())
    return len(boxes), sum(map(len, boxes)), machine, values
