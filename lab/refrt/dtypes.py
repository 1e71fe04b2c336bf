"""Element types, and their bytes on the host."""

from __future__ import annotations

import math
import struct
from collections.abc import Sequence
from typing import NamedTuple

from refrt.errors import UsageError

__all__ = ["DTYPES", "DType", "bf16", "f16", "f32", "i32", "u32"]


class DType(NamedTuple):
    """How an element is stored. Kernels compute on it in the type `register`."""

    name: str
    size: int
    register: str
    code: str

    def __repr__(self) -> str:
        return self.name

    def pack(self, values: Sequence[float]) -> bytes:
        """Little-endian bytes. Floats round to nearest, ties to even, and may become infinite."""
        return b"".join(map(self._pack_one, values))

    def unpack(self, data: bytes) -> list[float]:
        if self == bf16:
            data = b"".join(b"\0\0" + data[at : at + 2] for at in range(0, len(data), 2))
        return [value for (value,) in struct.iter_unpack(self.code, data)]

    def _pack_one(self, value: float) -> bytes:
        try:
            data = struct.pack(self.code, value)
        except (OverflowError, struct.error, TypeError):
            if self.register != "f32" or not isinstance(value, (int, float)):
                raise UsageError(f"{value!r} does not fit {self.name}") from None
            data = struct.pack(self.code, math.inf if value > 0 else -math.inf)
        if self != bf16:
            return data
        bits = int.from_bytes(data, "little")
        rounded = 0x7FC0 if math.isnan(value) else (bits + 0x7FFF + (bits >> 16 & 1)) >> 16
        return rounded.to_bytes(2, "little")


f32 = DType("f32", 4, "f32", "<f")
f16 = DType("f16", 2, "f32", "<e")
bf16 = DType("bf16", 2, "f32", "<f")
i32 = DType("i32", 4, "i32", "<i")
u32 = DType("u32", 4, "u32", "<I")

DTYPES = {dtype.name: dtype for dtype in (f32, f16, bf16, i32, u32)}
