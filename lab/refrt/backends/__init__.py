"""The backends by name. Each is one module, imported when it is chosen."""

from __future__ import annotations

import importlib
import os
from functools import cache

from refrt.device import Device, Options
from refrt.errors import UsageError

__all__ = ["BACKENDS", "get_device"]

BACKENDS = {
    "interp": "Interpreter",
    "cpu": "Cpu",
    "opencl": "OpenCl",
    "webgpu": "WebGpu",
    "cuda": "Cuda",
    "metal": "Metal",
}


def get_device(
    name: str | None = None,
    *,
    adapter: str | None = None,
    arch: str | None = None,
    language: str | None = None,
    portable: bool = False,
) -> Device:
    """Open a device, once. What is left out comes from the variables that a cell is given."""
    options = Options(
        adapter or os.environ.get("COMPATLAB_OPT_ADAPTER"),
        arch or os.environ.get("COMPATLAB_OPT_ARCH"),
        language or os.environ.get("COMPATLAB_OPT_LANGUAGE"),
        portable,
    )
    return _open(name or os.environ.get("COMPATLAB_DEVICE") or "cpu", options)


@cache
def _open(name: str, options: Options) -> Device:
    if name not in BACKENDS:
        raise UsageError(f"no device is named {name!r}; choose from {', '.join(BACKENDS)}")
    backend: type[Device] = getattr(importlib.import_module(f"{__name__}.{name}"), BACKENDS[name])
    return backend(options)
