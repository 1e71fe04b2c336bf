"""Writes the script that repeats one check's finding, and needs only the library."""

import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from compatlab.cache import Cache
from compatlab.errors import BadInput, LabError
from compatlab.model.operators import FAILING_CHECK, Accuracy, Dialect, OpCheck
from compatlab.model.result import Result
from compatlab.operators.arrays import Array, numbers, operand_text
from compatlab.operators.calls import Call, calls_of, in_memory
from compatlab.operators.judging import input_text, rows_of
from compatlab.operators.table import Check
from compatlab.report.operators.marks import checks_in, label_of
from compatlab.report.text import printable

_VIEWS = {"": "", "step": "[::2]", "transpose": ".T"}


def checks_named(result: Result, tests: Sequence[str]) -> list[OpCheck]:
    """Return the checks with these ids or operators. With none, all."""
    return [
        check
        for check in checks_in(result)
        if not tests or check.id in tests or check.id.partition("[")[0] in tests
    ]


def worst_of(result: Result, tests: Sequence[str]) -> OpCheck:
    """Return the check of those named that most needs a look."""
    named = checks_named(result, tests)
    shown = [check for check in named if check.call is not None]
    if not shown:
        said = "no check is amiss" if named else f"no check ran ({result.signature})"
        said = f"{named[0].id} is {named[0].status}" if len(named) == 1 else said
        raise BadInput(f"in {result.cell}, {said}, so there is no input to make a script of")
    return max(shown, key=lambda it: (it.status in FAILING_CHECK, it.status is not Accuracy.CLOSE))


def script_of(result: Result, record: OpCheck, cache: Cache) -> str:
    """Return Python source that makes the call in which the check found its simplest bad input."""
    assert record.call is not None and record.element is not None and result.ops_dialect
    check, dialect, element = Check(record.op, record.types), result.ops_dialect, record.element
    calls = calls_of(check, cache)
    if record.call >= len(calls) or input_text(check, calls[record.call], element) != record.input:
        raise LabError(f"another release of compatlab made {record.id}; run the cell again")
    call = calls[record.call]
    place = "" if result.axes.get("device") != "cpu" else result.measured.get("cpu", "")
    comments = [
        ", ".join(filter(None, [label_of(result), place, result.measured.get("os")])),
        f"{'-'.join(record.types)}: {record.finding}",
        *([record.reason] if record.got is not None and record.reason else []),
    ]
    if dialect.language == "rust":
        return _in_rust(check, call, record, dialect, comments)
    lines = []
    operands = _simplified(check, call, record)
    for name, type, operand in zip("xyz", check.operand_types, operands, strict=False):
        source = _array(dialect.arrays[type], in_memory(operand, call.view), type)
        lines.append(f"{name} = {source}{_VIEWS[call.view]}")
    axis = dialect.whole_axis if call.operands[0].ndim == 1 else call.axis
    lines.append("result = " + re.sub(r"\baxis\b(?!=)", str(axis), record.code))
    wanted = f"  # gives {record.got}; want {record.want}" if record.got else ""
    has_values = record.max_ulp is not None or record.got is None
    shown = f"{dialect.shows[check.result]}[{element}]" if has_values else "result"
    lines.append(f"print({shown}){wanted}")
    special = sorted(set(re.findall(r"\b(?:inf|nan)\b", "".join(lines[:-2]))))
    imports = [f"from math import {', '.join(special)}"] if special else []
    header = [f"# {printable(' '.join(each.split()))}" for each in comments]
    return "\n".join([*header, *imports, dialect.setup, "", *lines, ""])


def _simplified(check: Check, call: Call, record: OpCheck) -> list[Array]:
    """Return the call's operands, with the bad element or row in place of all the others.

    Their shapes stay, since those choose the kernel.
    """
    assert call.want is not None and record.element is not None
    first, is_reduction = call.operands[0], check.operator.group == "reductions"
    if record.place:
        return list(call.operands)
    if not is_reduction or record.got is None:
        return [np.full_like(x, x.flat[min(record.element, x.size - 1)]) for x in call.operands]
    if first.ndim == 1:
        return [first]
    place = np.unravel_index(record.element, call.want.shape)
    lines = [first[:, [place[-1]]] if call.axis == 0 else first[[place[0]]]]
    lines += [other[:, [place[1]]] for other in call.operands[1:]]
    return [np.broadcast_to(line, x.shape) for line, x in zip(lines, call.operands, strict=True)]


def _array(template: str, stored: Array, type: str) -> str:
    bits, listed = stored.view(f"u{stored.itemsize}"), numbers(stored, type)
    data = f'bytes.fromhex("{stored.tobytes().hex()}")'
    if (bits == bits.flat[0]).all():
        values = _literal(listed.flat[0].item(), type)
        for size in reversed(stored.shape):
            values = f"[{values}]" + (f" * {size}" if size > 1 else "")
        data = f'bytes.fromhex("{stored.flat[0].tobytes().hex()}") * {stored.size}'
    elif stored.ndim == 2 and (bits == bits[0]).all():
        values = f"[{_literal(listed[0].tolist(), type)}] * {len(stored)}"
        data = f'bytes.fromhex("{stored[0].tobytes().hex()}") * {len(stored)}'
    elif stored.ndim == 2 and (bits == bits[:, :1]).all():
        values = f"[[it] * {stored.shape[1]} for it in {_literal(listed[:, 0].tolist(), type)}]"
    else:
        values = _literal(listed.tolist(), type)
    for name, text in {"values": values, "data": data, "shape": str(stored.shape)}.items():
        template = template.replace(f"{{{name}}}", text)
    return template


def _literal(value: Any, type: str) -> str:
    if isinstance(value, list):
        return f"[{', '.join(_literal(each, type) for each in value)}]"
    return operand_text(value, type)


def _in_rust(
    check: Check, call: Call, record: OpCheck, dialect: Dialect, comments: Sequence[str]
) -> str:
    """Return a cargo script. A reduction is given only the row, and the column, that went wrong."""
    assert record.element is not None
    if check.operator.group == "reductions":
        operands = rows_of(check, call, record.element)
        shapes = [f"(1, {len(operands[0])})", f"({len(operands[0])}, 1)"]
        element = 0
        if check.op == "cumulative_sum":
            element = int(np.unravel_index(record.element, call.operands[0].shape)[call.axis or 0])
    else:
        given = np.broadcast_arrays(*map(numbers, call.operands, check.operand_types))
        at = slice(None) if record.place else slice(record.element, record.element + 1)
        operands = [each.ravel()[at] for each in given]
        shapes, element = [str(len(operands[0]))] * 3, record.element if record.place else 0
    lines = []
    for name, type, values, shape in zip(
        "xyz", check.operand_types, operands, shapes, strict=False
    ):
        listed = ", ".join(_rust_literal(each) for each in values.tolist())
        source = dialect.arrays[type].replace("{values}", listed).replace("{shape}", shape)
        lines.append(f"let {name} = {source};")
    lines.append(f"let result = {record.code.replace('axis', '1')};")
    wanted = f" // gives {record.got}; want {record.want}" if record.got else ""
    lines += [f'println!("{{:?}}", {dialect.shows[check.result]}[{element}]);{wanted}', "Ok(())"]
    header = [f"// {printable(' '.join(each.split()))}" for each in comments]
    return "\n".join([*header, dialect.setup, *(f"    {line}" for line in lines), "}", ""])


def _rust_literal(value: float) -> str:
    if not isinstance(value, float):
        return f"{int(value)}i64"
    if math.isnan(value):
        return "f64::NAN"
    return {math.inf: "f64::INFINITY", -math.inf: "f64::NEG_INFINITY"}.get(value, f"{value!r}f64")
