"""Runs the IR in Python. It needs no compiler, and catches what a GPU would let pass."""

from __future__ import annotations

import json
import math
import operator
import platform
import struct
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from typing import Any, Callable

from refrt import routines
from refrt.device import Description, Device, Runner
from refrt.dtypes import f32
from refrt.errors import LaunchError
from refrt.ir import Launch
from refrt.kernel import Kernel

__all__ = ["Interpreter"]

_MASK = 0xFFFFFFFF
_WORD = struct.Struct("<I")
_FLOAT = struct.Struct("<f")


class _Registers(dict[Any, Any]):
    """A work-item's memories and registers. Each register holds bits; a literal is its own."""

    def __missing__(self, operand: str | int) -> int:
        if isinstance(operand, str):
            raise LaunchError(f"{operand} is read outside the block that made it")
        return operand


def _float(bits: int) -> float:
    value: float = _FLOAT.unpack(_WORD.pack(bits))[0]
    return value


def _bits(value: float) -> int:
    return int.from_bytes(f32.pack([value]), "little")


def _signed(bits: int) -> int:
    return bits - (bits >> 31 << 32)


def _divide(top: float, bottom: float) -> float:
    return top / bottom if bottom else top * math.copysign(math.inf, bottom)


def _rounded(function: Callable[[float, float], float]) -> Callable[[int, int], int]:
    # A double has digits enough that rounding twice gives what f32 arithmetic would.
    return lambda left, right: _bits(function(_float(left), _float(right)))


def _compared(function: Callable[..., bool], decode: Callable[[int], float]) -> Callable[..., bool]:
    return lambda left, right: function(decode(left), decode(right))


def _load(memory: list[int | None], index: int) -> int:
    word = memory[index]
    if word is None:
        raise LaunchError(f"element {index} of threadgroup memory is read before it is written")
    return word


def _atomic(add: Callable[[int, int], int], memory: list[int | None], index: int, x: int) -> int:
    old = _load(memory, index)
    memory[index] = add(old, x)
    return old


_COMPARISONS = {"lt": operator.lt, "le": operator.le, "eq": operator.eq}
_OPERATIONS: dict[str, Callable[..., Any]] = {
    "add": lambda left, right: (left + right) & _MASK,
    "sub": lambda left, right: (left - right) & _MASK,
    "mul": lambda left, right: (left * right) & _MASK,
    "shl": lambda left, right: (left << (right & 31)) & _MASK,
    "shr": lambda left, right: left >> (right & 31),
    "div": operator.floordiv,
    "mod": operator.mod,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "add.f32": _rounded(operator.add),
    "sub.f32": _rounded(operator.sub),
    "mul.f32": _rounded(operator.mul),
    "div.f32": _rounded(_divide),
    **_COMPARISONS,
    **{f"{op}.f32": _compared(compare, _float) for op, compare in _COMPARISONS.items()},
    **{f"{op}.i32": _compared(compare, _signed) for op, compare in _COMPARISONS.items()},
    "select": lambda condition, yes, no: yes if condition else no,
    "convert.u32": _bits,
    "convert.i32": lambda bits: _bits(_signed(bits)),
    "convert.f32": lambda bits: int(_float(bits)) & _MASK,
    "bitcast": int,
    "variable": int,
    "load": _load,
    "store": operator.setitem,
}
_OPERATIONS["atomic_add.u32"] = partial(_atomic, _OPERATIONS["add"])
_OPERATIONS["atomic_add.f32"] = partial(_atomic, _OPERATIONS["add.f32"])

# An instruction with its function looked up: op, function, args, result, body.
_Step = tuple[str, Any, Sequence[Any], str, Sequence[Any]]


def _prepare(body: Sequence[Any]) -> list[_Step]:
    steps: list[_Step] = []
    for op, variant, args, result, _, inner in body:
        function = _OPERATIONS.get(f"{op}.{variant}") or _OPERATIONS.get(op)
        if op == "call":
            instructions, returned = routines.trace(variant)
            function = partial(_call, _prepare(instructions), returned)
        steps.append((op, function, args, result, _prepare(inner)))
    return steps


def _call(steps: Sequence[_Step], returned: str | int, bits: int) -> Any:
    registers = _Registers({routines.ARGUMENT: bits})
    next(_work_item(steps, registers), None)
    return registers[returned]


def _work_item(steps: Sequence[_Step], registers: _Registers) -> Iterator[int]:
    """Run one work-item, pausing at each barrier with that barrier's identity."""
    read = registers.__getitem__
    for step in steps:
        op, function, args, result, body = step
        if function:
            registers[result] = function(*map(read, args))
        elif op == "assign":
            registers[args[0]] = read(args[1])
        elif op == "barrier":
            yield id(step)
        else:  # `when` is a loop that runs once or not at all
            for counter in range(read(args[0])):
                registers[result] = counter
                yield from _work_item(body, registers)


def _run(steps: Sequence[_Step], launch: Launch, buffers: Sequence[bytearray]) -> None:
    arrays = [[word for (word,) in _WORD.iter_unpack(buffer)] for buffer in buffers]
    memories: dict[str, Any] = dict(zip(launch.buffer_names(), arrays))
    for first in range(0, launch.groups * launch.group_size, launch.group_size):
        memories.update({name: [None] * size for name, size in launch.shared_sizes().items()})
        items = [
            _work_item(steps, _Registers(memories, global_id=first + item, local_id=item))
            for item in range(launch.group_size)
        ]
        try:
            while (reached := {next(item, None) for item in items}) != {None}:
                if len(reached) > 1:
                    raise LaunchError(f"{launch.name}: only part of a threadgroup met a barrier")
        except (IndexError, ArithmeticError, ValueError) as error:
            raise LaunchError(f"{launch.name}: {error}") from None
    for buffer, array in zip(buffers, arrays):
        buffer[:] = struct.pack(f"<{len(array)}I", *array)


class Interpreter(Device):
    name = "interp"

    def describe(self) -> Description:
        python = f"{platform.python_implementation()} {platform.python_version()}"
        return Description("refrt interpreter", python, "hardware", {})

    def supports(self, feature: str) -> bool:
        return False

    def source(self, kernel: Kernel, native: Collection[str] | None = None) -> str:
        return json.dumps(kernel.body)

    def load(self, binary: bytes, launch: Launch) -> Runner:
        return partial(_run, _prepare(json.loads(binary)), launch)
