"""Number formats, and rounding to them."""

from __future__ import annotations

import math
from decimal import Decimal
from fractions import Fraction
from typing import Union

__all__ = ["FORMATS", "Format", "Number"]

Number = Union[float, Fraction, Decimal]


class Format:
    """`kind` is f, i, u or b. A float has `precision` significant bits."""

    def __init__(self, name: str, kind: str, bits: int, precision: int = 0) -> None:
        self.name, self.kind, self.bits, self.precision = name, kind, bits, precision
        self.max: float = 1 if kind == "b" else 2 ** (bits - (kind == "i")) - 1
        self.min: float = -self.max - 1 if kind == "i" else 0
        if kind == "f":
            top = 2 ** (bits - precision - 1)
            self.epsilon = 2.0 ** (1 - precision)
            self.smallest_normal = 2.0 ** (2 - top)
            self.max = math.ldexp(2 - self.epsilon, top - 1)
            self.min = -self.max
            self._last_place_of_denormals = 3 - top - precision

    def __repr__(self) -> str:
        return self.name

    def nearest(self, value: Number) -> float:
        """Round to this float format: to nearest, ties to even, and to infinity beyond it."""
        if isinstance(value, float):
            if not (value and math.isfinite(value)):
                return value
            place = max(math.frexp(value)[1] - self.precision, self._last_place_of_denormals)
            digits = round(math.ldexp(value, -place))
        else:
            exact = Fraction(value)
            exponent = exact.numerator.bit_length() - exact.denominator.bit_length()
            exponent += abs(exact) >= Fraction(2) ** exponent
            place = max(exponent - self.precision, self._last_place_of_denormals)
            digits = round(exact / Fraction(2) ** place)
        size = math.ldexp(abs(digits), place) if digits.bit_length() + place <= 1024 else math.inf
        size = size if size <= self.max else math.inf
        return -size if value < 0 else size

    def holding(self, value: int) -> int | None:
        """Return an integer if this format holds it. The standard leaves an overflow open."""
        return value if self.min <= value <= self.max else None


FORMATS = {
    each.name: each
    for each in (
        Format("f64", "f", 64, 53),
        Format("f32", "f", 32, 24),
        Format("f16", "f", 16, 11),
        Format("bf16", "f", 16, 8),
        *(Format(f"{kind}{bits}", kind, bits) for kind in "iu" for bits in (64, 32, 16, 8)),
        Format("bool", "b", 8),
    )
}
