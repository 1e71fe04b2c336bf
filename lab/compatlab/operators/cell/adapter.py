"""What the cell's program asks of a library, and what most libraries' adapters share."""

from __future__ import annotations

import re
import struct
from collections.abc import Sequence
from typing import Any, Callable

Function = Callable[[Sequence[Any], Any], Any]
"""Takes the operands, and the axis of a reduction."""
Values = tuple[str, Any, bytes]
"""A result's type, its shape if known, and its little-endian elements."""

LONG_NAMES = {"bool": "bool", "bf16": "bfloat16"} | {
    f"{kind[0]}{bits}": f"{kind}{bits}"
    for kind in ("float", "int", "uint")
    for bits in (64, 32, 16, 8)
    if (kind, bits) != ("float", 8)
}
_CODES = dict(zip(LONG_NAMES, "?HdfeqihbQIHB"))
_SCANS = ("cumulative_sum", "cumulative_prod", "softmax")
_REDUCTIONS = ("sum", "prod", "max", "min", "argmax", "argmin", "mean", "var", "std", "all", "any")
WITH_AXIS = (*_REDUCTIONS, *_SCANS)


class Absent(Exception):
    """The library is not installed, or its adapter is incomplete."""


class Declined(Exception):
    """The library cannot compute on the cell's device."""


class Refused(Exception):
    """The library lacks an operator or a type."""


def unpacked(data: bytes, type: str) -> list[Any]:
    if type == "bf16":
        wide = bytearray(2 * len(data))
        wide[2::4], wide[3::4] = data[::2], data[1::2]
        return unpacked(bytes(wide), "f32")
    code = _CODES[type]
    return list(struct.unpack(f"<{len(data) // struct.calcsize(f'<{code}')}{code}", data))


def packed(values: Sequence[Any], type: str) -> bytes:
    if type != "bf16":
        return struct.pack(f"<{len(values)}{_CODES[type]}", *values)
    wide, narrow = packed(values, "f32"), bytearray(2 * len(values))
    narrow[::2], narrow[1::2] = wide[2::4], wide[3::4]
    return bytes(narrow)


def nested(values: list[Any], shape: tuple[int, ...]) -> list[Any]:
    if len(shape) == 1:
        return values
    return [values[start : start + shape[1]] for start in range(0, len(values), shape[1])]


def kind_of_device(description: str) -> str | None:
    """Return the value of the `device` axis that a library's own name for a device means."""
    found = re.search("cuda|metal|mps|opencl|webgpu|interp|cpu", description.lower())
    return found[0].replace("mps", "metal") if found else None


class Adapter:
    """Calls a library through Python source, which a printed script can then repeat."""

    compiles_each_shape = False
    follows_standard = False
    whole_axis: int | None = 0

    def __init__(self, setup: str, device: str) -> None:
        self.setup, self.device = setup, device
        self.names: dict[str, Any] = {}
        try:
            exec(setup, self.names)
        except ModuleNotFoundError as error:
            raise Absent(f"the module {error.name} is not installed; add it with --with") from None
        self.types: dict[str, str] = {}
        """The expression for each type that the library has."""
        self._dtypes: dict[str, Any] = {}
        self._is_watched = False

    def expression(self, op: str) -> str | None:
        """Return an operator's source in terms of `x`, `y`, `z`, `axis` and `{dtype}`, or None."""
        raise NotImplementedError

    def array(self, data: bytes, type: str, shape: tuple[int, ...]) -> Any:
        raise NotImplementedError

    def read(self, result: Any, expected: str) -> Values:
        raise NotImplementedError

    def device_of(self, result: Any) -> str | None:
        """Return where a result was computed, in words that `kind_of_device` reads."""
        raise NotImplementedError

    def array_source(self, type: str) -> str:
        """Return the source of an array, from `{values}` or from `{data}` and `{shape}`."""
        raise NotImplementedError

    def show_source(self, type: str) -> str:
        """Return the source of the flat elements of `result`."""
        return "result.flatten().tolist()"

    def widens(self, result: Any, expected: str) -> bool:
        """Whether `read` gives another type than the result's own, which it cannot tell."""
        return False

    def view(self, array: Any, view: str) -> Any:
        return {"": lambda: array, "step": lambda: array[::2], "transpose": lambda: array.T}[view]()

    def dtype(self, type: str) -> Any:
        if type not in self._dtypes:
            self._dtypes[type] = eval(self.types[type], self.names)
        return self._dtypes[type]

    def has(self, source: str) -> bool:
        """Whether an attribute exists in this release."""
        try:
            eval(source, self.names)
        except (AttributeError, ImportError):
            return False
        return True

    def type_of(self, result: Any) -> str:
        found = next((it for it in self.types if result.dtype == self.dtype(it)), None)
        if found is None:
            raise TypeError(f"the result has the type {result.dtype}")
        return found

    def require_types(self, types: Sequence[str]) -> None:
        for type in types:
            if type not in self.types:
                raise Refused(f"it has no type {type}")

    def operator(self, op: str, types: Sequence[str]) -> tuple[str, Function]:
        self.require_types(types)
        source = self.expression(op)
        if source is None:
            raise Refused(f"it has no {op}")
        source = source.replace("{dtype}", self.types[types[-1]])
        function = eval(f"lambda x, y=None, z=None, *, axis: {source}", self.names)
        return source, lambda operands, axis: function(*operands, axis=axis)

    def dialect(self) -> dict[str, Any]:
        return {
            "setup": self.setup,
            "arrays": {type: self.array_source(type) for type in self.types},
            "shows": {type: self.show_source(type) for type in LONG_NAMES},
            "whole_axis": self.whole_axis,
        }

    def _sample(self) -> Any:
        type = "f32" if "f32" in self.types else next(iter(self.types))
        return type, self.array(bytes(struct.calcsize(f"<{_CODES[type]}") * 2), type, (2,))

    def confirm_device(self) -> str | None:
        """Return the device on which arrays are made, or None if the library does not say."""
        if not self.types:
            raise Absent("the module has none of the array API's types, such as float32")
        found = self.device_of(self._sample()[1])
        if found is None or kind_of_device(found) is None:
            return None
        if kind_of_device(found) != self.device:
            raise Declined(f"the library computes on {found}, not on {self.device}")
        self._is_watched = True
        return found

    def require_device(self, result: Any) -> None:
        found = self.device_of(result) if self._is_watched else None
        if found and kind_of_device(found) not in (None, self.device):
            raise Refused(f"it was computed on {found}")

    def still_works(self) -> bool:
        """Whether the library can still make and read an array, after an exception."""
        try:
            type, array = self._sample()
            self.read(array, type)
        except Exception:
            return False
        return True
