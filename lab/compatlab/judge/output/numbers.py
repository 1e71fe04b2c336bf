"""Tells rounding from error in printed numbers, and measures the distance between them."""

import math
from collections.abc import Sequence
from decimal import Decimal
from typing import NamedTuple

RTOL_F32 = 4e-6
"""What a long float32 computation may lose, as a share of its result."""
_RTOL_F64 = 1e-10
_REMAINDER_F32 = 1e-6
"""What float32 leaves where the exact result is zero, as a share of the values that cancelled."""
_REMAINDER_F64 = 1e-12
_LARGEST_SCALE = 100.0
"""Far larger values are as likely of another kind, such as a size or a Unix time."""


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

    @property
    def is_zero(self) -> bool:
        """Whether every digit and sign counts."""
        return self.rtol == 0 and not self.atol


class Number(NamedTuple):
    """A number as it was printed."""

    exact: Decimal
    integer: bool
    """It has no point and no exponent."""
    decimals: int = 0
    """How many digits follow the point."""
    largest_in_array: float | None = None
    """The largest magnitude in the array that holds it, if one does."""
    residual: bool = False
    """Its label calls it an error or a difference."""
    typed: bool = False
    """A person wrote it, and may have left digits out."""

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

    @property
    def is_long(self) -> bool:
        """Whether it has so many digits that it does not fit float32 by luck."""
        return len(self.digits) > 11

    def fits(self, dtype: str) -> bool:
        """Whether a value of this format can have been printed so."""
        error = abs(FORMATS[dtype].nearest(self.value) - self.value)
        return error <= self.last_digit / 2 + math.ulp(self.value)


class Scale(NamedTuple):
    """The largest magnitudes among the floats of an output."""

    any_float: float
    float32: float

    @classmethod
    def of(cls, numbers: Sequence[Number]) -> "Scale":
        narrow = (n for n in numbers if len(n.digits) >= 6 and n.fits("f32"))
        sizes = (max((n.value for n in each), default=0.0) for each in (numbers, narrow))
        return cls(*(min(size, _LARGEST_SCALE) for size in sizes))


class Gap(NamedTuple):
    """How far two numbers lie apart."""

    first: float
    second: float
    ulps: float | None = None
    """In units of the last place of `dtype`. None if too few digits were printed to tell."""
    dtype: str | None = None
    two_formats: bool = False
    """One is a float64, and the other a float32."""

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
        if self.two_formats:
            sizes.append("float64 against float32")
        elif self.ulps is not None:
            sizes.append(f"{self.ulps:,} ULP of {self.dtype}")
        size = f"{self.absolute:,.0f}" if 10 <= self.absolute < 1e6 else f"{self.absolute:.2g}"
        return size + (f" ({', '.join(sizes)})" if sizes else "")


def same_value(first: Number, second: Number) -> bool:
    """Whether two spellings mean one number, such as `1.`, `1.0` and `1e+00`."""
    a, b = first.exact, second.exact
    if a.is_nan() or b.is_nan():
        return a.is_nan() and b.is_nan()
    return a == b and a.is_signed() == b.is_signed()


def only_rounding(
    first: Number, second: Number, tolerance: Tolerance, scales: Sequence[Scale] = ()
) -> bool:
    """Whether rounding explains the difference between two numbers. Integers are exact.

    `scales` are those of the outputs, if the two numbers are errors of the values in them.
    """
    a, b = first.value, second.value
    rtol, atol = tolerance
    if first.integer or second.integer or tolerance.is_zero or not math.isfinite(a - b):
        return False
    if a == b == 0:  # a sign that is left of a small value, or that of an exact zero
        in_array = first.largest_in_array and second.largest_in_array
        return bool(rtol or atol or in_array) or min(first.decimals, second.decimals) >= 3
    if atol is None and (_is_cancellation(first, second) or _is_small_error(a, b, scales)):
        return True
    allowed = _default_allowance(first, second) if rtol is None else rtol * max(abs(a), abs(b))
    return abs(a - b) <= allowed + (atol or 0.0)


def _default_allowance(first: Number, second: Number) -> float:
    """Return how far two floats may differ, going by their size and their printed digits."""
    size = max(abs(first.value), abs(second.value))
    coarse, fine = sorted((first, second), key=lambda number: -number.last_digit)
    is_narrow = first.fits("f32") and second.fits("f32") and size < 2**128
    # Whole numbers are counts, and a price has too few digits to show a float's rounding.
    whole = first.value.is_integer() and second.value.is_integer()
    if whole and size < 2**53 and not (is_narrow and size >= 2**24):
        return 0.0
    if fine.decimals < 3 and fine.last_digit > 4 * FORMATS["f32"].spacing(size):
        return 0.0
    # With many digits, a number does not fit float32 by luck.
    is_narrow = is_narrow or any(n.fits("f32") and n.decimals >= 4 for n in (first, second))
    allowed = size * (RTOL_F32 if is_narrow else _RTOL_F64)
    if coarse.decimals >= 3 and len(coarse.digits) >= 3:  # it was rounded when it was printed
        allowed = max(allowed, (coarse.last_digit + fine.last_digit) / 2 * 1.001)
    return allowed


def _is_cancellation(first: Number, second: Number) -> bool:
    """Whether two elements of arrays differ by no more than the rounding of the largest one.

    Cancellation leaves neither a round number like 1e-15 nor one as tiny as a subnormal.
    """
    scale = min(first.largest_in_array or 0.0, second.largest_in_array or 0.0, _LARGEST_SCALE)
    nonzero = [number for number in (first, second) if number.value]
    digits = max(len(number.digits.rstrip("0")) for number in nonzero)
    smallest = min(abs(number.value) for number in nonzero)
    if digits < 3 or smallest < scale * (1e-18 if digits < 5 else 1e-36):
        return False
    is_narrow = digits >= 5 and all(number.fits("f32") for number in nonzero)
    limit = _REMAINDER_F32 if is_narrow else _REMAINDER_F64
    return abs(first.value - second.value) <= limit * scale


def _is_small_error(first: float, second: float, scales: Sequence[Scale]) -> bool:
    """Whether two errors are both within the rounding of the values that were printed with them."""
    small, large = sorted((abs(first), abs(second)))
    return bool(scales) and all(
        large <= _REMAINDER_F64 * scale.any_float
        or large <= min(_REMAINDER_F32 * scale.float32, 4 * small)
        for scale in scales
    )


def gap_between(first: Number, second: Number) -> Gap:
    """Measure two finite numbers, in ULP too if their digits show which format they had."""
    gap = Gap(first.value, second.value)
    if first.integer or second.integer or not 0 < gap.relative < 1e-3:
        return gap
    narrow = [number for number in (first, second) if number.fits("f32")]
    if gap.relative > _RTOL_F64 and _have_two_formats(first, second):
        return Gap(gap.first, gap.second, FORMATS["f32"].ulps(gap.first, gap.second), "f32", True)
    one_is_narrow = gap.relative > 1e-9 and any(number.is_long for number in narrow)
    dtype = "f32" if narrow[1:] or one_is_narrow else "f64"
    if min(first.last_digit, second.last_digit) > FORMATS[dtype].spacing(first.value) * 10:
        return gap
    return Gap(gap.first, gap.second, FORMATS[dtype].ulps(gap.first, gap.second), dtype)


def _have_two_formats(first: Number, second: Number) -> bool:
    """Whether their digits show that one number is a float64, and the other a float32."""
    coarse, fine = sorted((first, second), key=lambda number: len(number.digits))
    if coarse.typed or not fine.is_long:
        return False
    if not fine.fits("f32"):
        return coarse.fits("f32") and len(coarse.digits) >= 6
    if len(coarse.digits) > 9:
        return not coarse.fits("f32")
    return FORMATS["f32"].nearest(coarse.value) != coarse.value  # as 0.1 is to 0.10000000149011612


def largest_error(values: Sequence[float], reference: Sequence[float], dtype: str) -> Gap:
    """Return the value that is most ULP away from its reference, as `first` and `second`.

    Raises ValueError if there are no values, or not as many as the reference has.
    """
    if not values or len(values) != len(reference):
        raise ValueError(f"{len(values)} values can't be held against {len(reference)}")
    ulps = FORMATS[dtype].ulps
    value, right = max(zip(values, reference, strict=True), key=lambda pair: ulps(*pair))
    return Gap(value, right, ulps(value, right), dtype)
