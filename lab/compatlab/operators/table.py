"""The operators, the types in which each is checked, and the limits of `close`."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from compatlab.errors import BadInput, unknown
from compatlab.model.operators import check_id

FLOATS = ("f64", "f32", "f16", "bf16")
SIGNED = ("i64", "i32", "i16", "i8")
INTEGERS = (*SIGNED, "u64", "u32", "u16", "u8")
NUMBERS = (*FLOATS, *INTEGERS)
TYPES = (*NUMBERS, "bool")


class Operator(NamedTuple):
    name: str
    group: str
    operands: int
    types: tuple[str, ...]
    result: str | None = None
    """The result's type, if it is not the operands'."""


def _operators() -> Iterator[Operator]:
    comparisons = "less less_equal greater greater_equal"
    logarithms = "exp exp2 expm1 log log2 log10 log1p"
    trigonometry = "sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh"
    for group, operands, types, result, names in (
        ("arithmetic", 2, NUMBERS, None, "add subtract multiply"),
        ("arithmetic", 2, FLOATS, None, "divide"),
        ("arithmetic", 2, NUMBERS, None, "floor_divide remainder pow"),
        ("arithmetic", 1, (*FLOATS, *SIGNED), None, "negative"),
        ("arithmetic", 1, NUMBERS, None, "positive abs sign square"),
        ("arithmetic", 1, FLOATS, None, "reciprocal sqrt rsqrt"),
        ("arithmetic", 2, FLOATS, None, "copysign nextafter"),
        ("maths", 1, FLOATS, None, f"{logarithms} {trigonometry} erf sigmoid"),
        ("maths", 2, FLOATS, None, "atan2 hypot logaddexp"),
        ("rounding", 1, FLOATS, None, "ceil floor trunc round"),
        ("comparisons", 2, TYPES, "bool", "equal not_equal"),
        ("comparisons", 2, NUMBERS, "bool", comparisons),
        ("comparisons", 1, FLOATS, "bool", "isnan isinf isfinite signbit"),
        ("comparisons", 2, NUMBERS, None, "maximum minimum"),
        ("comparisons", 3, NUMBERS, None, "clip"),
        ("comparisons", 3, TYPES, None, "where"),
        ("bits", 2, (*INTEGERS, "bool"), None, "bitwise_and bitwise_or bitwise_xor"),
        ("bits", 1, (*INTEGERS, "bool"), None, "bitwise_invert"),
        ("bits", 2, INTEGERS, None, "bitwise_left_shift bitwise_right_shift"),
        ("bits", 2, ("bool",), None, "logical_and logical_or logical_xor"),
        ("bits", 1, ("bool",), None, "logical_not"),
        ("reductions", 1, NUMBERS, None, "sum prod max min"),
        ("reductions", 1, NUMBERS, "i64", "argmax argmin"),
        ("reductions", 1, FLOATS, None, "mean var std softmax"),
        ("reductions", 1, NUMBERS, None, "cumulative_sum cumulative_prod"),
        ("reductions", 1, ("bool",), None, "all any"),
        ("reductions", 2, NUMBERS, None, "matmul"),
        ("casts", 1, TYPES, None, "cast"),
    ):
        yield from (Operator(name, group, operands, types, result) for name in names.split())


OPERATORS = {each.name: each for each in _operators()}


class Limit(NamedTuple):
    """The largest error that is `close`, in units of the last place of the rounded result."""

    ulp: int
    source: str
    operators: str


_OPENCL = "OpenCL C 3.0, section 7.4"
LIMITS = (
    Limit(2, _OPENCL, "rsqrt"),
    Limit(2, "the two roundings of Python's and NumPy's algorithm", "floor_divide"),
    Limit(4, f"{_OPENCL}: 2 or 3; NumPy's vector code: 4", "exp exp2 expm1 log log2 log10 log1p"),
    Limit(4, _OPENCL, "sin cos asin acos sinh cosh asinh acosh hypot"),
    Limit(5, _OPENCL, "tan atan tanh atanh"),
    Limit(6, _OPENCL, "atan2"),
    Limit(8, "the sum of the limits of its parts", "sigmoid logaddexp"),
    Limit(16, _OPENCL, "pow erf"),
)
GPU_LIMIT = Limit(3, f"{_OPENCL}: 2.5 and 3", "divide reciprocal sqrt")
"""On a CPU these round correctly, as IEEE 754 demands."""
_ULP = {name: limit.ulp for limit in LIMITS for name in limit.operators.split()}


def limit_of(operator: str, on_gpu: bool) -> int | None:
    """Return the limit of an elementwise operator of floats, or None if it must be exact."""
    if on_gpu and operator in GPU_LIMIT.operators.split():
        return GPU_LIMIT.ulp
    return 0 if operator == "remainder" else _ULP.get(operator)


def limit_of_terms(operator: str, terms: int) -> float:
    """Return the limit of a reduction. Rounding errors grow as the root of their number."""
    return float((8 if operator in ("softmax", "var", "std") else 4) + terms**0.5)


class Check(NamedTuple):
    op: str
    types: tuple[str, ...]

    @property
    def id(self) -> str:
        return check_id(self.op, self.types)

    @property
    def operator(self) -> Operator:
        return OPERATORS[self.op]

    @property
    def result(self) -> str:
        return self.operator.result or self.types[-1]

    @property
    def operand_types(self) -> tuple[str, ...]:
        own = (self.types[0],) * self.operator.operands
        return ("bool", *own[1:]) if self.op == "where" else own


CHECKS = (
    *(Check(op.name, (it,)) for op in OPERATORS.values() if op.name != "cast" for it in op.types),
    *(Check("cast", (source, target)) for source in TYPES for target in TYPES if source != target),
)


def selected(words: Iterable[str]) -> list[Check]:
    """Return the checks that `-k` names: those of any operator named, in any type named.

    `or` starts another such choice, and `not` leaves out what the next word names.
    """
    text = " ".join(words).replace(",", " ").casefold()
    chosen = {check for part in re.split(r"\bor\b", text) for check in _chosen(part.split())}
    if not chosen:
        raise BadInput(f"-k {text}: no check has those operators in those types")
    return [check for check in CHECKS if check in chosen]


def _chosen(words: list[str]) -> set[Check]:
    by_type: set[Check] = set()
    by_operator: set[Check] = set()
    left_out: set[Check] = set()
    for before, word in zip(["", *words], words, strict=False):
        if word not in ("and", "not"):
            named = by_type if word in TYPES else by_operator
            (left_out if before == "not" else named).update(_named(word))
    return (by_type or set(CHECKS)) & (by_operator or set(CHECKS)) - left_out


def _named(word: str) -> list[Check]:
    exact = [
        check
        for check in CHECKS
        if word in (check.op, check.operator.group, *check.types, check.id, check.id[5:])
    ]
    if found := exact or [check for check in CHECKS if word in check.op]:
        return found
    raise unknown("operator or type", word, [*OPERATORS, *TYPES])
