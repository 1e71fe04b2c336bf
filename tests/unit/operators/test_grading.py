"""Which status a function earns. Each is NumPy's, changed in one way."""

import re

import numpy as np
import pytest

from compatlab.errors import BadInput
from compatlab.operators.table import CHECKS, GPU_LIMIT, LIMITS, OPERATORS, selected
from labs import ROOT
from operator_checks import TYPES, checked


def with_pattern(function, bits, value):
    return lambda x: np.where(x.view(np.uint16) == bits, x.dtype.type(value), function(x))


def without_tail(function, width):
    def faulty(*operands):
        result = function(*operands)
        if result.size > width and result.size % width:
            result.flat[-(result.size % width) :] = 0
        return result

    return faulty


def flushed(x):
    return np.where(np.abs(x) < np.finfo(x.dtype).tiny, x * 0, x)


def in_f32(function):
    return lambda *given: function(*(x.astype(np.float32) for x in given)).astype(given[0].dtype)


def ties_away(x):
    tie = ((x.view(np.uint32) & 0xFFFF) == 0x8000) & np.isfinite(x)
    return np.where(tie, np.nextafter(x, 2 * x), x).astype(TYPES["bf16"])


def as_tf32(x):
    return ((x.view(np.uint32) + 0x1000) & 0xFFFFE000).view(np.float32)


def sum_of_whole_vectors(x, axis):
    return np.take(x, range(x.shape[axis] // 16 * 16 or x.shape[axis]), axis).sum(axis)


def ignoring_strides(x):
    return -x if x.size != 259 else -np.roll(x, 1)


WRONG = {
    "one pattern": ("sqrt", "f16", with_pattern(np.sqrt, 0x4123, 1.6035)),
    "one pattern of a function": ("exp", "f16", with_pattern(np.exp, 0x3001, 1.2)),
    "one pattern a little off": ("exp", "f16", with_pattern(np.exp, 0x3001, 1.145)),
    "one large pattern": ("sin", "f16", with_pattern(np.sin, 0x7001, 0.5)),
    "one small pattern": ("tanh", "bf16", with_pattern(in_f32(np.tanh), 0x3A00, 0)),
    "one denormal": ("negative", "f16", with_pattern(np.negative, 0x0003, 1)),
    "a tail": ("add", "f32", without_tail(np.add, 8)),
    "a tail of a workgroup": ("exp", "f64", without_tail(np.exp, 256)),
    "a tail of booleans": ("isnan", "f32", without_tail(np.isnan, 16)),
    "a tail of integers": ("multiply", "u8", without_tail(np.multiply, 32)),
    "a tail of a sum": ("sum", "f16", sum_of_whole_vectors),
    "a strided operand": ("negative", "i32", ignoring_strides),
    "a tie of round": ("round", "f32", lambda x: np.copysign(np.floor(np.abs(x) + 0.5), x)),
    "a tie of a cast": ("cast", "f32-bf16", ties_away),
    "a cast that keeps its digits": ("cast", "f32-f16", lambda x: x),
    "C's remainder": ("remainder", "i16", np.fmod),
    "C's remainder of floats": ("remainder", "f32", np.fmod),
    "a lost NaN": ("max", "f32", np.fmax.reduce),
    "a lost sign of zero": ("abs", "f32", lambda x: np.where(x < 0, -x, x)),
    "an overflow in softmax": (
        "softmax",
        "f32",
        lambda x, a: np.exp(x) / np.exp(x).sum(a, keepdims=True),
    ),
    "the last of equals": ("argmax", "i8", lambda x, a: x.shape[a] - 1 - np.flip(x, a).argmax(a)),
    "doubled denormals": (
        "add",
        "f32",
        lambda x, y: (x + y) * np.where(abs(x + y) < 1e-38, 2, 1).astype("f"),
    ),
    "a product without NaN": ("matmul", "f16", lambda x, y: np.nan_to_num(x @ y)),
    "a lost term in f64": (
        "std",
        "f64",
        lambda x, a: np.take(x, range(min(x.shape[a], 1024)), a).std(a),
    ),
    "four digits of f64": ("log", "f64", lambda x: np.log(x) * 1.0005),
    "the sign bit of NaN": ("signbit", "f32", lambda x: np.signbit(x) & ~np.isnan(x)),
    "a percent": ("log", "f32", lambda x: np.log(x) * np.float32(1.01)),
}
INACCURATE = {
    "cancellation": ("expm1", "f32", lambda x: np.where(x == 0, x, np.exp(x) - 1)),
    "short of overflow": ("exp2", "f64", lambda x: np.exp(x * np.log(2))),
    "f64 through f32": ("exp", "f64", in_f32(np.exp)),
    "steps in f16": ("exp", "f16", lambda x: np.exp2(x * np.float16(np.log2(np.e)))),
    "a square that overflows": (
        "hypot",
        "f32",
        lambda x, y: np.where(
            np.isinf(x) | np.isinf(y) | (x * y == 0), np.hypot(x, y), np.sqrt(x * x + y * y)
        ),
    ),
    "TF32": ("matmul", "f32", lambda x, y: as_tf32(x.copy()) @ as_tf32(y.copy())),
    "two roundings": ("cast", "f64-f16", lambda x: x.astype(np.float32).astype(np.float16)),
}


@pytest.mark.parametrize("name", WRONG)
def test_a_fault_is_wrong(name):
    record = checked(*WRONG[name])
    assert record.status == "wrong"
    assert record.input and record.got != record.want


@pytest.mark.parametrize("name", INACCURATE)
def test_what_rounding_explains_is_only_inaccurate(name):
    record = checked(*INACCURATE[name])
    assert record.status == "inaccurate", record
    assert record.max_ulp >= 1


def test_the_record_has_the_bad_input_and_says_when_its_place_decides():
    pattern, tail = checked(*WRONG["one pattern"]), checked(*WRONG["a tail"])
    assert (pattern.input, pattern.got, pattern.want) == ("2.568", "1.604", "1.603")
    assert (pattern.max_ulp, pattern.place, tail.place) == (1, "", "element 8 of 9")


def test_a_much_worse_fault_has_another_extent():
    slight = checked("divide", "f32", lambda x, y: x * (1 / y))
    assert slight.extent != checked("divide", "f32", lambda x, y: np.full_like(x * y, 42)).extent


def test_division_may_be_a_little_off_only_on_a_gpu():
    def divide(x, y):
        exact = x / y
        return np.where(np.isfinite(exact) & (np.abs(exact) > 2), np.nextafter(exact, 0), exact)

    assert checked("divide", "f32", divide).status == "wrong"
    assert checked("divide", "f32", divide, on_gpu=True).status == "close"


@pytest.mark.parametrize("op", ["add", "multiply", "less", "pow", "log", "floor"])
def test_flushed_denormals_are_recorded_and_no_failure(op):
    def function(*given):
        result = getattr(np, op)(*map(flushed, given))
        return result if result.dtype == bool else flushed(result)

    record = checked(op, "f32", function)
    assert record.status in ("exact", "close")
    assert "denormals count as zero" in record.open


def test_a_float_beyond_an_integers_range_is_recorded_and_no_failure():
    def saturate(x):
        return np.clip(np.nan_to_num(x), -128, 127).astype(np.int8)

    record = checked("cast", "f32-i8", saturate)
    assert record.status == "exact"
    assert {"nan gives 0", "inf gives 127", "-inf gives -128"} <= set(record.open)


def test_the_plot_shows_where_the_error_is():
    plot = checked(*INACCURATE["cancellation"]).plot
    side = len(plot) // 2
    assert plot[side + 2] > "f" and plot[side + 13] < "4"


def test_the_manual_has_the_limits_that_are_used():
    rows = re.findall(r"(?m)^\| ([1-9]\d*) \|([^|]+)\|", (ROOT / "docs/ops.md").read_text())
    written = [(int(ulp), re.findall(r"`(\w+)`", names)) for ulp, names in rows]
    assert written == [(each.ulp, each.operators.split()) for each in (GPU_LIMIT, *LIMITS)]


def test_the_table_has_every_pair_of_casts():
    assert len(OPERATORS) >= 60
    assert sum(check.op == "cast" for check in CHECKS) == 13 * 12


@pytest.mark.parametrize(
    ("words", "ids"),
    [
        ("exp f16", "exp[f16]"),
        ("exp, LOG and bf16", "exp[bf16] log[bf16]"),
        ("exp f64 or sin f32", "exp[f64] sin[f32]"),
        ("rounding f32 not ceil not floor", "trunc[f32] round[f32]"),
        ("shift u8", "bitwise_left_shift[u8] bitwise_right_shift[u8]"),
        ("cast[bf16-f16]", "cast[bf16-f16]"),
    ],
)
def test_words_choose_operators_and_types(words, ids):
    assert [check.id for check in selected([words])] == [f"ops::{it}" for it in ids.split()]


@pytest.mark.parametrize(
    ("words", "said"), [("sofmax", "did you mean 'softmax'"), ("exp i8", "no check")]
)
def test_words_that_choose_nothing_are_refused(words, said):
    with pytest.raises(BadInput, match=said):
        selected([words])
