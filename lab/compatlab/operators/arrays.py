"""Elements of each type as NumPy holds them. bf16, which it lacks, is held as its 16 bits."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from refrt.reference import FORMATS

Array = NDArray[Any]


def storage(type: str) -> np.dtype[Any]:
    form = FORMATS[type]
    return np.dtype({"bf16": "<u2", "bool": "?"}.get(type, f"<{form.kind}{form.bits // 8}"))


def stored(values: Iterable[float] | Array, type: str) -> Array:
    """Return numbers that the type holds exactly, as they lie in memory."""
    listed = list(values) if isinstance(values, Iterator) else values
    if type == "bf16":
        return np.asarray(np.asarray(listed, "<f4").view("<u4") >> 16, "<u2")
    return np.asarray(listed, storage(type))


def numbers(array: Array, type: str) -> Array:
    """Return the values of stored elements, with every float as f64."""
    if type == "bf16":
        array = (array.astype("<u4") << 16).view("<f4")
    with np.errstate(invalid="ignore"):  # a signalling NaN
        return array.astype(float) if FORMATS[type].kind == "f" else array


def rounded(values: Iterable[float], type: str) -> Array:
    """Return any floats as stored elements of a float type."""
    return stored([FORMATS[type].nearest(float(each)) for each in values], type)


def ranks(values: Array, type: str) -> Array:
    """Return each float's place among all those of its type, so that neighbours differ by one."""
    bits = stored(np.abs(values), type).view(f"<i{FORMATS[type].bits // 8}").astype("i8")
    return np.where(np.signbit(values), -bits, bits)


def operand_text(value: float, type: str) -> str:
    """Return `text_of` an operand. The sign of its NaN is shown, since it may decide a result."""
    return "-nan" if np.isnan(value) and np.signbit(value) else text_of(value, type)


def text_of(value: float, type: str) -> str:
    """Return the fewest digits that are read back as this element."""
    if FORMATS[type].kind != "f":
        return str(bool(value) if type == "bool" and value in (0, 1) else value)
    shorter = (float(f"{value:.{digits}g}") for digits in range(1, 10))
    exact = float(value)
    if exact.is_integer() and abs(exact) < 1e10:
        return repr(exact)
    return repr(next((each for each in shorter if FORMATS[type].nearest(each) == exact), exact))
