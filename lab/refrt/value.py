"""Registers whose Python operators write IR."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Callable, Union

from refrt.dtypes import DTYPES
from refrt.errors import UsageError
from refrt.ir import Instruction, Operand

__all__ = ["Builder", "Number", "Value"]

Number = Union["Value", int, float]

_ARITHMETIC = ("add", "sub", "mul")
_COMPARISONS = ("lt", "le", "eq")
_LOGIC = ("and", "or", "xor")
_OPERATIONS = {
    "f32": (*_ARITHMETIC, *_COMPARISONS, "div"),
    "i32": (*_ARITHMETIC, *_COMPARISONS),
    "u32": (*_ARITHMETIC, *_COMPARISONS, *_LOGIC, "div", "mod", "shl", "shr"),
    "bool": ("and", "or"),
}


class Builder:
    """Collects instructions in the order that they are written."""

    def __init__(self) -> None:
        self.body: list[Instruction] = []
        self._numbers = itertools.count()

    def emit(
        self,
        op: str,
        variant: str,
        args: Sequence[Operand],
        type: str = "",
        body: Sequence[Instruction] = (),
    ) -> Value:
        result = f"r{next(self._numbers)}" if type else ""
        self.body.append(Instruction(op, variant, args, result, type, body))
        return Value(self, result, type)

    def value(self, number: Number, type: str) -> Value:
        """A Python number as a constant of this type. A register must have the type already."""
        if isinstance(number, Value):
            if number.type != type:
                raise UsageError(f"expected {type}, not {number.type}: convert it first")
            return number
        if type not in DTYPES:
            raise UsageError(f"expected a comparison, not {number!r}")
        bits = int.from_bytes(DTYPES[type].pack([number]), "little")
        return Value(self, bits, "u32").bitcast(type)


def _operator(op: str, *, swap: bool = False) -> Callable[[Value, Number], Value]:
    def method(self: Value, other: Number) -> Value:
        second = self.builder.value(other, self.type)
        return _binary(op, second, self) if swap else _binary(op, self, second)

    return method


def _binary(op: str, left: Value, right: Value) -> Value:
    if op not in _OPERATIONS[left.type]:
        raise UsageError(f"{left.type} has no operation {op!r}")
    if left.type == "i32" and op in _ARITHMETIC:
        # Signed overflow is undefined in the C family; unsigned wraps to the same bits.
        return _binary(op, left.bitcast("u32"), right.bitcast("u32")).bitcast("i32")
    result = "bool" if op in _COMPARISONS else left.type
    return left.builder.emit(op, left.type, (left.operand, right.operand), result)


class Value:
    """One register of one work-item. `/` on u32 rounds down."""

    def __init__(self, builder: Builder, operand: Operand, type: str) -> None:
        self.builder = builder
        self.operand = operand
        self.type = type

    __add__ = __radd__ = _operator("add")
    __mul__ = __rmul__ = _operator("mul")
    __sub__ = _operator("sub")
    __rsub__ = _operator("sub", swap=True)
    __truediv__ = _operator("div")
    __rtruediv__ = _operator("div", swap=True)
    __mod__ = _operator("mod")
    __and__ = _operator("and")
    __or__ = _operator("or")
    __xor__ = _operator("xor")
    __lshift__ = _operator("shl")
    __rlshift__ = _operator("shl", swap=True)
    __rshift__ = _operator("shr")
    __lt__ = _operator("lt")
    __le__ = _operator("le")
    __gt__ = _operator("lt", swap=True)
    __ge__ = _operator("le", swap=True)
    equals = _operator("eq")

    def __bool__(self) -> bool:
        raise UsageError("a register has no truth value until the kernel runs: use Kernel.when")

    def select(self, yes: Number, no: Number) -> Value:
        """`yes if self else no`. Two plain numbers are taken as u32."""
        type = next((side.type for side in (yes, no) if isinstance(side, Value)), "u32")
        sides = [self.builder.value(side, type).operand for side in (yes, no)]
        condition = self.builder.value(self, "bool")
        return self.builder.emit("select", type, (condition.operand, *sides), type)

    def bitcast(self, type: str) -> Value:
        if type == self.type:
            return self
        self._check_numbers(type)
        if "u32" not in (type, self.type):
            return self.bitcast("u32").bitcast(type)
        return self.builder.emit("bitcast", self.type, (self.operand,), type)

    def convert(self, type: str) -> Value:
        """The same number in another type. A float is truncated, and must be in range."""
        if type == self.type or "f32" not in (type, self.type):
            return self.bitcast(type)
        self._check_numbers(type)
        return self.builder.emit("convert", self.type, (self.operand,), type)

    def call(self, routine: str) -> Value:
        """Apply one of `refrt.routines` to this register's bits."""
        return self.builder.emit("call", routine, (self.bitcast("u32").operand,), "u32")

    def _check_numbers(self, type: str) -> None:
        if not {type, self.type} <= {"f32", "i32", "u32"}:
            raise UsageError(f"only f32, i32 and u32 turn into each other, not {self.type}, {type}")
