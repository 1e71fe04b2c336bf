"""The adapter for the crate candle-core, on the CPU. `candle.rs` makes the calls."""

from __future__ import annotations

import subprocess
from collections.abc import Sequence
from typing import Any, NamedTuple

from .adapter import LONG_NAMES, Adapter, Declined, Function, Refused, Values
from .namespaces import arguments_of

_TYPES = ("f64", "f32", "f16", "bf16", "i64", "u32", "u8")
_SAME_NAME = (
    "abs sqrt exp log sin cos tanh erf ceil floor round sign add pow maximum minimum matmul "
    "sum mean max min argmax argmin"
)
_METHODS = {name: name for name in _SAME_NAME.split()} | {
    "negative": "neg",
    "square": "sqr",
    "reciprocal": "recip",
    "subtract": "sub",
    "multiply": "mul",
    "divide": "div",
    "equal": "eq",
    "not_equal": "ne",
    "less": "lt",
    "less_equal": "le",
    "greater": "gt",
    "greater_equal": "ge",
    "clip": "clamp",
    "cumulative_sum": "cumsum",
    "cast": "to_dtype",
}
_ARGUMENTS = {"x": "", "x, y": "&y", "x, y, z": "&y, &z", "x, axis=axis": "axis"}


class Operand(NamedTuple):
    type: str
    shape: tuple[int, ...]
    data: bytes
    view: str = ""
    device: str = ""


class Candle(Adapter):
    def __init__(self, device: str) -> None:
        if device != "cpu":
            raise Declined("the lab builds candle for the CPU only")
        super().__init__("", device)
        self.types = {type: f"DType::{type.upper()}" for type in _TYPES}
        self._program: subprocess.Popen[str] | None = None

    def operator(self, op: str, types: Sequence[str]) -> tuple[str, Function]:
        self.require_types(types)
        if op not in _METHODS:
            raise Refused(f"it has no {op}")
        method = _METHODS[op]
        given = self.types[types[-1]] if op == "cast" else _ARGUMENTS[arguments_of(op)]
        code = f"x.{method}({given})?"
        return code, lambda operands, axis: self._call(method, types[-1], axis or 0, operands)

    def _call(self, method: str, target: str, axis: int, operands: Sequence[Operand]) -> Operand:
        if self._program is None:
            pipe = subprocess.PIPE
            self._program = subprocess.Popen(["rust-program"], stdin=pipe, stdout=pipe, text=True)
        assert self._program.stdin and self._program.stdout
        words = [
            f"{each.type}:{','.join(map(str, each.shape))}:{each.view}:{each.data.hex()}"
            for each in operands
        ]
        print(method, target, axis, *words, file=self._program.stdin, flush=True)
        kind, _, rest = self._program.stdout.readline().strip().partition(" ")
        if not kind:
            status, self._program = self._program.wait(), None
            raise RuntimeError(f"candle ended with the status {status}")
        if kind == "panic" and rest.startswith("not yet implemented"):
            raise NotImplementedError(rest)
        if kind in ("error", "panic"):
            raise RuntimeError(rest if kind == "error" else f"panic: {rest}")
        device, _, data = rest.partition(" ")
        return Operand(kind, (), bytes.fromhex(data), device=device)

    def array(self, data: bytes, type: str, shape: tuple[int, ...]) -> Operand:
        return Operand(type, shape, data)

    def view(self, array: Operand, view: str) -> Operand:
        return array._replace(view=view)

    def read(self, result: Operand, expected: str) -> Values:
        return result.type, None, result.data

    def device_of(self, result: Operand) -> str:
        return result.device or self._call("abs", result.type, 0, [result]).device

    def dialect(self) -> dict[str, Any]:
        array = "Tensor::from_vec(vec![{values}], {shape}, &Device::Cpu)?.to_dtype(%s)?"
        show = "result.flatten_all()?.to_dtype(DType::{0})?.to_vec1::<{1}>()?"
        wide = {type: "f64" if "f" in type else "i64" for type in LONG_NAMES}
        return {
            "language": "rust",
            "setup": "use candle_core::{DType, Device, Result, Tensor};\n\n"
            "fn main() -> Result<()> {",
            "arrays": {type: array % name for type, name in self.types.items()},
            "shows": {type: show.format(name.upper(), name) for type, name in wide.items()},
        }


def open_library(name: str, device: str) -> Adapter:
    return Candle(device)
