"""A small tensor runtime that needs only the standard library: compatlab's reference subject."""

from refrt.backends import get_device
from refrt.dtypes import DType, bf16, f16, f32, i32, u32
from refrt.errors import RefrtError
from refrt.kernel import Kernel
from refrt.safetensors import load_safetensors
from refrt.tensor import Tensor, launch

__all__ = [
    "DType",
    "Kernel",
    "RefrtError",
    "Tensor",
    "bf16",
    "f16",
    "f32",
    "get_device",
    "i32",
    "launch",
    "load_safetensors",
    "u32",
]
