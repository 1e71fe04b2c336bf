"""The strategy that caused the bug: write the cast with C's own types, and trust the compiler."""

import weights

from refrt.backends.cpu import C

CAST = f"""\
  if (global_id < {len(weights.VALUES)}u) {{
    __bf16 weight = ((__bf16 *)in0)[global_id];
    ((_Float16 *)out0)[global_id] = (_Float16)weight;
  }}"""


def source(kernel, native=None):
    return C.header + C().entry(kernel.launch(), CAST)
