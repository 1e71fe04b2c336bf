import math

import hypothesis.extra.numpy as arrays
import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import refrt
from refrt import Tensor, bf16, f16, f32, i32, u32
from refrt.errors import UsageError

seeded = settings(derandomize=True, max_examples=60, deadline=None)


def counting(shape):
    values = np.arange(math.prod(shape), dtype=np.int32).reshape(shape) - 3
    return values, Tensor.frombytes(values.tobytes(), i32, shape, refrt.get_device("interp"))


def assert_equal(tensor, array):
    assert (tensor.shape, tensor.tolist()) == (array.shape, array.tolist())


@seeded
@given(arrays.mutually_broadcastable_shapes(num_shapes=2, min_side=0, max_side=3, max_dims=4))
def test_broadcasting_is_numpys(shapes):
    (a, left), (b, right) = map(counting, shapes.input_shapes)
    assert_equal(left - right, a - b)


@seeded
@given(arrays.mutually_broadcastable_shapes(signature=np.matmul.signature, min_side=0, max_side=3))
def test_matmul_is_numpys(shapes):
    (a, left), (b, right) = map(counting, shapes.input_shapes)
    assert_equal(left @ right, a @ b)


@seeded
@given(arrays.array_shapes(max_side=3), st.integers(0, 5), st.booleans())
def test_reductions_are_numpys(shape, axis, keepdims):
    values, tensor = counting(shape)
    axis %= len(shape)
    assert_equal(tensor.sum(axis, keepdims=keepdims), values.sum(axis, keepdims=keepdims))
    assert_equal(tensor.max(keepdims=keepdims), values.max(keepdims=keepdims))


@seeded
@given(st.lists(st.floats(width=32, allow_nan=False)))
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_numbers_are_stored_as_numpy_stores_them(values):
    for dtype, kind in [(f16, np.float16), (bf16, ml_dtypes.bfloat16), (f32, np.float32)]:
        assert dtype.pack(values) == np.array(values, np.float32).astype(kind).tobytes()


def test_a_plain_number_can_stand_on_either_side():
    x = Tensor([1, 4])
    assert [y.tolist() for y in (2 - x, x - 2, 2 / x, x / 0)] == [
        [1, -2],
        [-1, 2],
        [2, 0.5],
        [math.inf] * 2,
    ]


def test_a_bitcast_keeps_the_bits():
    assert Tensor([1.0]).bitcast(u32).tolist() == [0x3F800000]
    assert Tensor([1.0], bf16).bitcast(f16).tolist() == [1.875]


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: Tensor([[1], [1, 2]]), "rows differ"),
        (lambda: Tensor(["one"]), "'one' does not fit f32"),
        (lambda: Tensor([-1], u32), "-1 does not fit u32"),
        (lambda: Tensor([1], i32) * 0.5, "0.5 does not fit i32"),
        (lambda: Tensor([1, 2]) + Tensor([1, 2, 3]), r"broadcast \(2,\) with \(3,\)"),
        (lambda: Tensor([1]) + Tensor([1], f16), "one dtype"),
        (lambda: Tensor([1], i32) / 2, "needs floats"),
        (lambda: Tensor([1]).bitcast(f16), "sizes differ"),
        (lambda: Tensor([1, 2]).reshape(-1, -2), "can't reshape"),
        (lambda: Tensor([1]).sum(1), "no axis 1"),
        (lambda: Tensor([]).max(), "empty axis"),
        (lambda: Tensor([[1, 2]]) @ Tensor([[1, 2]]), "can't multiply"),
        (lambda: refrt.get_device("tpu"), "no device is named 'tpu'"),
    ],
)
def test_a_mistake_is_named(mistake, message):
    with pytest.raises(UsageError, match=message):
        mistake()
