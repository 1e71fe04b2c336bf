"""Tells rounding from error in printed numbers, and measures the distance between them."""

import math
from collections.abc import Sequence
from decimal import Decimal
from typing import NamedTuple

RTOL = 1e-5
"""What a long float32 computation may lose."""
ATOL = 1e-12
"""What float64 leaves where the exact result is zero."""


class Format(NamedTuple):
    """A binary floating-point format."""

    bits: int
    """Of the significand, with the hidden one."""
    max_exponent: int

    def spacing(self, value: float) -> float:
        """Return the unit of the last place at a finite value."""
        return math.ldexp(1, self._exponent(value) - self.bits + 1)

    def nearest(self, value: float) -> float:
        """Round a value to this format, ties to even."""
        if not math.isfinite(value):
            return value
        rounded = round(value / self.spacing(value)) * self.spacing(value)
        overflows = self._exponent(rounded) > self.max_exponent
        return math.copysign(math.inf, value) if overflows else rounded

    def ulps(self, first: float, second: float) -> float:
        """Count the steps of this format between two values. To NaN or infinity it is infinite."""
        first, second = self.nearest(first), self.nearest(second)
        if math.isfinite(first) and math.isfinite(second):
            return abs(self._rank(first) - self._rank(second))
        return 0 if first == second or (math.isnan(first) and math.isnan(second)) else math.inf

    def _exponent(self, value: float) -> int:
        lowest = 1 - self.max_exponent
        return max(math.frexp(value)[1] - 1, lowest) if value else lowest

    def _rank(self, value: float) -> int:
        binades = self._exponent(value) + self.max_exponent - 1
        rank = (binades << self.bits - 1) + int(abs(value) / self.spacing(value))
        return -rank if value < 0 else rank


FORMATS = {
    "f64": Format(53, 1023),
    "f32": Format(24, 127),
    "f16": Format(11, 15),
    "bf16": Format(8, 127),
}


class Tolerance(NamedTuple):
    """`--rtol` and `--atol`. Each one that is given replaces the lab's own rules of its kind."""

    rtol: float | None = None
    atol: float | None = None


class Number(NamedTuple):
    """A number as it was printed."""

    exact: Decimal
    integer: bool
    """It has no point and no exponent."""
    decimals: int = 0
    """How many digits follow the point."""
    scale: float = 0.0
    """The largest magnitude in the array that holds it."""
    residual: bool = False
    """Its label calls it an error or a difference."""

    @classmethod
    def parse(cls, text: str) -> "Number":
        fraction = text.lower().partition("e")[0].partition(".")[2]
        return cls(Decimal(text), text.lstrip("+-").isdigit(), len(fraction))

    @property
    def value(self) -> float:
        return float(self.exact)

    @property
    def last_digit(self) -> float:
        """What one unit of the last printed digit is worth."""
        return float(f"1e{self.exact.as_tuple().exponent}") if self.exact.is_finite() else 0.0

    @property
    def digits(self) -> str:
        """The significant digits, as printed."""
        return "".join(map(str, self.exact.as_tuple().digits))

    def fits(self, dtype: str) -> bool:
        """Whether a value of this format can have been printed so."""
        error = abs(FORMATS[dtype].nearest(self.value) - self.value)
        return error <= self.last_digit / 2 + math.ulp(self.value)


class Gap(NamedTuple):
    """How far two numbers lie apart."""

    first: float
    second: float
    ulps: float | None = None
    """In units of the last place of `dtype`. None if too few digits were printed to tell."""
    dtype: str | None = None

    @property
    def absolute(self) -> float:
        return abs(self.first - self.second)

    @property
    def relative(self) -> float:
        return self.absolute and self.absolute / max(abs(self.first), abs(self.second))

    def __str__(self) -> str:
        if not self.absolute:
            return "the sign of a zero, or digits beyond float64"
        sizes = [f"relative {self.relative:.2g}"] if self.relative < 1 else []
        if self.ulps is not None:
            sizes.append(f"{self.ulps:,} ULP of {self.dtype}")
        size = f"{self.absolute:,.0f}" if 10 <= self.absolute < 1e6 else f"{self.absolute:.2g}"
        return size + (f" ({', '.join(sizes)})" if sizes else "")


def same_value(first: Number, second: Number) -> bool:
    """Whether two spellings mean one number, such as `1.`, `1.0` and `1e+00`."""
    a, b = first.exact, second.exact
    if a.is_nan() or b.is_nan():
        return a.is_nan() and b.is_nan()
    return a == b and a.is_signed() == b.is_signed()


def only_rounding(first: Number, second: Number, tolerance: Tolerance) -> bool:
    """Whether rounding explains the difference between two numbers. Integers are exact."""
    a, b = first.value, second.value
    if not (math.isfinite(a) and math.isfinite(b)):
        return False
    rtol, atol = tolerance
    whole = a.is_integer() and b.is_integer() and (first.integer or second.integer)
    if (first.integer and second.integer) or (whole and not (rtol or atol)):
        return first.exact == second.exact
    if atol is None and _both_near_zero(first, second):
        return True
    allowed = _default_allowance(first, second) if rtol is None else rtol * max(abs(a), abs(b))
    return abs(a - b) <= allowed + (atol or 0.0)


def _default_allowance(first: Number, second: Number) -> float:
    """Return how far two numbers may differ, going by their size and their printed digits."""
    size = max(abs(first.value), abs(second.value))
    if first.value.is_integer() and second.value.is_integer() and size < 2**20:
        return 0.0  # a count, though it is printed as a float
    allowed = RTOL * size
    if not (first.fits("f32") and second.fits("f32")):
        allowed = min(allowed, max(1e-3, 1e-12 * size))  # or an hour is lost in a Unix time
    coarse, fine = sorted((first, second), key=lambda number: -number.last_digit)
    # With fewer digits it is as likely exact, like 0.5, or rounded on purpose, like a price.
    if coarse.decimals >= 3 and len(coarse.digits) >= 3:
        allowed = max(allowed, (coarse.last_digit + fine.last_digit) / 2 * 1.001)
    return allowed


def _both_near_zero(first: Number, second: Number) -> bool:
    """Whether both are small enough, in their context, for the rest to be cancellation.

    Cancellation leaves neither a round number like 1e-15 nor one as tiny as a subnormal.
    """
    nonzero = [number for number in (first, second) if number.value]
    if not nonzero:
        return True
    sizes = [abs(number.value) for number in nonzero]
    residual = first.residual and second.residual
    scale = min(first.scale, second.scale, 100.0)
    if min(sizes) < (1e-36 if residual or scale > ATOL else 1e-20):
        return False
    if residual:
        alike = max(sizes) <= 16 * min(sizes) and max(sizes) < (1e-4 if sizes[1:] else 1e-6)
        return alike or max(sizes) <= ATOL
    digits = min(len(number.digits.rstrip("0")) for number in nonzero)
    if digits >= 3 and abs(first.value - second.value) <= 1e-6 * scale:
        return True
    return digits >= 2 and max(sizes) <= ATOL


def gap_between(first: Number, second: Number) -> Gap:
    """Measure two finite numbers, in ULP too if their digits show which format they had."""
    gap = Gap(first.value, second.value)
    if first.integer or second.integer or not 0 < gap.relative < 1e-3:
        return gap
    narrow = [number for number in (first, second) if number.fits("f32")]
    # With so many digits one does not fit by luck, so that side was computed in float32.
    one_is_narrow = gap.relative > 1e-9 and any(len(number.digits) > 11 for number in narrow)
    dtype = "f32" if narrow[1:] or one_is_narrow else "f64"
    if min(first.last_digit, second.last_digit) > FORMATS[dtype].spacing(first.value) * 10:
        return gap
    return Gap(gap.first, gap.second, FORMATS[dtype].ulps(gap.first, gap.second), dtype)


def largest_error(values: Sequence[float], reference: Sequence[float], dtype: str) -> Gap:
    """Return the value that is most ULP away from its reference, as `first` and `second`.

    Raises ValueError if there are no values, or not as many as the reference has.
    """
    if not values or len(values) != len(reference):
        raise ValueError(f"{len(values)} values can't be held against {len(reference)}")
    ulps = FORMATS[dtype].ulps
    value, right = max(zip(values, reference, strict=True), key=lambda pair: ulps(*pair))
    return Gap(value, right, ulps(value, right), dtype)
