"""Chooses some of a plan's cells: by `-k`, `--cell`, `--part`, `--sample` or `--shard`."""

import hashlib
import heapq
import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from urllib.parse import unquote

from msgspec.structs import replace

from compatlab import axes
from compatlab.errors import BadInput, unknown
from compatlab.model.cell import Cell, axes_text, make_cell, parse_cell
from compatlab.model.plan import Plan

FAN_OUT_AXES = ("python", "cc", "device")
"""The axes by which `nox -s cells` divides a plan into sessions."""

_Pair = tuple[tuple[str, str], ...]


def keep(plan: Plan, cells: Iterable[Cell]) -> Plan:
    """Return the plan with only these cells, and only their cases."""
    kept = tuple(cells)
    names = {cell.case for cell in kept}
    cases = {name: case for name, case in plan.cases.items() if name in names}
    complete = plan.complete and len(kept) == len(plan.cells)
    return replace(plan, cells=kept, cases=cases, complete=complete)


def select(plan: Plan, words: str | None, cell_ids: Sequence[str], part: str | None = None) -> Plan:
    """Return the plan with only the cells that pass every filter given."""
    cells: Iterable[Cell] = plan.cells
    if cell_ids:
        planned = {cell.id.casefold(): cell.id for cell in plan.cells}
        exact = set(planned.values())
        wanted = set()
        for text in cell_ids:
            cell_id = clean_cell(text).id
            if cell_id.casefold() in planned:
                wanted.add(cell_id if cell_id in exact else planned[cell_id.casefold()])
            else:
                raise unknown(f"cell of the profile {plan.profile}:", text, _near(cell_id, plan))
        cells = [cell for cell in cells if cell.id in wanted]
    if words:
        has_words = word_filter(words)
        cells = [cell for cell in cells if has_words(cell.id)]
    if part is not None:
        cells = [cell for cell in cells if part_of(cell) == part]
    return keep(plan, cells)


def word_filter(words: str) -> Callable[[str], bool]:
    """Return the test that `-k WORDS` stands for. Raises BadInput if malformed.

    Letter case does not matter, `==` is `=`, and `%2C` in an id also counts as a comma. The
    dashboard's filter, in `pivot.js`, reads the same language.
    """
    alternatives = _alternatives(words)

    def has_words(text: str) -> bool:
        text = (f"{text} {unquote(text)}" if "%" in text else text).casefold()
        return any(all((word in text) == wanted for word, wanted in each) for each in alternatives)

    return has_words


def clean_cell(text: str) -> Cell:
    """Return the cell that a typed id means, with `clang14` read as `clang-14`."""
    cell = parse_cell(text)
    named = {axes.clean_name(axis): value for axis, value in cell.axes.items()}
    values = {axis: axes.public_value(axis, axes.clean_value(axis, named[axis])) for axis in named}
    return make_cell(cell.case, cell.subject, values)


def part_of(cell: Cell) -> str:
    """Return the name of the nox session that runs this cell."""
    return (
        axes_text({axis: cell.axes[axis] for axis in FAN_OUT_AXES if axis in cell.axes}) or "rest"
    )


def pairwise(plan: Plan) -> Plan:
    """Thin a plan to a few of its cells in which every pair of values still meets. Repeatable."""
    subjects: dict[tuple[str, str], list[Cell]] = {}
    for cell in plan.cells:
        subjects.setdefault((cell.case, cell.subject), []).append(cell)
    chosen = {cell.id for cells in subjects.values() for cell in _cover(cells)}
    return keep(plan, (cell for cell in plan.cells if cell.id in chosen))


def parse_shard(text: str) -> tuple[int, int]:
    """Parse I/N. Raises BadInput."""
    found = re.fullmatch(r"\s*([0-9]{1,6})\s*/\s*([0-9]{1,6})\s*", text)
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise BadInput(f"{text!r} is not a shard; write I/N, where I counts from 1 to N")
    return int(found[1]), int(found[2])


def shard_of(cell_ids: Iterable[str], count: int) -> dict[str, int]:
    """Return each cell's shard, counted from 1.

    Cells are dealt out in the order of their hashes. So sizes differ by at most one, slow cases
    spread evenly, and the order of a profile's values does not matter. Stored runs rely on this
    rule to find their missing cells: it is part of the store's format.
    """
    dealt = sorted(cell_ids, key=lambda cell: hashlib.sha256(cell.encode()).digest())
    return {cell: index % count + 1 for index, cell in enumerate(dealt)}


def _cover(cells: Sequence[Cell]) -> Iterator[Cell]:
    """Yield, each time, the cell with the most pairs that no chosen cell has.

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
    values = sorted(({"platform": axes.IMPLIED["platform"]} | cell.axes).items())
    return set(itertools.combinations(values, min(2, len(values))))


def _near(cell_id: str, plan: Plan) -> list[str]:
    """Return a few ids to suggest. Comparing with all of a large plan would take long."""
    subject = cell_id.partition("[")[0]
    ids = [cell.id for cell in plan.cells]
    return ([each for each in ids if each.startswith(subject)] or ids)[:500]


def _alternatives(words: str) -> list[list[tuple[str, bool]]]:
    """Parse `a b or not c` into alternatives of words that must be there or must not."""
    alternatives: list[list[tuple[str, bool]]] = [[]]
    wanted = True
    operator = None
    for word in words.casefold().replace("==", "=").split():
        if word.startswith("(") or word.endswith(")"):
            raise BadInput("-k takes plain words with `and`, `or` and `not`, but no brackets")
        if word in ("and", "or") and (operator or not alternatives[-1]):
            raise BadInput(f"-k {words!r}: `{word}` needs a word before it, as in 'a {word} b'")
        operator = word if word in ("and", "or", "not") else None
        if word == "or":
            alternatives.append([])
        elif word == "not":
            wanted = not wanted
        elif word != "and":
            alternatives[-1].append((word, wanted))
            wanted = True
    if operator:
        raise BadInput(f"-k {words!r}: `{operator}` needs a word after it, as in 'a {operator} b'")
    return alternatives
