"""Tells whether processes have opened a GPU, by the device files that they hold on Linux."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Iterable

_DRIVERS = {
    "cuda": re.compile(r"/dev/(?:nvidia\d+|nvhost-gpu|nvgpu/.+)"),
    "rocm": re.compile(r"/dev/kfd"),
    "wsl": re.compile(r"/dev/dxg"),
    "dri": re.compile(r"/dev/(?:dri/renderD\d+|kgsl-3d0|mali0)"),
}


def driver_opened_by(processes: Iterable[int]) -> str | None:
    """Return the kind of driver behind a GPU that one of these processes holds open."""
    held = []
    for folder in (f"/proc/{pid}/fd" for pid in processes):
        with contextlib.suppress(OSError):
            for name in os.listdir(folder):
                with contextlib.suppress(OSError):
                    held.append(os.readlink(f"{folder}/{name}"))
    return next((kind for kind, it in _DRIVERS.items() if any(map(it.fullmatch, held))), None)
