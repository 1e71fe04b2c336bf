"""Tensors. Their bytes stay on the host, and each operation runs at once on their device."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any, Callable

from refrt import ops, shapes
from refrt.backends import get_device
from refrt.device import Device
from refrt.dtypes import DTYPES, DType, f32
from refrt.errors import UsageError
from refrt.kernel import Kernel
from refrt.shapes import Shape
from refrt.value import Value

__all__ = ["Placeholder", "Tensor", "launch"]

_Combine = Callable[[Value, Value], Value]


class Placeholder(bytes):
    """The contents of a tensor that exist only once a program built ahead of time runs."""


def _binary(
    name: str, function: _Combine, *, swap: bool = False
) -> Callable[[Tensor, Tensor | float], Tensor]:
    def method(self: Tensor, other: Tensor | float) -> Tensor:
        if not isinstance(other, Tensor):
            other = Tensor(other, self.dtype, self.device)
        _check_alike(name, self, other)
        return _map(name, function, self.dtype, *((other, self) if swap else (self, other)))

    return method


class Tensor:
    """An immutable array in row-major order. `words` is its bytes, padded to a multiple of four."""

    def __init__(self, values: Any, dtype: DType = f32, device: Device | None = None) -> None:
        self.shape, numbers = shapes.flatten(values)
        self.dtype = dtype
        self.device = device or get_device()
        self.words = _padded(dtype.pack(numbers))

    @classmethod
    def frombytes(
        cls, data: bytes, dtype: DType, shape: Sequence[int], device: Device | None = None
    ) -> Tensor:
        if min(shape, default=0) < 0 or len(data) != math.prod(shape) * dtype.size:
            raise UsageError(f"{len(data)} bytes are not {dtype} of shape {tuple(shape)}")
        return cls.fromwords(_padded(bytes(data)), dtype, tuple(shape), device or get_device())

    @classmethod
    def fromwords(cls, words: bytes, dtype: DType, shape: Shape, device: Device) -> Tensor:
        tensor = cls.__new__(cls)
        tensor.words, tensor.dtype, tensor.shape, tensor.device = words, dtype, shape, device
        return tensor

    def __repr__(self) -> str:
        return f"<Tensor {self.dtype} {self.shape} on {self.device.name}>"

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def tobytes(self) -> bytes:
        if isinstance(self.words, Placeholder):
            raise UsageError("a program that is built ahead of time can't read a tensor's values")
        return self.words[: self.size * self.dtype.size]

    def tolist(self) -> Any:
        return shapes.nest(self.shape, self.dtype.unpack(self.tobytes()))

    def reshape(self, *shape: int) -> Tensor:
        if min(shape, default=0) < 0 or math.prod(shape) != self.size:
            raise UsageError(f"can't reshape {self.shape} to {shape}")
        return self.fromwords(self.words, self.dtype, shape, self.device)

    def bitcast(self, dtype: DType) -> Tensor:
        if dtype.size != self.dtype.size:
            raise UsageError(f"can't bitcast {self.dtype} to {dtype}: their sizes differ")
        return self.fromwords(self.words, dtype, self.shape, self.device)

    def cast(self, dtype: DType) -> Tensor:
        """To a float: nearest, ties to even. Float to integer: truncated, saturated, NaN as 0."""
        if dtype == self.dtype:
            return self
        return _map(f"cast_{self.dtype}", lambda x: ops.convert(x, dtype), dtype, self)

    __add__ = __radd__ = _binary("add", operator.add)
    __mul__ = __rmul__ = _binary("multiply", operator.mul)
    __sub__ = _binary("subtract", operator.sub)
    __rsub__ = _binary("subtract", operator.sub, swap=True)
    maximum = _binary("maximum", ops.maximum)
    minimum = _binary("minimum", ops.minimum)
    _divide = _binary("divide", operator.truediv)
    _divide_into = _binary("divide", operator.truediv, swap=True)

    def __truediv__(self, other: Tensor | float) -> Tensor:
        return self._floats("division")._divide(other)

    def __rtruediv__(self, other: float) -> Tensor:
        return self._floats("division")._divide_into(other)

    def __neg__(self) -> Tensor:
        return _map("negative", ops.negative, self.dtype, self)

    def __abs__(self) -> Tensor:
        return _map("absolute", ops.absolute, self.dtype, self)

    def exp(self) -> Tensor:
        return _map("exp", ops.exp, self.dtype, self._floats("exp"))

    def sum(self, axis: int | None = None, *, keepdims: bool = False) -> Tensor:
        return self._reduce("sum", operator.add, axis, keepdims).cast(self.dtype)

    def max(self, axis: int | None = None, *, keepdims: bool = False) -> Tensor:
        return self._reduce("max", ops.maximum, axis, keepdims).cast(self.dtype)

    def min(self, axis: int | None = None, *, keepdims: bool = False) -> Tensor:
        return self._reduce("min", ops.minimum, axis, keepdims).cast(self.dtype)

    def softmax(self, axis: int = -1) -> Tensor:
        axis = shapes.axis_of(self._floats("softmax").shape, axis)
        if self.size == 0:
            return self
        peak = self._reduce("max", ops.maximum, axis, keepdims=True)
        weights = _map("exp_below", lambda x, top: ops.exp(x - top), f32, self, peak)
        total = weights.sum(axis, keepdims=True)
        return _map("divide", operator.truediv, self.dtype, weights, total)

    def __matmul__(self, other: Tensor) -> Tensor:
        """As in NumPy: leading axes broadcast, and a vector is a row or a column."""
        _check_alike("matmul", self, other)
        left = self.shape if len(self.shape) != 1 else (1, *self.shape)
        right = other.shape if len(other.shape) != 1 else (*other.shape, 1)
        if not left or not right or left[-1] != right[-2]:
            raise UsageError(f"can't multiply matrices of shapes {self.shape} and {other.shape}")
        batch = shapes.broadcast(left[:-2], right[:-2])
        *left_batch, row, across = shapes.strides(left, len(batch) + 2)
        *right_batch, down, column = shapes.strides(right, len(batch) + 2)
        views = [
            ops.View(self.dtype, self.size, (*left_batch, row, 0), across),
            ops.View(self.dtype, other.size, (*right_batch, 0, column), down),
        ]
        shape = (*batch, left[-2], right[-1])
        product = _fold("matmul", operator.add, shape, views, left[-1], self, other)
        columns = other.shape[-1:] if len(other.shape) > 1 else ()
        return product.reshape(*batch, *self.shape[-2:-1], *columns).cast(self.dtype)

    def _floats(self, operation: str) -> Tensor:
        if self.dtype.register != "f32":
            raise UsageError(f"{operation} needs floats, not {self.dtype}: cast first")
        return self

    def _reduce(self, name: str, combine: _Combine, axis: int | None, keepdims: bool) -> Tensor:
        if axis is None:
            total = self.reshape(self.size)._reduce(name, combine, 0, keepdims=False)
            return total.reshape(*[1] * len(self.shape)) if keepdims else total
        axis = shapes.axis_of(self.shape, axis)
        terms = self.shape[axis]
        if terms == 0 and name != "sum":
            raise UsageError(f"an empty axis has no {name}")
        strides = shapes.strides(self.shape, len(self.shape))
        shape = (*self.shape[:axis], 1, *self.shape[axis + 1 :])
        view = ops.View(self.dtype, self.size, strides, strides[axis])
        result = _fold(name, combine, shape, [view], terms, self)
        return result if keepdims else result.reshape(*shape[:axis], *shape[axis + 1 :])


def launch(kernel: Kernel, *inputs: Tensor, device: Device | None = None) -> list[Tensor]:
    """Run a kernel of your own, and give its outputs as flat tensors."""
    device = device or (inputs[0].device if inputs else get_device())
    given = [(tensor.dtype, tensor.size) for tensor in inputs]
    wanted = [(memory.dtype, memory.length) for memory in kernel.inputs]
    if given != wanted:
        raise UsageError(f"{kernel.name} takes the types and lengths {wanted}, not {given}")
    outputs = device.run(kernel, [tensor.words for tensor in inputs])
    return [
        Tensor.fromwords(words, memory.dtype, (memory.length,), device)
        for words, memory in zip(outputs, kernel.outputs)
    ]


def _padded(data: bytes) -> bytes:
    return data + bytes(-len(data) % 4)


def _check_alike(operation: str, left: Tensor, right: Tensor) -> None:
    if left.dtype != right.dtype or left.device is not right.device:
        raise UsageError(f"{operation} needs one dtype and one device, not {left} and {right}")


def _map(name: str, function: Callable[..., Value], dtype: DType, *inputs: Tensor) -> Tensor:
    device = inputs[0].device
    shape = shapes.broadcast(*(tensor.shape for tensor in inputs))
    if 0 in shape:
        return Tensor.fromwords(b"", dtype, shape, device)
    views = [ops.View(x.dtype, x.size, shapes.strides(x.shape, len(shape))) for x in inputs]
    kernel = ops.elementwise(f"{name}_{dtype}", function, shape, views, dtype)
    (words,) = device.run(kernel, [tensor.words for tensor in inputs])
    return Tensor.fromwords(words, dtype, shape, device)


def _fold(
    name: str,
    combine: _Combine,
    shape: Shape,
    views: Sequence[ops.View],
    terms: int,
    *inputs: Tensor,
) -> Tensor:
    """Reduce in 32 bits, a chunk at a time, then reduce the chunks."""
    device, dtype = inputs[0].device, DTYPES[inputs[0].dtype.register]
    if terms == 0 or 0 in shape:
        return Tensor.fromwords(bytes(4 * math.prod(shape)), dtype, shape, device)
    kernel = ops.reduction(f"{name}_{inputs[0].dtype}", combine, shape, views, terms)
    (words,) = device.run(kernel, [tensor.words for tensor in inputs])
    if terms <= ops.CHUNK:
        return Tensor.fromwords(words, dtype, shape, device)
    partial = Tensor.fromwords(words, dtype, (*shape, -(-terms // ops.CHUNK)), device)
    return partial._reduce(name, combine, -1, keepdims=False)
