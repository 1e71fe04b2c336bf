"""Chooses the operands of reductions and of the matrix product.

Rows of small whole numbers have one right sum in any order and any type, so they show a term that
is lost. Rows of random floats show the accuracy.
"""

import math
from random import Random

import numpy as np

from compatlab.operators.arrays import Array, rounded, stored
from compatlab.operators.table import Check
from refrt.reference import FORMATS

ROWS = 8
"""The kinds of row. In the first, the last element decides the result."""


def row(check: Check, kind: int, length: int) -> Array:
    type = check.types[0]
    random = Random(f"{kind} {length}")
    if check.op in ("all", "any"):
        values: list[float] = [check.op == "all"] * length
        if kind % 2 == 0:
            values[_place(kind // 2, length)] = check.op != "all"
    elif check.op in ("max", "min", "argmax", "argmin"):
        values = _with_extreme(check, kind, length, random)
    elif check.op in ("prod", "cumulative_prod"):
        values = _factors(type, kind, length, random)
    else:
        values = _terms(check, kind, length, random)
    return rounded(values, type) if FORMATS[type].kind == "f" else stored(values, type)


def matrix(type: str, rows: int, columns: int, *, whole: bool) -> Array:
    """Return a matrix of random floats, or a sparse one whose products no type has to round."""
    random, form = Random(f"{rows} {columns}"), FORMATS[type]
    draws = np.array([random.random() for _ in range(rows * columns)]).reshape(rows, columns)
    if form.kind == "f" and not whole:
        return rounded((2 * draws - 1).ravel(), type).reshape(rows, columns)
    values = np.where(draws < 0.3, 1, np.where(draws > 0.8, -1 if form.min else 0, 0))
    values[-1, :], values[:, -1] = 1, 1
    return stored(values, type)


def _place(kind: int, length: int) -> int:
    return (length - 1, 0, length // 2, length * 3 // 4)[kind % 4]


def _with_extreme(check: Check, kind: int, length: int, random: Random) -> list[float]:
    form, upwards = FORMATS[check.types[0]], check.op.endswith("max")
    # For one kind in two, every element lies on the side of zero that a lazy start would hide.
    shift = -100 if form.min and (kind % 2 == upwards) else 0
    values: list[float] = [shift + 10 + int(random.random() * 80) for _ in range(length)]
    values[_place(kind, length)] = shift + (95 if upwards else 5)
    if kind == 4:
        values[length // 3] = values[-1]  # a tie
    elif kind == 5:
        values[length // 3], values[-1] = form.max, form.min
    elif kind >= 6 and form.kind == "f":
        special = math.nan if kind == 6 and "arg" not in check.op else math.inf
        values[length // 3] = special if upwards else -special
    return values


def _factors(type: str, kind: int, length: int, random: Random) -> list[float]:
    form = FORMATS[type]
    if form.kind == "f" and kind in (3, 4):
        return [1 + (random.random() - 0.5) / 8 for _ in range(length)]
    values: list[float] = [-1 if form.min and random.random() < 0.3 else 1 for _ in range(length)]
    for place in range(4):
        values[_place(kind + place, length)] *= 3 if place == 0 else 2
    if kind >= 6:
        values[length // 3] = math.nan if form.kind == "f" and kind == 6 else 0
    return values


def _terms(check: Check, kind: int, length: int, random: Random) -> list[float]:
    form = FORMATS[check.types[0]]
    if check.op == "softmax":
        values = [int(random.random() * 128) / 16 - 4 for _ in range(length)]
        values[_place(kind, length)] = 4
        if kind == 5:
            values[length // 3] = -math.inf
        return [each + {6: 1000, 7: -1000}.get(kind, 0) for each in values]
    if form.kind == "f" and (kind in (2, 3, 4) or (kind < 2 and check.op in ("var", "std"))):
        return [random.random() if kind == 2 else 8 * random.random() - 4 for _ in range(length)]
    values = [0.0] * length if form.kind == "f" else [0] * length
    for place in (*(int(random.random() * length) for _ in range(36)), 0, length - 1):
        values[place] = (1 + int(random.random() * 3)) * (-1 if form.min and kind % 2 else 1)
    if form.kind == "f" and kind >= 5:
        values[length // 3] = math.nan if kind == 5 or check.op in ("var", "std") else math.inf
        values[-1] = -math.inf if kind == 7 else values[-1]
    return values
