"""A safetensors file of bf16 weights, as Llama 3 ships them. f16 holds each of these exactly."""

import json
import struct
from pathlib import Path

VALUES = [0.5, -8.0, 96.0, 1.25, 0.0078125, -3.0, 0.0]


def write():
    data = b"".join(struct.pack("<f", value)[2:] for value in VALUES)
    entry = {"dtype": "BF16", "shape": [len(VALUES)], "data_offsets": [0, len(data)]}
    header = json.dumps({"weight": entry}).encode().ljust(120)
    path = Path("weights.safetensors").resolve()
    path.write_bytes(struct.pack("<Q", len(header)) + header + data)
    return str(path)


def check(got):
    print(got)
    assert got == VALUES, f"the weights came out as {got}"
