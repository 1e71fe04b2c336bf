"""Thins a plan to a few cells in which every pair of axis values still meets."""

import heapq
import itertools
from collections.abc import Iterator, Sequence

from compatlab.model.cell import Cell
from compatlab.model.plan import Plan
from compatlab.plan.select import keep

_Pair = tuple[tuple[str, str], ...]


def pairwise(plan: Plan) -> Plan:
    """Picks among the planned cells, so what a profile excludes stays out. Always the same ones."""
    subjects: dict[tuple[str, str], list[Cell]] = {}
    for cell in plan.cells:
        subjects.setdefault((cell.case, cell.subject), []).append(cell)
    chosen = {cell.id for cells in subjects.values() for cell in _cover(cells)}
    return keep(plan, (cell for cell in plan.cells if cell.id in chosen))


def _cover(cells: Sequence[Cell]) -> Iterator[Cell]:
    """Each time, the cell with the most pairs that no chosen cell has.

    A cell's gain only ever falls, so one whose old gain is too low need not be looked at again.
    """
    covered: set[_Pair] = set()
    heap = [(-len(_pairs(cell)), index) for index, cell in enumerate(cells)]
    heapq.heapify(heap)
    while heap:
        promised, index = heapq.heappop(heap)
        new = _pairs(cells[index]) - covered
        if len(new) == -promised:
            covered |= new
            yield cells[index]
        elif new:
            heapq.heappush(heap, (-len(new), index))


def _pairs(cell: Cell) -> set[_Pair]:
    values = sorted(({"platform": "host"} | cell.axes).items())
    return set(itertools.combinations(values, min(2, len(values))))
