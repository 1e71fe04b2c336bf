"""A plan as a file, cases included, so that many machines run the very same cells."""

from pathlib import Path, PurePosixPath

import msgspec
from msgspec.structs import replace

from compatlab.config.document import decode, inside, read_bytes
from compatlab.errors import BadInput
from compatlab.model.cell import make_cell
from compatlab.model.plan import SCHEMA, Plan
from compatlab.plan.public import public_case

_LIMIT = 1 << 30


class _Versioned(msgspec.Struct):
    schema: int


def write_plan(plan: Plan, path: Path) -> None:
    plan = replace(plan, cases={name: public_case(case) for name, case in plan.cases.items()})
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        text = msgspec.json.format(msgspec.json.encode(plan)).decode()
        path.write_text(text + "\n", encoding="utf-8")
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}") from None


def read_plan(path: Path) -> Plan:
    content = read_bytes(path, _LIMIT)
    with inside(path):
        text = decode(content)
        try:
            schema = msgspec.json.decode(text, type=_Versioned).schema
            if schema > SCHEMA:
                raise BadInput(f"it has schema {schema}, newer than {SCHEMA}; upgrade compatlab")
            plan = msgspec.json.decode(text, type=Plan)
        except (msgspec.DecodeError, RecursionError) as error:
            raise BadInput(f"not a plan from `compatlab plan`: {error}") from None
        _check(plan)
    return plan


def _check(plan: Plan) -> None:
    for cell in plan.cells:
        if cell.case not in plan.cases or cell.subject not in plan.cases[cell.case].subjects:
            raise BadInput(f"the cell {cell.id} names a subject that the plan lacks")
        if cell != make_cell(cell.case, cell.subject, cell.axes):
            raise BadInput(f"the cell {cell.id} has other axes than its id says")
    for case in plan.cases.values():
        for name in map(PurePosixPath, case.files):
            if name.is_absolute() or ".." in name.parts:
                raise BadInput(f"the file {name} lies outside the case {case.name}")
