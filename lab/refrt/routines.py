"""Functions from bits to bits, written once in the IR so that no backend needs a math library.

NaN, infinity and denormals are handled as integers, where no driver can flush or assume them away.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cache

from refrt.ir import Instruction, Operand
from refrt.value import Builder, Value

__all__ = ["ARGUMENT", "MAGNITUDE", "SIGN", "is_nan", "trace"]

ARGUMENT = "bits"
SIGN = 0x80000000
MAGNITUDE = 0x7FFFFFFF
_INFINITY = 0x7F800000
_F16_REBIAS = (127 - 15) << 23
# ln 2 in two parts. The first has so few digits that its products with an exponent are exact.
_LN2_HIGH = 355 / 512
_LN2_LOW = math.log(2) - _LN2_HIGH


def is_nan(bits: Value) -> Value:
    return (bits & MAGNITUDE) > _INFINITY


def _shift_to_nearest_even(number: Value, places: Value | int) -> Value:
    below_half = (1 << (places - 1)) - 1
    return (number + below_half + ((number >> places) & 1)) >> places


def bf16_to_f32(bits: Value) -> Value:
    return bits << 16


def f32_to_bf16(bits: Value) -> Value:
    return is_nan(bits).select((bits >> 16) | 0x40, _shift_to_nearest_even(bits, 16))


def f16_to_f32(bits: Value) -> Value:
    magnitude = bits & 0x7FFF
    denormal = (magnitude.convert("f32") * 2.0**-24).bitcast("u32")
    moved = magnitude << 13
    finite = (magnitude < 0x400).select(denormal, moved + _F16_REBIAS)
    return (magnitude < 0x7C00).select(finite, moved | _INFINITY) | ((bits & 0x8000) << 16)


def f32_to_f16(bits: Value) -> Value:
    magnitude = bits & MAGNITUDE
    normal = _shift_to_nearest_even(magnitude - _F16_REBIAS, 13)
    # A denormal drops 14 bits or more, and from 25 on nothing is left.
    places = 126 - (magnitude >> 23)
    places = (places - 14 < 11).select(places, 25)
    denormal = _shift_to_nearest_even((magnitude & 0x7FFFFF) | 0x800000, places)
    finite = (magnitude < 0x38800000).select(denormal, normal)
    number = (magnitude < 0x47800000).select(finite, 0x7C00)
    return is_nan(bits).select(0x7E00, number) | ((bits >> 16) & 0x8000)


def f32_to_i32(bits: Value) -> Value:
    """Truncate, saturate, and take NaN as 0: C leaves the last two undefined."""
    fits = (bits & MAGNITUDE) < 0x4F000000
    number = fits.select(bits, 0).bitcast("f32").convert("i32").bitcast("u32")
    limit = (bits < SIGN).select(MAGNITUDE, SIGN)
    return is_nan(bits).select(0, fits.select(number, limit))


def f32_to_u32(bits: Value) -> Value:
    fits = bits < 0x4F800000
    number = fits.select(bits, 0).bitcast("f32").convert("u32")
    return fits.select(number, (bits <= _INFINITY).select(0xFFFFFFFF, 0))


def exponential(bits: Value) -> Value:
    """e**x as 2**n * e**rest, with rest so small that eight terms of the series are enough."""
    # Beyond 104 every result is 0 or infinite already.
    x = ((bits & MAGNITUDE) < 0x42D00000).select(bits, (bits & SIGN) | 0x42D00000).bitcast("f32")
    bias = 160
    biased = (x * math.log2(math.e) + (bias + 0.5)).convert("u32")
    n = (biased - bias).bitcast("i32").convert("f32")
    rest = x - n * _LN2_HIGH - n * _LN2_LOW
    series = rest * (1 / math.factorial(7))
    for power in range(6, 0, -1):
        series = (series + 1 / math.factorial(power)) * rest
    # 2**n may itself be out of range: half goes into the exponent field, and half is a factor.
    half = biased >> 1
    scaled = (series + 1.0).bitcast("u32") + ((half - bias // 2) << 23)
    factor = (biased - half + (127 - bias // 2)) << 23
    return is_nan(bits).select(bits, (scaled.bitcast("f32") * factor.bitcast("f32")).bitcast("u32"))


_ROUTINES = (bf16_to_f32, f32_to_bf16, f16_to_f32, f32_to_f16, f32_to_i32, f32_to_u32, exponential)


@cache
def trace(name: str) -> tuple[Sequence[Instruction], Operand]:
    """A routine's instructions, which read the register `ARGUMENT`, and where its result is."""
    routine = {function.__name__: function for function in _ROUTINES}[name]
    builder = Builder()
    result = routine(Value(builder, ARGUMENT, "u32"))
    return builder.body, result.operand
