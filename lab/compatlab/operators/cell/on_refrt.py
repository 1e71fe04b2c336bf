"""The adapter for refrt's own backends."""

from __future__ import annotations

from typing import Any

from .adapter import Adapter, Refused, Values

_EXPRESSIONS = {
    "add": "x + y",
    "subtract": "x - y",
    "multiply": "x * y",
    "divide": "x / y",
    "negative": "-x",
    "abs": "abs(x)",
    "exp": "x.exp()",
    "matmul": "x @ y",
    **{name: f"x.{name}(y)" for name in ("maximum", "minimum")},
    **{name: f"x.{name}(axis)" for name in ("sum", "max", "min", "softmax")},
    "cast": "x.cast({dtype})",
}


class Refrt(Adapter):
    compiles_each_shape = True

    def __init__(self, device: str) -> None:
        super().__init__(f'import refrt\ndevice = refrt.get_device("{device}")', device)
        self.types = {type: f"refrt.{type}" for type in ("f32", "f16", "bf16", "i32", "u32")}
        self._name = self.names["device"].describe().name

    def expression(self, op: str) -> str | None:
        return _EXPRESSIONS.get(op)

    def array(self, data: bytes, type: str, shape: tuple[int, ...]) -> Any:
        tensor = self.names["refrt"].Tensor
        return tensor.frombytes(data, self.dtype(type), shape, self.names["device"])

    def array_source(self, type: str) -> str:
        return f"refrt.Tensor({{values}}, {self.types[type]}, device)"

    def show_source(self, type: str) -> str:
        return "result.reshape(result.size).tolist()"

    def view(self, array: Any, view: str) -> Any:
        if view:
            raise Refused("its tensors have no strides")
        return array

    def read(self, result: Any, expected: str) -> Values:
        return self.type_of(result), result.shape, result.tobytes()

    def device_of(self, result: Any) -> str:
        kind = str(result.device.name)
        return kind if kind in ("cpu", "interp") else f"{kind} ({self._name})"


def open_library(name: str, device: str) -> Adapter:
    return Refrt(device)
