"""refrt's expected values, held against mpmath, ml_dtypes and NumPy."""

import math
from fractions import Fraction
from random import Random

import ml_dtypes
import mpmath
import numpy as np
import pytest

from refrt import reference
from refrt.reference import FORMATS, wide

NUMPY = {"f64": np.float64, "f32": np.float32, "f16": np.float16, "bf16": ml_dtypes.bfloat16}
BY_MPMATH = {
    "exp2": lambda x: 2**x,
    "log2": lambda x: mpmath.log(x, 2),
    "rsqrt": lambda x: 1 / mpmath.sqrt(x),
    "pow": mpmath.power,
    "logaddexp": lambda x, y: max(x, y) + mpmath.log1p(mpmath.exp(-abs(x - y))),
}
BINARY = ("pow", "atan2", "hypot", "logaddexp")
ALSO_IN_NUMPY = (
    "exp expm1 log log2 log10 log1p sqrt sin cos tan asin acos atan sinh cosh tanh asinh acosh "
    "atanh ceil floor trunc round reciprocal sign divide remainder pow atan2 hypot logaddexp "
    "nextafter maximum minimum floor_divide"
)
SPECIAL = [0.0, -0.0, 1.0, -1.0, 0.5, -0.5, 2.0, -3.0, 1e308, -1e308, math.inf, -math.inf, math.nan]


def same(one, other):
    return repr(float(one)) == repr(float(other))


def samples(type, seed, count=60):
    random, form = Random(seed), FORMATS[type]
    top = math.log2(form.max)
    spans = [random.choice([1, 3, 8, top - 1]) for _ in range(count)]
    return [form.nearest(random.choice([1, -1]) * 2 ** random.uniform(-it, it)) for it in spans]


def fraction_of(value):
    sign, digits, exponent, _ = value._mpf_
    return (-1) ** sign * Fraction(int(digits)) * Fraction(2) ** int(exponent)


@pytest.mark.parametrize("type", NUMPY)
@pytest.mark.parametrize("name", wide.FUNCTIONS)
def test_a_function_is_mpmaths_value_rounded_once(name, type):
    form, compared = FORMATS[type], 0
    own, other = reference.elementwise(name, form), BY_MPMATH.get(name) or getattr(mpmath, name)
    for given in zip(*(samples(type, seed) for seed in range(1 + (name in BINARY))), strict=True):
        got = own(*given)
        if got and math.isfinite(got) and (name not in ("erf", "sigmoid") or abs(given[0]) < 1e4):
            with mpmath.workprec(300):
                assert got == form.nearest(fraction_of(other(*map(mpmath.mpf, given)))), given
            compared += 1
    assert compared >= 8


@pytest.mark.parametrize("type", ["f32", "f16", "bf16"])
def test_rounding_is_that_of_numpy_and_ml_dtypes_at_every_tie(type):
    """ml_dtypes rounds an f64 twice, so a 16-bit type is given f32."""
    form = FORMATS[type]
    if form.bits == 16:
        every = np.arange(0, 2**15, 3, dtype=np.uint16)
    else:
        every = np.array([0, 1, 2, 0x7FFFFF, 0x800000, 0x3F800001, 0x7F7FFFFE], np.uint32)
    source = np.float32 if form.bits == 16 else np.float64
    with np.errstate(all="ignore"):
        ties = sum(bits.view(NUMPY[type]).astype(float) / 2 for bits in (every, every + 1))
        ties = np.append(ties, form.max * (1 + form.epsilon / 2 / (2 - form.epsilon))).astype(
            source
        )
        given = np.concatenate([ties, np.nextafter(ties, np.inf), -np.nextafter(ties, 0)])
        wanted = given.astype(NUMPY[type]).astype(float).tolist()
    for value, want in zip(given.tolist(), wanted, strict=True):
        assert same(form.nearest(value), want), value
    for value, want in zip(given.tolist()[::50], wanted[::50], strict=True):
        assert not math.isfinite(value) or form.nearest(Fraction(value)) == want


def test_a_cast_rounds_once_and_leaves_overflow_open():
    def cast(source, target, value):
        return reference.cast(FORMATS[source], FORMATS[target])(value)

    assert cast("i64", "f32", 2**60 + 2**36 + 1) == 2**60 + 2**37  # through f64, it would be 2**60
    assert cast("f64", "bf16", 1 + 2**-8 + 2**-40) == 1 + 2**-7
    assert [cast("f32", "u8", x) for x in (-0.9, 255.9, 256.0, -1.0, math.nan)] == [
        0,
        255,
        *[None] * 3,
    ]
    assert cast("f32", "bool", math.nan) is True


@pytest.mark.parametrize("name", ALSO_IN_NUMPY.split())
def test_special_values_are_numpys(name):
    own, other = reference.elementwise(name, FORMATS["f64"]), getattr(np, name)
    is_binary = getattr(other, "nin", 1) == 2
    for given in [(x, y) for x in SPECIAL for y in SPECIAL] if is_binary else zip(SPECIAL):
        with np.errstate(all="ignore"):
            got, want = own(*given), other(*(np.full(2, x) for x in given))[0]
        if name in ("sign", "maximum", "minimum") and want == 0:
            assert got == 0
        elif got is not None:
            assert same(got, want) or (want and got == pytest.approx(want, rel=1e-15)), given


def test_sums_and_products_are_exact_before_they_are_rounded():
    f32 = FORMATS["f32"]
    assert reference.reduction("sum", f32, [2.0**100, 1.0, -(2.0**100)]) == [1]
    assert reference.reduction("cumulative_sum", f32, [1.0, 2.0**-24, 2.0**-24]) == [
        1,
        1,
        1 + 2**-23,
    ]
    assert reference.matmul(f32, [[2.0**60, 0.5, 2.0**60]], [[1.0, 3.0, -1.0]]) == [1.5]
    assert math.isnan(*reference.reduction("sum", f32, [math.inf, 1.0, -math.inf]))


@pytest.mark.parametrize("name", ["mean", "var", "std", "prod", "max", "argmin", "softmax"])
def test_a_reduction_is_numpys(name):
    row = np.array(samples("f16", 7, 12)) % 5
    want = np.exp(row) / np.exp(row).sum() if name == "softmax" else [getattr(np, name)(row)]
    assert reference.reduction(name, FORMATS["f64"], row.tolist()) == pytest.approx(want, rel=1e-14)
