"""Compile the cast for the phone in the report. That needs no sysroot and no emulator."""

import sys

import unprobed
import weights

import refrt
from refrt import ops
from refrt.backends.cpu import C, Compiler

AARCH64 = 183  # in an ELF header

length = len(weights.VALUES)
view = ops.View(refrt.bf16, length, [1])
kernel = ops.elementwise("cast_bf16_f16", lambda x: x, [length], [view], refrt.f16)
# No probe can run for another machine, so refrt uses no native type.
source = unprobed.source(kernel) if sys.argv[1:] == ["naive"] else C().render(kernel)

binary = Compiler("--target=aarch64-linux-android24").compile(source, link=False)
machine = int.from_bytes(binary[18:20], "little")
assert binary.startswith(b"\x7fELF") and machine == AARCH64, "the result is no aarch64 object"
print(f"compiled {len(binary)} bytes for aarch64-linux-android24")
