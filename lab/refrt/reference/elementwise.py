"""Elementwise operators and casts. Python's floats are wide enough for every type but f64."""

from __future__ import annotations

import math
import operator
from fractions import Fraction
from math import copysign, inf, isfinite, isnan, nan
from typing import Any, Callable

from refrt.reference import wide
from refrt.reference.formats import Format

__all__ = ["cast", "elementwise"]

Function = Callable[..., Any]


def elementwise(name: str, type: Format) -> Function:
    """Return the function that gives an operator's result for one element of each operand."""
    if name in _WITHOUT_ROUNDING:
        return _WITHOUT_ROUNDING[name]
    if type.kind != "f":
        return _of_integers(name, type)
    if name in ("floor_divide", "nextafter"):
        return lambda x, y: (_floor_divide if name == "floor_divide" else _nextafter)(x, y, type)
    function, nearest = _OF_FLOATS[name], type.nearest

    def rounded(*arguments: float) -> float | None:
        result = function(*arguments)
        if result is None:
            return None
        is_wide = type.bits == 64 and name in wide.FUNCTIONS
        if is_wide and all(each and isfinite(each) for each in (*arguments, result)):
            return nearest(wide.evaluate(name, *arguments))
        return nearest(result)

    return rounded


def cast(source: Format, target: Format) -> Function:
    """Return the function that converts one element."""
    if target.kind == "b":
        return bool
    if target.kind == "f":
        return lambda x: target.nearest(float(x) if abs(x) <= 2**53 else x)
    return lambda x: target.holding(int(x)) if source.kind != "f" or isfinite(x) else None


def _total(function: Function, poles: dict[float, float] = {}, odd: bool = False) -> Function:  # noqa: B006
    """Return IEEE 754's result where a function of `math` raises."""

    def total(x: float) -> float:
        try:
            return float(function(x))
        except ValueError:
            return poles.get(x, nan)
        except OverflowError:
            return copysign(inf, x) if odd else inf

    return total


def _integral(function: Function) -> Function:
    return lambda x: copysign(function(x), x) if isfinite(x) else x


def _divide(x: float, y: float) -> float:
    return x / y if y else x * copysign(inf, y)


def _pow(x: float, y: float) -> float | None:
    if x == 1 and isnan(y):
        return None
    try:
        return math.pow(x, y)
    except (ValueError, OverflowError):
        if x < 0 and y % 1:
            return nan
        return copysign(inf, x) if y % 2 == 1 else inf


def _logaddexp(x: float, y: float) -> float:
    if isnan(x) or isnan(y):
        return nan
    return max(x, y) + math.log1p(math.exp(-abs(x - y) if x != y else 0))


def _sigmoid(x: float) -> float:
    return math.exp(min(x, 0)) / (1 + math.exp(-abs(x)))


def _floor_divide(x: float, y: float, type: Format) -> float | None:
    """The standard allows the floor of the exact quotient, and that of the rounded one."""
    if math.isinf(x) or math.isinf(y):
        return None
    rounded: float = _OF_FLOATS["floor"](type.nearest(_divide(x, y)))
    if not y or isnan(rounded):
        return rounded
    return rounded if rounded == type.nearest(Fraction(x) // Fraction(y)) else None


def _nextafter(x: float, y: float, type: Format) -> float | None:
    if isnan(x) or isnan(y) or x == y:
        return x + y if x != y else y
    if math.isinf(x):
        return copysign(type.max, x)
    step = max(abs(x), type.smallest_normal) * type.epsilon
    moves = (type.nearest(x + copysign(step / parts, y - x)) for parts in (4, 2, 1))
    moved = next(each for each in moves if each != x)
    return moved or copysign(0, x)


def _of_integers(name: str, type: Format) -> Function:
    if name == "bitwise_invert":
        return lambda x: type.max + type.min - x
    function = _OF_INTEGERS[name]
    if name.endswith("_shift"):
        return lambda x, y: type.holding(function(x, y)) if y < type.bits else None
    return lambda *arguments: type.holding(function(*arguments))


def _unless_nan(function: Function) -> Function:
    return lambda *arguments: nan if any(map(isnan, arguments)) else function(*arguments)


_WITHOUT_ROUNDING: dict[str, Function] = {
    "equal": operator.eq,
    "not_equal": operator.ne,
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
    "isnan": isnan,
    "isinf": math.isinf,
    "isfinite": isfinite,
    "signbit": lambda x: copysign(1, x) < 0,
    "sign": lambda x: nan if isnan(x) else (x > 0) - (x < 0),
    "positive": operator.pos,
    "maximum": _unless_nan(max),
    "minimum": _unless_nan(min),
    "clip": _unless_nan(lambda x, low, high: min(max(x, low), high)),
    "where": lambda condition, x, y: x if condition else y,
    "logical_not": operator.not_,
    "logical_and": operator.and_,
    "logical_or": operator.or_,
    "logical_xor": operator.xor,
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "bitwise_xor": operator.xor,
}
_ARITHMETIC: dict[str, Function] = {
    "abs": abs,
    "negative": operator.neg,
    "square": lambda x: x * x,
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
}
_OF_INTEGERS: dict[str, Function] = {
    **_ARITHMETIC,
    "floor_divide": operator.floordiv,
    "remainder": operator.mod,
    "pow": operator.pow,
    "bitwise_left_shift": operator.lshift,
    "bitwise_right_shift": operator.rshift,
}
_sqrt = _total(math.sqrt)
_OF_FLOATS: dict[str, Function] = {
    **_ARITHMETIC,
    "divide": _divide,
    "reciprocal": lambda x: _divide(1, x),
    "remainder": lambda x, y: x % y if y else nan,
    "copysign": copysign,
    "ceil": _integral(math.ceil),
    "floor": _integral(math.floor),
    "trunc": _integral(math.trunc),
    "round": _integral(round),
    "sqrt": _sqrt,
    "rsqrt": lambda x: _divide(1, _sqrt(x)),
    "exp2": _total(lambda x: 2.0**x),
    "log1p": _total(math.log1p, {-1: -inf}),
    "atanh": _total(math.atanh, {-1: -inf, 1: inf}),
    "sinh": _total(math.sinh, odd=True),
    "sigmoid": _sigmoid,
    "pow": _pow,
    "atan2": math.atan2,
    "hypot": math.hypot,
    "logaddexp": _logaddexp,
    **{name: _total(getattr(math, name), {0: -inf}) for name in ("log", "log2", "log10")},
    **{name: _total(getattr(math, name)) for name in ("exp", "expm1", "erf", "cosh", "tanh")},
    **{name: _total(getattr(math, name)) for name in ("sin", "cos", "tan", "asin", "acos")},
    **{name: _total(getattr(math, name)) for name in ("atan", "asinh", "acosh")},
}
