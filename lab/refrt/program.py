"""Programs compiled ahead of time: record a function's kernels once, then replay them."""

from __future__ import annotations

import base64
import hashlib
import json
import math
from collections.abc import Collection, Sequence
from typing import Any, Callable, NamedTuple

from refrt.backends import get_device
from refrt.cache import write_atomically
from refrt.device import Description, Device, Runner, execute
from refrt.dtypes import DTYPES, DType
from refrt.errors import FileError, UsageError
from refrt.ir import Launch
from refrt.kernel import Kernel
from refrt.ops import words
from refrt.shapes import Shape
from refrt.tensor import Placeholder, Tensor

__all__ = ["Program", "Spec", "build"]

_MAGIC = b"refrt program 1"


class Spec(NamedTuple):
    dtype: DType
    shape: Shape


class _Recorder(Device):
    """Stands in for a device, compiling each kernel and noting its buffers instead of running it.

    Buffers have slots, numbered in the order in which they appear.
    """

    def __init__(self, device: Device) -> None:
        super().__init__(device.options)
        self.name = device.name
        self.device = device
        self.buffers: list[bytes] = []
        self.calls: list[dict[str, Any]] = []

    def describe(self) -> Description:
        return self.device.describe()

    def load(self, binary: bytes, launch: Launch) -> Runner:
        return self.device.load(binary, launch)

    def slot(self, buffer: bytes) -> int:
        for number, known in enumerate(self.buffers):
            if known is buffer:
                return number
        self.buffers.append(buffer)
        return len(self.buffers) - 1

    def run(
        self, kernel: Kernel, inputs: Sequence[bytes], native: Collection[str] | None = None
    ) -> list[bytes]:
        launch = kernel.launch()
        binary = self.device.compile(self.device.source(kernel, native))
        self.load(binary, launch)  # nothing is saved that does not load
        outputs: list[bytes] = [Placeholder(4 * size) for size in launch.outputs]
        reads, writes = ([self.slot(data) for data in side] for side in (inputs, outputs))
        self.calls.append(
            {"launch": launch, "binary": _text(binary), "reads": reads, "writes": writes}
        )
        return outputs


def build(function: Callable[..., Any], inputs: Sequence[Spec], path: str, device: Device) -> None:
    """Compile what `function` does to tensors of these types and shapes, and save it."""
    recorder = _Recorder(device)
    arguments = [
        Tensor.fromwords(Placeholder(4 * words(dtype, math.prod(shape))), dtype, shape, recorder)
        for dtype, shape in inputs
    ]

    def record(tensor: Tensor) -> tuple[int, str, Shape]:
        return recorder.slot(tensor.words), tensor.dtype.name, tensor.shape

    contents: dict[str, Any] = {"device": device.name, "inputs": list(map(record, arguments))}
    result = function(*arguments)
    results = result if isinstance(result, (list, tuple)) else [result]
    if not results or not all(isinstance(tensor, Tensor) for tensor in results):
        raise UsageError(f"a program returns a tensor or several, not {result!r}")
    contents["outputs"] = list(map(record, results))
    contents["calls"] = recorder.calls
    contents["constants"] = [
        (slot, _text(data))
        for slot, data in enumerate(recorder.buffers)
        if not isinstance(data, Placeholder)
    ]
    body = json.dumps(contents).encode()
    try:
        write_atomically(path, b"\n".join([_MAGIC, _digest(body), body]))
    except OSError as error:
        raise FileError(path, error) from None


class Program:
    """A saved program, loaded on its device. On the CPU it needs no compiler.

    The digest catches damage, not malice: a program holds machine code, so run only your own.
    """

    def __init__(self, path: str) -> None:
        try:
            with open(path, "rb") as file:
                magic, digest, body = file.readline(64), file.readline(128), file.read()
        except OSError as error:
            raise FileError(path, error) from None
        if magic.strip() != _MAGIC:
            raise FileError(path, "not a program made by `refrt build`")
        if digest.strip() != _digest(body):
            raise FileError(path, "the program is damaged: its digest does not match")
        self._contents = json.loads(body)
        self.device = get_device(self._contents["device"], portable=True)
        self.inputs = [Spec(DTYPES[name], (*shape,)) for _, name, shape in self._contents["inputs"]]
        self._runners = [
            self.device.load(base64.b64decode(call["binary"]), Launch(*call["launch"]))
            for call in self._contents["calls"]
        ]

    def __call__(self, *inputs: Tensor) -> list[Tensor]:
        given = [Spec(tensor.dtype, tensor.shape) for tensor in inputs]
        if given != self.inputs:
            raise UsageError(f"the program takes {self.inputs}, not {given}")
        slots = {slot: base64.b64decode(text) for slot, text in self._contents["constants"]}
        for (slot, _, _), tensor in zip(self._contents["inputs"], inputs):
            slots[slot] = tensor.words
        for call, runner in zip(self._contents["calls"], self._runners):
            outputs = execute(runner, Launch(*call["launch"]), [slots[n] for n in call["reads"]])
            slots.update(zip(call["writes"], outputs))
        return [
            Tensor.fromwords(slots[slot], DTYPES[name], tuple(shape), self.device)
            for slot, name, shape in self._contents["outputs"]
        ]


def _text(data: bytes) -> str:
    return base64.b64encode(data).decode()


def _digest(body: bytes) -> bytes:
    return hashlib.sha256(body).hexdigest().encode()
