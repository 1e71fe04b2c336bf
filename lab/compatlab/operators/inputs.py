"""Chooses the operands of elementwise operators and casts: edges, special values and samples.

Samples come from `random`, whose sequence for a seed is the same in every release of Python.
"""

import math
from collections.abc import Sequence
from functools import cache
from itertools import product
from random import Random

import numpy as np

from compatlab.operators.arrays import Array, numbers, storage, stored
from compatlab.operators.table import Check
from refrt.reference import FORMATS

COMMON = 256
"""The first so many elements are a mix of plain and special values, for the calls of each size."""
SCALARS = 64
"""In the so many elements after those, a second operand has one value."""
_SPECIAL = (0.0, -0.0, 1.0, -1.0, math.inf, -math.inf, math.nan)


def operands(check: Check) -> tuple[Array, ...]:
    """Return each operand's stored elements, all of one length."""
    type = check.types[0]
    if check.op == "cast":
        return (np.concatenate([_singles(type), _edges_of_cast(*check.types)]),)
    if check.op == "signbit":
        return (np.concatenate([_singles(type), stored([-math.nan], type)]),)
    if check.operator.operands == 1:
        return (_singles(type),)
    x, y = _pairs(type)
    form, random = FORMATS[type], Random(check.op)
    if check.op == "where":
        return stored([random.random() < 0.5 for _ in x], "bool"), x, y
    if check.op == "clip":
        low, high = numbers(y, type), np.roll(numbers(y, type), 1)
        swap = low > high
        return x, stored(np.where(swap, high, low), type), stored(np.where(swap, low, high), type)
    if check.op == "copysign":
        return np.append(x, stored([1], type)), np.append(y, stored([-math.nan], type))
    if form.kind == "f":
        return x, y
    if check.op in ("floor_divide", "remainder"):  # these two would trap on most processors
        return x, np.where((y == 0) | ((x == form.min) & (y == -1)), 3, y).astype(y.dtype)
    if check.op == "pow" or check.op.endswith("_shift"):
        counts = np.array([_below(random, 8 if check.op == "pow" else form.bits + 2) for _ in x])
        counts[COMMON : COMMON + SCALARS] = 3
        return x, counts.astype(y.dtype)
    return x, y


def _below(random: Random, end: int) -> int:
    return int(random.random() * end)


def _pick(random: Random, values: Sequence[float]) -> float:
    return values[_below(random, len(values))]


def _held(values: Sequence[float], type: str) -> Array:
    form = FORMATS[type]
    if form.kind == "f":
        return stored([form.nearest(float(each)) for each in values], type)
    return stored([each for each in values if form.min <= each <= form.max], type)


def _plain(random: Random, type: str) -> float:
    """Return a short number, or now and then a special one."""
    kind = FORMATS[type].kind
    if kind != "f":
        return _below(random, 2 if kind == "b" else 21) - (10 if kind == "i" else 0)
    if random.random() < 0.25:
        return _pick(random, _SPECIAL)
    return (_below(random, 65) - 32) / _pick(random, (4, 8, 32))


def _sample(random: Random, type: str) -> float:
    """Return a number from the whole range of the type, or from where functions vary most."""
    form = FORMATS[type]
    sign = -1 if form.min and random.random() < 0.5 else 1
    if form.kind != "f":
        bits = _below(random, 2**32) << 32 | _below(random, 2**32)
        return sign * ((bits & int(form.max)) >> _below(random, form.bits))
    top = math.log2(form.max)
    if random.random() < 0.5:
        return sign * random.random() * _pick(random, (1, 1, 4, 10, top))
    span = _pick(random, (min(24, top), top))
    return sign * math.ldexp(1 + random.random(), math.floor((2 * random.random() - 1) * span))


def _limits(type: str) -> list[float]:
    """Return the edges of the type's range, and its special values."""
    form = FORMATS[type]
    if form.kind != "f":
        half = int(form.max) // 2
        return [0, 1, -1, 2, -2, 3, -3, 7, -7, half, half + 1, form.max - 1, form.max, form.min]
    normal = form.smallest_normal
    sizes = (0.5, 2, 3, 1 + form.epsilon, normal * form.epsilon, normal / 2, normal, form.max)
    return [*_SPECIAL, *(sign * size for size in sizes for sign in (1, -1))]


def _edges(type: str) -> list[float]:
    """Return the ties of rounding, and the places where functions overflow or cancel."""
    form = FORMATS[type]
    sizes: list[float] = [2**n + step for n in range(form.bits) for step in (-1, 0, 1)]
    if form.kind == "f":
        whole = 1 / form.epsilon
        sizes = [n + 0.5 for n in range(8)] + [10.0**n for n in range(-12, 13)] + [1e20, 1e30]
        sizes += [0.5 - form.epsilon / 4, 1 - form.epsilon / 2, whole - 0.5, whole - 1.5, whole + 1]
        sizes += [n * math.pi / 2 for n in range(1, 9)] + [2.0**n for n in (31, 32, 63, 64)]
        ends = (form.max, form.smallest_normal)
        sizes += [math.floor(log(end)) + n for end in ends for log in _LOGS for n in (-1, 0, 1)]
    return [*_limits(type), *(sign * size for size in sizes for sign in (1, -1))]


_LOGS = (math.log, math.log2)


@cache
def _singles(type: str) -> Array:
    form, random = FORMATS[type], Random(type)
    common = _held([_plain(random, type) for _ in range(COMMON)], type)
    if form.kind == "b":
        return common
    if form.bits <= 16:
        every = np.arange(2**form.bits, dtype=f"<u{form.bits // 8}").view(storage(type))
        return np.concatenate([common, every])
    samples = [_sample(random, type) for _ in range(3000 if form.bits == 32 else 1000)]
    return np.concatenate([common, _held([*_edges(type), *samples], type)])


@cache
def _pairs(type: str) -> tuple[Array, Array]:
    form, random = FORMATS[type], Random(f"pairs of {type}")
    pairs = []
    for _ in range(COMMON):
        x = _plain(random, type)
        pairs.append((x, x if random.random() < 0.2 else _plain(random, type)))
    pairs += [(_plain(random, type), min(3, form.max)) for _ in range(SCALARS)]
    pairs += product(numbers(_held(_limits(type), type), type).tolist(), repeat=2)
    if form.kind != "b":
        pairs += [(_sample(random, type), _sample(random, type)) for _ in range(1000)]
        pairs += [(_sample(random, type), _plain(random, type)) for _ in range(200)]
    first, second = zip(*pairs, strict=True)
    return _held(first, type), _held(second, type)


def _edges_of_cast(source: str, target: str) -> Array:
    """Return the target's limits and its ties, each with its neighbours in the source."""
    given, wanted, random = FORMATS[source], FORMATS[target], Random(f"{source} to {target}")
    if given.bits <= 16 or wanted.kind == "b":
        return stored([], source)
    places = [wanted.min, wanted.max, wanted.min - 1, wanted.max + 1]
    if wanted.kind == "f":
        half = wanted.epsilon / 2
        lowest = math.frexp(wanted.smallest_normal)[1] - 1 if given.kind == "f" else 0
        highest = math.frexp(min(wanted.max, given.max))[1] - 1
        exponents = [0, 1, 12, 25, *(lowest + _below(random, highest - lowest) for _ in range(200))]
        for number, exponent in enumerate(exponents):
            odd = [1, 3] if number < 4 else [2 * _below(random, 2 ** (wanted.precision - 1)) + 1]
            places += [math.ldexp(1, exponent) + math.ldexp(n * half, exponent) for n in odd]
        places += [wanted.smallest_normal * half * n for n in (1, 3, 5)]
        places += [math.ldexp(2 - half, highest)] if wanted.bits < 64 else []
    if given.kind != "f":
        return _held([s * int(x) + n for x in places for s in (1, -1) for n in (-1, 0, 1)], source)
    middle = _held([*places, *(-each for each in places)], source)
    with np.errstate(over="ignore"):
        sides = [np.nextafter(middle, middle.dtype.type(end)) for end in (-np.inf, np.inf)]
    return np.concatenate([middle, *sides])
