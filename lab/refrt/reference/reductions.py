"""Reductions and the matrix product, in exact rational arithmetic wherever there is one."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from decimal import Context, Decimal, localcontext
from fractions import Fraction
from itertools import accumulate
from typing import Any, Callable

from refrt.reference.formats import Format

__all__ = ["matmul", "reduction"]

Row = Sequence[Any]


def reduction(name: str, type: Format, row: Row) -> list[float]:
    """Return the result for one row: one number, or for a scan as many as the row has."""
    if name in _CHOOSING:
        return [_CHOOSING[name](row)]
    if type.kind != "f":
        return _COMPUTING[name](row)
    exact = [Fraction(x) if math.isfinite(x) else x for x in row]  # inf and NaN spread as floats
    with localcontext(Context(prec=40)):
        return [type.nearest(each) for each in _COMPUTING[name](exact)]


def matmul(type: Format, rows: Sequence[Row], columns: Sequence[Row]) -> list[float]:
    """Return the product, row by row."""
    finite = [x for line in (*rows, *columns) for x in line if math.isfinite(x)]
    unit = max(x.as_integer_ratio()[1] for x in finite)
    left, right = (
        [[int(Fraction(x) * unit) if math.isfinite(x) else x for x in line] for line in lines]
        for lines in (rows, columns)
    )
    sums = [sum(map(operator.mul, row, column)) for row in left for column in right]
    if type.kind != "f":
        return sums
    return [it if isinstance(it, float) else type.nearest(Fraction(it, unit**2)) for it in sums]


def _decimal(x: Fraction | float) -> Decimal:
    return Decimal(x) if isinstance(x, float) else Decimal(x.numerator) / x.denominator


def _variance(row: Row) -> Any:
    mean = sum(row) / len(row)
    return sum((x - mean) ** 2 for x in row) / len(row)


def _deviation(row: Row) -> Decimal | float:
    variance = _variance(row)
    return variance if isinstance(variance, float) else _decimal(variance).sqrt()


def _softmax(row: Row) -> list[Decimal]:
    peak = max(row)
    weights = [_decimal(x - peak).exp() for x in row]
    total = sum(weights)
    return [weight / total for weight in weights]


_CHOOSING: dict[str, Callable[[Row], Any]] = {
    "max": lambda row: math.nan if any(map(math.isnan, row)) else max(row),
    "min": lambda row: math.nan if any(map(math.isnan, row)) else min(row),
    "argmax": lambda row: row.index(max(row)),
    "argmin": lambda row: row.index(min(row)),
    "all": all,
    "any": any,
}
_COMPUTING: dict[str, Callable[[Row], list[Any]]] = {
    "sum": lambda row: [sum(row)],
    "prod": lambda row: [math.prod(row)],
    "mean": lambda row: [sum(row) / len(row)],
    "var": lambda row: [_variance(row)],
    "std": lambda row: [_deviation(row)],
    "cumulative_sum": lambda row: list(accumulate(row)),
    "cumulative_prod": lambda row: list(accumulate(row, operator.mul)),
    "softmax": _softmax,
}
