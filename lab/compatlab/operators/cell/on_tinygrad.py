"""The adapter for tinygrad, from 0.9 on."""

from __future__ import annotations

import importlib
import importlib.util
import os
import platform
import sys
from typing import Any

from .adapter import LONG_NAMES, WITH_AXIS, Adapter, Declined, Values
from .namespaces import arguments_of

_BACKENDS = {"cpu": ("CLANG", "CPU"), "opencl": ("GPU", "CL")}
_METHODS = {
    "subtract": "sub",
    "multiply": "mul",
    "divide": "div",
    "negative": "neg",
    "floor_divide": "__floordiv__",
    "remainder": "__mod__",
    "bitwise_xor": "__xor__",
    "bitwise_invert": "bitwise_not",
    "bitwise_left_shift": "lshift",
    "bitwise_right_shift": "rshift",
    "cumulative_sum": "cumsum",
    "cumulative_prod": "cumprod",
}
_SYMBOLS = {
    "add": "+",
    "subtract": "-",
    "multiply": "*",
    "divide": "/",
    "matmul": "@",
    "floor_divide": "//",
    "remainder": "%",
    "bitwise_xor": "^",
}
_COMPARISONS = {"equal": "==", "not_equal": "!=", "less": "<", "greater": ">"}
_COMPARISONS |= {"less_equal": "<=", "greater_equal": ">="}


class Tinygrad(Adapter):
    compiles_each_shape = True

    def __init__(self, device: str) -> None:
        if device == "webgpu":
            _find_dawn()
        super().__init__("from tinygrad import Tensor, dtypes", device)
        self._tinygrad = tinygrad = importlib.import_module("tinygrad")
        wanted = _BACKENDS.get(device, (device.upper(),))
        self._backend = next((it for it in wanted if it in tinygrad.Device._devices), "")
        if not self._backend:
            raise Declined(f"this release of tinygrad has no backend for {device}")
        try:  # or it would try every backend, and hide the real error
            tinygrad.Device.DEFAULT = self._backend
        except AttributeError:
            tinygrad.helpers.DEV.value = self._backend
        self._name = getattr(tinygrad.Device[self._backend], "device_name", "").strip()
        if self._name and self._name != os.environ.get("COMPATLAB_DEVICE_NAME", self._name):
            raise Declined(f"tinygrad takes {self._name}, which is not the cell's device")
        self.types = {type: f"dtypes.{name}" for type, name in LONG_NAMES.items()}

    def expression(self, op: str) -> str | None:
        method = _METHODS.get(op, op)
        if op in _COMPARISONS:
            return f"x {_COMPARISONS[op]} y"
        if not self.has(f"Tensor.{method}"):
            return None
        if op in _SYMBOLS:
            return f"x {_SYMBOLS[op]} y"
        if op in WITH_AXIS:
            return f"x.{method}(axis{', correction=0' if op in ('var', 'std') else ''})"
        return "x.cast({dtype})" if op == "cast" else f"x.{method}({arguments_of(op)[3:]})"

    def array(self, data: bytes, type: str, shape: tuple[int, ...]) -> Any:
        flat = self.names["Tensor"](data, dtype=self.dtype(type), device=self._backend)
        return flat.reshape(shape).realize()

    def array_source(self, type: str) -> str:
        rest = f'dtype={self.types[type]}, device="{self._backend}"'
        if type == "bf16":  # from a list, it would be cast by a kernel
            return f"Tensor({{data}}, {rest}).reshape({{shape}})"
        return f"Tensor({{values}}, {rest})"

    def show_source(self, type: str) -> str:
        widened = ".realize().float()" if type in ("f16", "bf16") else ""
        return f"result{widened}.flatten().tolist()"

    def read(self, result: Any, expected: str) -> Values:
        return self.type_of(result), tuple(result.shape), bytes(result._data())

    def device_of(self, result: Any) -> str | None:
        if result.device is None:  # a constant
            return None
        kinds = (kind for kind, names in _BACKENDS.items() if result.device in names)
        kind = next(kinds, str(result.device).lower())
        return f"{kind} ({self._name})" if self._name else kind


def _find_dawn() -> None:
    found = importlib.util.find_spec("pydawn")
    if not (found and found.submodule_search_locations):
        raise Declined("tinygrad needs Dawn for webgpu; add --with dawn-python")
    name = f"libwebgpu_dawn_{platform.machine()}.{'dylib' if sys.platform == 'darwin' else 'so'}"
    os.environ["WEBGPU_PATH"] = os.path.join(found.submodule_search_locations[0], "lib", name)


def open_library(name: str, device: str) -> Adapter:
    return Tinygrad(device)
