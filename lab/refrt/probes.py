"""Capabilities, found by building a kernel, running it and checking what it gives."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import Callable

from refrt.dtypes import DType, bf16, f16, f32, u32
from refrt.errors import CompileError, LaunchError, LoadError
from refrt.kernel import Kernel
from refrt.render import FLOAT_ATOMIC

__all__ = ["NATIVE", "keeps_denormals", "passes"]

_Run = Callable[[Kernel, Sequence[bytes]], list[bytes]]

# Ties in both directions, denormals and the edges of overflow, for both 16-bit types.
_EDGES = [0.0, 1.0, 1 / 3, 65504.0, 65519.0, 65520.0, 3.4e38, 3.39e38, math.inf, math.nan]
_EDGES += [1 + odd * 2.0**-places for places in (8, 11) for odd in (1, 3, 1.001)]
_EDGES += [odd * 2.0**-places for places in (15, 24, 25, 127, 133, 134) for odd in (1, 3, 1.01)]


def _converts(dtype: DType, run: _Run) -> bool:
    values = f32.unpack(f32.pack([*_EDGES, *(-value for value in _EDGES)]))
    kernel = Kernel(f"probe_{dtype}", group_size=len(values))
    given, result = kernel.input(f32, len(values)), kernel.output(u32, len(values))
    narrow = given[kernel.global_id].call(f"f32_to_{dtype}")
    result[kernel.global_id] = narrow.call(f"{dtype}_to_f32")
    (output,) = run(kernel, [f32.pack(values)])
    # As text, NaN equals NaN and 0.0 differs from -0.0.
    return repr(f32.unpack(output)) == repr(dtype.unpack(dtype.pack(values)))


def _adds_atomically(run: _Run) -> bool:
    items = 4
    kernel = Kernel("probe_atomic", group_size=items)
    seen, total = kernel.output(f32, items), kernel.threadgroup(f32, 1)
    with kernel.when(kernel.local_id.equals(0)):
        total[0] = 0.5
    kernel.barrier()
    seen[kernel.local_id] = total.atomic_add(0, 1.0)
    (output,) = run(kernel, [])
    return sorted(f32.unpack(output)) == [0.5 + count for count in range(items)]


NATIVE: dict[str, Callable[[_Run], bool]] = {
    "f16": partial(_converts, f16),
    "bf16": partial(_converts, bf16),
    FLOAT_ATOMIC: _adds_atomically,
}


def passes(feature: str, run: _Run) -> bool:
    try:
        return NATIVE[feature](run)
    except (CompileError, LoadError, LaunchError):
        return False


def keeps_denormals(run: _Run) -> bool:
    """Whether f32 arithmetic reads and gives denormals. Raises if no kernel runs at all."""
    kernel = Kernel("probe_denormals")
    given, result = kernel.input(f32, 3), kernel.output(f32, 3)
    result[0] = given[0] * given[1]
    result[1] = given[2] + given[2]
    result[2] = given[1] + given[1]
    (output,) = run(kernel, [f32.pack([2.0**-126, 0.25, 2.0**-140])])
    *denormals, ordinary = f32.unpack(output)
    if ordinary != 0.5:
        raise LaunchError(f"the device computes 0.25 + 0.25 as {ordinary}")
    return denormals == [2.0**-128, 2.0**-139]
