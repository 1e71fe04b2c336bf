"""Makes the calls of each check, with the values that refrt expects. Those are computed once."""

import base64
import hashlib
import zlib
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

import numpy as np

from compatlab.cache import Cache
from compatlab.memo import Memo
from compatlab.operators import inputs, rows
from compatlab.operators.arrays import Array, numbers, storage, stored
from compatlab.operators.table import Check
from refrt import reference
from refrt.reference import FORMATS

SIZES = (
    1,
    2,
    3,
    5,
    *(width + n for width in (8, 16, 32, 64, 128, 256, 1024) for n in (-1, 0, 1)),
    4,
)
_ODD_SIZE = 67
_STRIDED_SIZE = 259
_PRODUCTS = ((64, 64, 64), (17, 33, 15), (1, 1, 1), (3, 5, 7), (2, 257, 3), (33, 9, 65))


class Call(NamedTuple):
    operands: tuple[Array, ...]
    """Their stored elements, as the operator sees them."""
    want: Array | None = None
    """Stored elements. None if the standards leave these results open."""
    view: str = ""
    """How the operands lie in memory: densely, or as a `step` or a `transpose` of other arrays."""
    axis: int | None = None
    essential: bool = False
    """Whether it is made even if each shape costs a compilation."""


def in_memory(operand: Array, view: str) -> Array:
    """Return the dense array of which an operand is a view."""
    if view == "step":
        return np.stack([operand, operand[::-1]], axis=1).ravel()
    return operand.T if view == "transpose" else operand


_CALLS: Memo[Check, list[Call]] = Memo()


def calls_of(check: Check, store: Cache) -> list[Call]:
    make = _reducing if check.operator.group == "reductions" else _elementwise
    return _CALLS.get(check, lambda: list(make(check, store)))


def _elementwise(check: Check, store: Cache) -> Iterator[Call]:
    operands = inputs.operands(check)

    def compute() -> list[Any]:
        types = [FORMATS[each] for each in check.types]
        function = reference.cast(*types) if check.op == "cast" else None
        function = function or reference.elementwise(check.op, types[0])
        given = zip(operands, check.operand_types, strict=True)
        return list(map(function, *(numbers(*each).tolist() for each in given)))

    want, is_defined = _expected(check, operands, compute, store)

    def call(places: Array, **details: Any) -> Call:
        return Call(tuple(each[places] for each in operands), want[places], **details)

    defined, undefined = np.flatnonzero(is_defined), np.flatnonzero(~is_defined)
    common = defined[defined < inputs.COMMON]

    def some(size: int) -> Array:
        return np.asarray(common[_draws(size) % len(common)])

    yield call(some(_ODD_SIZE), essential=True)
    yield call(np.resize(defined, -(-len(defined) // 64) * 64), essential=True)
    yield call(some(_STRIDED_SIZE), view="step", essential=True)
    yield call(some(255).reshape(15, 17), view="transpose")
    yield from (call(some(size)) for size in SIZES)
    if len(operands) == 2:
        with_scalar = call(defined[defined >= inputs.COMMON][:33])
        first, second = with_scalar.operands
        if (second == second[0]).all():
            yield with_scalar._replace(operands=(first, second[:1]))
    if len(undefined):  # apart from the others, since a library may refuse them
        spread = undefined[np.linspace(0, len(undefined) - 1, _ODD_SIZE).astype(int)]
        places = np.resize(np.concatenate([undefined[:24], spread[::-1][::2]]), _ODD_SIZE)
        yield call(places, essential=True)._replace(want=None)


@cache
def _draws(size: int) -> Array:
    random = Random(size)
    return np.array([int(random.random() * 2**20) for _ in range(size)])


def _reducing(check: Check, store: Cache) -> Iterator[Call]:
    calls = list(_products(check) if check.op == "matmul" else _reductions(check))
    type = check.types[0]

    def compute() -> list[Any]:
        results: list[Any] = []
        for call in calls:
            first, *others = (numbers(each, type) for each in call.operands)
            if others:
                results += reference.matmul(FORMATS[type], first.tolist(), others[0].T.tolist())
                continue
            lines = np.atleast_2d(first.T if call.axis == 0 else first).tolist()
            each = [reference.reduction(check.op, FORMATS[type], line) for line in lines]
            lines = list(zip(*each, strict=True)) if call.axis == 0 else each
            results += [value for line in lines for value in line]
        return results

    want, _ = _expected(check, [each for call in calls for each in call.operands], compute, store)
    for call in calls:
        shape = _shape_of_result(check, call)
        own, want = np.split(want, [int(np.prod(shape))])
        yield call._replace(want=own.reshape(shape))


def _shape_of_result(check: Check, call: Call) -> tuple[int, ...]:
    shape = call.operands[0].shape
    if check.op == "matmul":
        return shape[0], call.operands[1].shape[1]
    if check.op == "softmax" or check.op.startswith("cumulative"):
        return shape
    return tuple(size for axis, size in enumerate(shape) if axis != call.axis)


def _reductions(check: Check) -> Iterator[Call]:
    def table(length: int) -> Array:
        return np.stack([rows.row(check, kind, length) for kind in range(rows.ROWS)])

    yield Call((table(9),), axis=1, essential=True)
    yield Call((table(_ODD_SIZE).T,), axis=0, essential=True)
    yield Call((table(1025),), axis=1, essential=True)
    yield Call((table(256),), axis=1)
    yield Call((table(33),), axis=1, view="transpose")
    yield Call((rows.row(check, 0, _STRIDED_SIZE),), axis=0, view="step")
    yield from (Call((rows.row(check, 0, size),), axis=0) for size in SIZES)
    yield from (Call((each,), axis=0) for each in table(_ODD_SIZE))


def _products(check: Check) -> Iterator[Call]:
    type = check.types[0]
    for number, (height, terms, width) in enumerate(_PRODUCTS):
        for whole in (True, False) if FORMATS[type].kind == "f" else (True,):
            if FORMATS[type].bits > 8 or terms < 128:
                left = rows.matrix(type, height, terms, whole=whole)
                right = rows.matrix(type, terms, width, whole=whole)
                yield Call((left, right), essential=number < 2)
                if number == 1:
                    yield Call((left, right), view="transpose", essential=True)
    if FORMATS[type].kind == "f":  # with no zero on the right, which a library may skip
        height, terms, width = _PRODUCTS[1]
        special = np.ones((height, terms))
        special[0, -1], special[1, 0], special[2, 1:3] = np.nan, np.inf, (np.inf, -np.inf)
        yield Call((stored(special, type), stored(np.ones((terms, width)), type)), essential=True)


def _expected(
    check: Check, operands: Sequence[Array], compute: Callable[[], list[Any]], store: Cache
) -> tuple[Array, Array]:
    """Return the stored results, and which of them are defined. The cache keeps both."""
    given = hashlib.sha256(b"".join(each.tobytes() for each in operands)).hexdigest()
    key, dtype = ("expected values", _source_hash(), check, given), storage(check.result)
    try:
        data = zlib.decompress(base64.b64decode(store.recall(key)))
    except (TypeError, ValueError, zlib.error):  # absent, or its checksum shows damage
        results = compute()
        want = stored([0 if each is None else each for each in results], check.result)
        data = want.tobytes() + bytes(each is not None for each in results)
        store.remember(key, base64.b64encode(zlib.compress(data, 1)).decode())
    count = len(data) // (dtype.itemsize + 1)
    return np.frombuffer(data, dtype, count), np.frombuffer(data[-count:], bool)


@cache
def _source_hash() -> str:
    sources = [*sorted(Path(reference.__file__).parent.glob("*.py")), Path(__file__)]
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
