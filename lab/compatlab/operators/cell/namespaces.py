"""Adapters for the array API, and for the libraries that follow NumPy's names."""

from __future__ import annotations

import importlib
import importlib.util
import itertools
import os
from typing import Any

from .adapter import (
    LONG_NAMES,
    WITH_AXIS,
    Adapter,
    Declined,
    Values,
    nested,
    packed,
    unpacked,
)

_OLDER_NAMES = {
    **{name: f"arc{name[1:]}" for name in ("asin", "acos", "atan", "asinh", "acosh", "atanh")},
    "atan2": "arctan2",
    "pow": "power",
    "bitwise_invert": "invert",
    "bitwise_left_shift": "left_shift",
    "bitwise_right_shift": "right_shift",
    "cumulative_sum": "cumsum",
    "cumulative_prod": "cumprod",
}
_BINARY = (
    "add subtract multiply divide floor_divide remainder pow copysign nextafter atan2 hypot "
    "logaddexp equal not_equal less less_equal greater greater_equal maximum minimum matmul "
    "bitwise_and bitwise_or bitwise_xor bitwise_left_shift bitwise_right_shift "
    "logical_and logical_or logical_xor"
)


def arguments_of(op: str, keyword: str = "axis") -> str:
    if op in WITH_AXIS:
        return f"x, {keyword}=axis"
    return "x, y, z" if op in ("clip", "where") else "x, y" if op in _BINARY.split() else "x"


class Namespace(Adapter):
    """Any module with the array API's functions, which `setup` imports as `xp`."""

    follows_standard = True
    whole_axis: int | None = None
    elsewhere: dict[str, str] = {}  # noqa: RUF012
    """Functions that are not `xp.NAME`."""
    axis_keyword = "axis"

    def __init__(self, setup: str, device: str) -> None:
        super().__init__(setup, device)
        self.xp = self.names["xp"]
        self.numpy: Any = importlib.util.find_spec("numpy") and importlib.import_module("numpy")
        for type, name in LONG_NAMES.items():
            if found := next(filter(self.has, (f"xp.{name}_", f"xp.{name}")), None):
                self.types[type] = found

    def expression(self, op: str) -> str | None:
        if op == "cast":
            return "xp.astype(x, {dtype})" if self.has("xp.astype") else "x.astype({dtype})"
        spellings = [self.elsewhere.get(op, f"xp.{op}"), f"xp.{_OLDER_NAMES.get(op, op)}"]
        found = next(filter(self.has, spellings), None)
        return found and f"{found}({arguments_of(op, self.axis_keyword)})"

    def array(self, data: bytes, type: str, shape: tuple[int, ...]) -> Any:
        return self.xp.asarray(nested(unpacked(data, type), shape), dtype=self.dtype(type))

    def array_source(self, type: str) -> str:
        return f"xp.asarray({{values}}, dtype={self.types[type]})"

    def show_source(self, type: str) -> str:
        return "xp.reshape(result, (-1,))"

    def device_of(self, result: Any) -> str | None:
        if self.numpy and isinstance(result, (self.numpy.ndarray, self.numpy.generic)):
            return "cpu"
        return str(result.device) if hasattr(result, "device") else None

    def read(self, result: Any, expected: str) -> Values:
        type, shape = self.type_of(result), tuple(map(int, result.shape))
        for convert in ("asarray", "from_dlpack") if self.numpy else ():
            try:
                host = getattr(self.numpy, convert)(result)
            except Exception:  # the standard promises neither way
                continue
            if host.dtype.name == LONG_NAMES[type]:
                return type, shape, host.tobytes()
        number = {"f": float, "b": bool}.get("f" if type == "bf16" else type[0], int)
        values = [number(result[at]) for at in itertools.product(*map(range, shape))]
        return type, shape, packed(values, type)

    def on_host(self, data: bytes, type: str, shape: tuple[int, ...]) -> Any:
        """Return a NumPy array with these very bits. Those of bf16 are given as i16."""
        name = "int16" if type == "bf16" else LONG_NAMES[type]
        return self.numpy.frombuffer(data, name).reshape(shape).copy()


class NumPy(Namespace):
    def __init__(self, device: str) -> None:
        super().__init__("import numpy as xp", device)

    def array(self, data: bytes, type: str, shape: tuple[int, ...]) -> Any:
        return self.on_host(data, type, shape)


class CuPy(Namespace):
    compiles_each_shape = True  # or rather each layout, which takes as long
    follows_standard = False

    def __init__(self, device: str) -> None:
        if device != "cuda":
            raise Declined("CuPy computes on cuda only; add -a device=cuda")
        super().__init__("import cupy as xp\nimport cupyx.scipy.special", device)
        special = {"erf": "erf", "sigmoid": "expit", "softmax": "softmax"}
        self.elsewhere = {op: f"cupyx.scipy.special.{name}" for op, name in special.items()}
        self.elsewhere["rsqrt"] = "cupyx.rsqrt"
        if importlib.util.find_spec("ml_dtypes") and int(self.xp.__version__.split(".")[0]) >= 14:
            self.setup += "\nimport ml_dtypes"
            exec(self.setup, self.names)
            self.types["bf16"] = "ml_dtypes.bfloat16"

    def array(self, data: bytes, type: str, shape: tuple[int, ...]) -> Any:
        return self.xp.asarray(self.on_host(data, type, shape).view(self.dtype(type)))

    def read(self, result: Any, expected: str) -> Values:
        return self.type_of(result), result.shape, result.get().tobytes()

    def device_of(self, result: Any) -> str:
        name = self.xp.cuda.runtime.getDeviceProperties(result.device.id)["name"]
        return f"cuda ({name.decode()})"

    def require_device(self, result: Any) -> None:
        """Its arrays are nowhere else, and asking for the name is slow."""


class Jax(Namespace):
    compiles_each_shape = True
    elsewhere = {  # noqa: RUF012
        "rsqrt": "jax.lax.rsqrt",
        "erf": "jax.lax.erf",
        "sigmoid": "jax.nn.sigmoid",
        "softmax": "jax.nn.softmax",
    }

    def __init__(self, device: str) -> None:
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
        setup = 'import jax\nimport jax.numpy as xp\njax.config.update("jax_enable_x64", True)'
        super().__init__(setup, device)

    def array(self, data: bytes, type: str, shape: tuple[int, ...]) -> Any:
        return self.names["jax"].device_put(self.on_host(data, type, shape).view(self.dtype(type)))

    def view(self, array: Any, view: str) -> Any:
        if view:
            raise NotImplementedError("its arrays have no strides")
        return array

    def device_of(self, result: Any) -> str:
        (device,) = result.devices() if hasattr(result, "devices") else [result.device()]
        return "cpu" if device.platform == "cpu" else f"{device} ({device.device_kind})"


class Torch(Namespace):
    follows_standard = False
    whole_axis = 0
    axis_keyword = "dim"
    elsewhere = {  # noqa: RUF012
        "equal": "xp.eq",
        "max": "xp.amax",
        "min": "xp.amin",
        "bitwise_invert": "xp.bitwise_not",
    }

    def __init__(self, device: str) -> None:
        super().__init__("import torch as xp", device)
        self._place = {"cpu": "cpu", "cuda": "cuda", "metal": "mps"}.get(device, "")
        backend = self.xp.cuda if device == "cuda" else getattr(self.xp.backends, "mps", None)
        if not self._place or not (device == "cpu" or (backend and backend.is_available())):
            raise Declined(f"this build of PyTorch cannot use {device}")

    def expression(self, op: str) -> str | None:
        if op in ("var", "std"):
            return f"xp.{op}(x, dim=axis, unbiased=False)"
        return "x.to({dtype})" if op == "cast" else super().expression(op)

    def array(self, data: bytes, type: str, shape: tuple[int, ...]) -> Any:
        host = self.xp.frombuffer(bytearray(data), dtype=self.dtype(type))
        return host.reshape(shape).to(self._place)

    def array_source(self, type: str) -> str:
        return f'xp.tensor({{values}}, dtype={self.types[type]}, device="{self._place}")'

    def show_source(self, type: str) -> str:
        return "result.flatten().tolist()"

    def read(self, result: Any, expected: str) -> Values:
        import ctypes  # its bridge to NumPy depends on NumPy's release

        host = result.cpu().contiguous()
        data = ctypes.string_at(host.data_ptr(), host.numel() * host.element_size())
        return self.type_of(result), tuple(result.shape), data

    def device_of(self, result: Any) -> str:
        if result.is_cuda:
            return f"cuda ({self.xp.cuda.get_device_name(result.device)})"
        return str(result.device.type)


class Mlx(Namespace):
    follows_standard = False
    elsewhere = {"cumulative_sum": "xp.cumsum", "cumulative_prod": "xp.cumprod"}  # noqa: RUF012

    def __init__(self, device: str) -> None:
        super().__init__("import mlx.core as xp", device)
        backend = getattr(self.xp, device, None)
        if device != "cpu" and not (backend and backend.is_available()):
            raise Declined(f"this build of MLX cannot use {device}")
        self.setup += f"\nxp.set_default_device(xp.{'cpu' if device == 'cpu' else 'gpu'})"
        exec(self.setup, self.names)

    def expression(self, op: str) -> str | None:
        return "x.astype({dtype})" if op == "cast" else super().expression(op)

    def array(self, data: bytes, type: str, shape: tuple[int, ...]) -> Any:
        if type == "bf16":  # exact, and older releases have no `view`
            return self.xp.array(nested(unpacked(data, type), shape), dtype=self.dtype(type))
        return self.xp.array(self.on_host(data, type, shape), dtype=self.dtype(type))

    def array_source(self, type: str) -> str:
        if type in ("f64", "u64"):  # a list would pass through f32 or i64
            host = f'__import__("numpy").array({{values}}, "{LONG_NAMES[type]}")'
            return f"xp.array({host}, dtype={self.types[type]})"
        return f"xp.array({{values}}, dtype={self.types[type]})"

    def show_source(self, type: str) -> str:
        return "result.flatten().tolist()"

    def read(self, result: Any, expected: str) -> Values:
        self.xp.eval(result)  # an exception within the buffer protocol would end the process
        return self.type_of(result), tuple(result.shape), memoryview(result).tobytes()

    def device_of(self, result: Any) -> str:
        return "cpu" if self.xp.default_device() == self.xp.cpu else self.device


def open_library(name: str, device: str) -> Adapter:
    own = {"numpy": NumPy, "cupy": CuPy, "jax": Jax, "torch": Torch, "mlx": Mlx}
    return own[name](device)
