"""What `refrt run` checks of a program's outputs, on every loop."""

from __future__ import annotations

import math
import random
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from refrt.program import Program, Spec
from refrt.tensor import Tensor

__all__ = ["Checks", "failures"]


class Checks(NamedTuple):
    identity: bool = False
    non_zero: bool = False
    rtol: float = 1e-5
    atol: float = 1e-8
    loops: int = 1
    seed: int = 0


def failures(program: Program, checks: Checks) -> Iterator[str]:
    """Run the program on fresh random inputs for each loop, and say what is wrong."""
    generator = random.Random(checks.seed)
    for loop in range(1, checks.loops + 1):
        inputs = [_random(spec, generator, program) for spec in program.inputs]
        for failure in _judge(inputs, program(*inputs), checks):
            yield f"loop {loop} of {checks.loops}: {failure}"


def _random(spec: Spec, generator: random.Random, program: Program) -> Tensor:
    """No element is near 0, so an output of zeros can't pass for its input."""
    count = range(math.prod(spec.shape))
    if spec.dtype.register == "f32":
        values = [generator.choice((-1, 1)) * generator.uniform(0.5, 2) for _ in count]
    else:
        values = [generator.randint(1, 100) for _ in count]
    return Tensor.frombytes(spec.dtype.pack(values), spec.dtype, spec.shape, program.device)


def _values(tensor: Tensor) -> list[float]:
    return tensor.dtype.unpack(tensor.tobytes())


def _judge(inputs: Sequence[Tensor], outputs: Sequence[Tensor], checks: Checks) -> Iterator[str]:
    for number, output in enumerate(outputs):
        values = _values(output)
        if any(map(math.isnan, values)):
            yield f"output {number} holds NaN"
        if checks.non_zero and not any(values):
            yield f"output {number} is all zeros"
    if checks.identity:
        yield from _mismatches(inputs, outputs, checks)


def _mismatches(
    inputs: Sequence[Tensor], outputs: Sequence[Tensor], checks: Checks
) -> Iterator[str]:
    given, got = ([tensor.shape for tensor in side] for side in (inputs, outputs))
    if given != got:
        yield f"the outputs have shapes {got}, but the inputs {given}"
        return
    for number, (before, after) in enumerate(zip(inputs, outputs)):
        wrong = sum(
            not abs(new - old) <= checks.atol + checks.rtol * abs(old)
            for old, new in zip(_values(before), _values(after))
        )
        if wrong:
            yield f"output {number} differs from its input in {wrong} of {after.size} elements"
