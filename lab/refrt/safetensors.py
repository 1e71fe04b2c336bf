"""Reading the safetensors format: a length, a JSON header, then the tensors' bytes."""

from __future__ import annotations

import json
import os
from typing import Any

from refrt.backends import get_device
from refrt.device import Device
from refrt.dtypes import DTYPES
from refrt.errors import FileError
from refrt.tensor import Tensor

__all__ = ["load_safetensors"]


def load_safetensors(
    path: str | os.PathLike[str], device: Device | None = None
) -> dict[str, Tensor]:
    device = device or get_device()
    try:
        with open(path, "rb") as file:
            header, data = _split(file.read())
        tensors = {name: _tensor(name, entry, data, device) for name, entry in header.items()}
        _check_layout([entry["data_offsets"] for entry in header.values()], len(data))
    except (OSError, ValueError) as error:
        raise FileError(path, error) from None
    return tensors


def _split(contents: bytes) -> tuple[dict[str, Any], bytes]:
    end = 8 + int.from_bytes(contents[:8], "little")
    if end > len(contents):
        raise ValueError("not a whole safetensors file: the header runs past its end")
    try:
        header = json.loads(contents[8:end])
    except (ValueError, RecursionError):
        header = None
    if not isinstance(header, dict):
        raise ValueError("not a safetensors file: the header is no JSON object")
    header.pop("__metadata__", None)
    return header, contents[end:]


def _tensor(name: str, entry: Any, data: bytes, device: Device) -> Tensor:
    try:
        dtype, shape, (start, end) = entry["dtype"].lower(), entry["shape"], entry["data_offsets"]
        valid = all(type(number) is int and number >= 0 for number in [start, end, *shape])
    except (AttributeError, KeyError, TypeError, ValueError):
        valid = False
    if not valid:
        raise ValueError(f"tensor {name!r} needs a dtype, a shape and two data_offsets")
    if dtype not in DTYPES:
        raise ValueError(f"tensor {name!r} is {dtype}; refrt reads {', '.join(DTYPES)}")
    if not start <= end <= len(data):
        raise ValueError(f"tensor {name!r} lies outside the file's {len(data)} bytes of data")
    try:
        return Tensor.frombytes(data[start:end], DTYPES[dtype], shape, device)
    except ValueError as error:
        raise ValueError(f"tensor {name!r}: {error}") from None


def _check_layout(spans: list[list[int]], length: int) -> None:
    """The format allows no gap and no overlap."""
    spans = sorted(spans)
    if [0, *(end for _, end in spans)] != [*(start for start, _ in spans), length]:
        raise ValueError("the tensors overlap, or leave some of the data unused")
