"""Narrows a plan by `-k`, `--cell` or a part of the nox fan-out."""

from collections.abc import Callable, Iterable, Sequence

from msgspec.structs import replace

from compatlab import axes
from compatlab.errors import BadInput, unknown
from compatlab.model.cell import Cell, axes_text, make_cell, parse_cell, without_credentials
from compatlab.model.plan import Plan
from compatlab.model.withheld import public_value

FAN_OUT_AXES = ("python", "cc", "device")


def keep(plan: Plan, cells: Iterable[Cell]) -> Plan:
    kept = tuple(cells)
    names = {cell.case for cell in kept}
    cases = {name: case for name, case in plan.cases.items() if name in names}
    return replace(plan, cells=kept, cases=cases)


def select(plan: Plan, words: str | None, cell_ids: Sequence[str], part: str | None = None) -> Plan:
    cells: Iterable[Cell] = plan.cells
    if cell_ids:
        planned = {cell.id.casefold(): cell.id for cell in plan.cells}
        exact = set(planned.values())
        wanted = set()
        for text in cell_ids:
            cell_id = clean_cell(text).id
            if cell_id.casefold() in planned:
                wanted.add(cell_id if cell_id in exact else planned[cell_id.casefold()])
            elif alike := {cell.id for cell in plan.cells if _without_users(cell) == cell_id}:
                wanted |= alike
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
    """The test that `-k WORDS` stands for, in any letter case. Raises BadInput if malformed."""
    alternatives = _alternatives(words)

    def has_words(text: str) -> bool:
        text = text.casefold()
        return any(all((word in text) == wanted for word, wanted in each) for each in alternatives)

    return has_words


def clean_cell(text: str) -> Cell:
    """The cell that a typed id means, with `clang14` read as `clang-14`."""
    cell = parse_cell(text)
    named = {axes.clean_name(axis): value for axis, value in cell.axes.items()}
    values = {axis: public_value(axis, axes.clean_value(axis, named[axis])) for axis in named}
    return make_cell(cell.case, cell.subject, values)


def part_of(cell: Cell) -> str:
    """The nox session of the fan-out that runs this cell."""
    return (
        axes_text({axis: cell.axes[axis] for axis in FAN_OUT_AXES if axis in cell.axes}) or "rest"
    )


def _without_users(cell: Cell) -> str:
    """The cell's id as the first release spelled it, with no user in any URL."""
    values = {axis: without_credentials(value) for axis, value in cell.axes.items()}
    return make_cell(cell.case, cell.subject, values).id


def _near(cell_id: str, plan: Plan) -> list[str]:
    """A few ids to suggest. Comparing with all of a large plan would take long."""
    subject = cell_id.partition("[")[0]
    ids = [cell.id for cell in plan.cells]
    return ([each for each in ids if each.startswith(subject)] or ids)[:500]


def _alternatives(words: str) -> list[list[tuple[str, bool]]]:
    """`a b or not c`, as alternatives of words that must be there or must not."""
    alternatives: list[list[tuple[str, bool]]] = [[]]
    wanted = True
    operator = None
    for word in words.casefold().split():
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
