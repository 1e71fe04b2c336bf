"""The kernel IR: plain data that every backend reads.

It holds only what the poorest target, WGSL, can say. All memory is 32-bit words, registers are
f32, i32, u32 or bool, and there are no pointers. An operand is a register's name, a memory's name
or a u32 literal.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Union

__all__ = ["Instruction", "Launch", "Operand", "walk"]

Operand = Union[str, int]


class Instruction(NamedTuple):
    """`result: type = op(*args)`. `variant` is the operands' type, or the routine of a `call`.

    values   add sub mul div mod and or xor shl shr lt le eq select convert bitcast call
    memory   load store atomic_add barrier
    control  variable assign when loop (the last two have a body)
    """

    op: str
    variant: str
    args: Sequence[Operand]
    result: str = ""
    type: str = ""
    body: Sequence[Instruction] = ()


class Launch(NamedTuple):
    """All that a backend must know to run a compiled kernel. Sizes count words.

    The buffers are `in0`, `in1`, ..., then `out0`, ...; threadgroup memory is `shared0`, ...
    A kernel is `cooperative` if its work-items meet, at a barrier or in an atomic.
    """

    name: str
    groups: int
    group_size: int
    inputs: Sequence[int]
    outputs: Sequence[int]
    shared: Sequence[int]
    cooperative: bool

    def buffer_names(self) -> list[str]:
        inputs = [f"in{index}" for index in range(len(self.inputs))]
        return inputs + [f"out{index}" for index in range(len(self.outputs))]

    def shared_sizes(self) -> dict[str, int]:
        return {f"shared{index}": words for index, words in enumerate(self.shared)}


def walk(body: Sequence[Instruction]) -> Iterator[Instruction]:
    """Every instruction, nested ones included."""
    for instruction in body:
        yield instruction
        yield from walk(instruction.body)
