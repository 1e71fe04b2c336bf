"""Shapes: broadcasting, strides, and nested lists."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from refrt.errors import UsageError

__all__ = ["Shape", "axis_of", "broadcast", "flatten", "nest", "strides"]

Shape = tuple[int, ...]


def broadcast(*shapes: Shape) -> Shape:
    rank = max(map(len, shapes))
    result = []
    for sizes in zip(*((1,) * (rank - len(shape)) + shape for shape in shapes)):
        stretched = set(sizes) - {1}
        if len(stretched) > 1:
            raise UsageError(f"can't broadcast {' with '.join(map(str, shapes))}")
        result.append(stretched.pop() if stretched else 1)
    return tuple(result)


def strides(shape: Shape, rank: int) -> list[int]:
    """Row-major strides with leading axes added up to `rank`; 0 along axes that can stretch."""
    own = [0 if size == 1 else math.prod(shape[axis + 1 :]) for axis, size in enumerate(shape)]
    return [0] * (rank - len(shape)) + own


def axis_of(shape: Shape, axis: int) -> int:
    if not -len(shape) <= axis < len(shape):
        raise UsageError(f"shape {shape} has no axis {axis}")
    return axis % len(shape)


def flatten(values: Any) -> tuple[Shape, list[float]]:
    if not isinstance(values, (list, tuple, range)):
        return (), [values]
    parts = [flatten(part) for part in values]
    inner = {shape for shape, _ in parts} or {()}
    if len(inner) > 1:
        raise UsageError(f"rows differ in shape: {sorted(inner)}")
    return (len(parts), *inner.pop()), [number for _, numbers in parts for number in numbers]


def nest(shape: Shape, values: Sequence[float]) -> Any:
    if not shape:
        return values[0]
    step = math.prod(shape[1:])
    return [nest(shape[1:], values[row * step : (row + 1) * step]) for row in range(shape[0])]
