"""The strategy that caused the bug: every cast in one library, with bf16 behind a feature macro."""

import refrt
from refrt import ops

# When each language has a bfloat type.
GUARDS = {
    "cpu": "__clang_major__ >= 17 || __GNUC__ >= 13",
    "opencl": "defined(cl_intel_bfloat16_conversions)",
    "cuda": "__CUDA_ARCH__ >= 800",
    "metal": "defined(__HAVE_BFLOAT__)",
}


def cast(source, result, length=6):
    view = ops.View(source, length, [1])
    return ops.elementwise(f"cast_{source}_{result}", lambda x: x, [length], [view], result)


def guarded(dialect, guard):
    always = [cast(refrt.f32, refrt.f16), cast(refrt.f16, refrt.f32)]
    bfloat = [cast(refrt.f32, refrt.bf16), cast(refrt.bf16, refrt.f16)]
    parts = [dialect.prelude(always + bfloat), *map(dialect.function, always)]
    return "\n".join([*parts, f"#if {guard}", *map(dialect.function, bfloat), "#endif\n"])
