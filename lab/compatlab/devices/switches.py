"""The variables that decide which kernels a GPU runs, and how they round."""

import re
from collections.abc import Mapping
from typing import NamedTuple


class Switch(NamedTuple):
    variable: str
    value: str
    packages: tuple[str, ...] = ()
    """Those that read it. With none, NVIDIA's libraries do, whoever calls them."""
    provokes: bool = False
    """Whether it is likelier to bring a bug out than to repair one."""


_TORCH, _JAX, _TINYGRAD = ("torch", "pytorch"), ("jax",), ("tinygrad",)
_SWITCHES = (
    # Reduced precision
    Switch("NVIDIA_TF32_OVERRIDE", "0"),
    Switch("JAX_DEFAULT_MATMUL_PRECISION", "highest", _JAX),
    Switch("TRITON_F32_DEFAULT", "ieee", ("triton",)),
    Switch("MLX_ENABLE_TF32", "0", ("mlx",)),
    Switch("TC", "0", _TINYGRAD),
    Switch("TORCH_ALLOW_TF32_CUBLAS_OVERRIDE", "1", _TORCH, provokes=True),
    Switch("CUPY_TF32", "1", ("cupy",), provokes=True),
    # Determinism and ordering
    Switch("XLA_FLAGS", "--xla_gpu_deterministic_ops=true", _JAX),
    Switch("TF_DETERMINISTIC_OPS", "1", ("tensorflow",)),
    Switch("CUBLAS_WORKSPACE_CONFIG", ":4096:8"),
    Switch("CUDA_LAUNCH_BLOCKING", "1"),
    # A library's own backends
    Switch("TORCHDYNAMO_DISABLE", "1", _TORCH),
    Switch("TORCH_CUDNN_V8_API_DISABLED", "1", _TORCH),
    Switch("DISABLE_ADDMM_CUDA_LT", "1", _TORCH),
    Switch("PYTORCH_NO_CUDA_MEMORY_CACHING", "1", _TORCH),
    Switch("XLA_FLAGS", "--xla_gpu_autotune_level=0", _JAX),
    Switch("JAX_DISABLE_JIT", "1", _JAX),
    Switch("CUPY_ACCELERATORS", "", ("cupy",)),
    Switch("NOOPT", "1", _TINYGRAD),
)


def gpu_switches(setup: Mapping[str, str], gpu: str, *, is_hunt: bool) -> list[dict[str, str]]:
    """Return a change for each switch that something in a setup reads. `gpu` is its driver.

    Those that the setup already sets are left to be unset, or narrowed down, as any variable is.
    """
    projects = (axis.partition(".")[2] for axis in setup if axis.startswith(("pkg.", "conda.")))
    installed = {re.sub(r"-(cuda|rocm).*", "", each) for each in projects}  # cupy-cuda12x
    return [
        {axis: each.value}
        for each in _SWITCHES
        if each.provokes == is_hunt and (axis := f"env.{each.variable}") not in setup
        if (installed.intersection(each.packages) if each.packages else gpu in ("cuda", "wsl"))
    ]
