"""Writing a kernel: buffers, threadgroup memory, control flow, barriers and atomics."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from refrt.dtypes import DType
from refrt.errors import UsageError
from refrt.ir import Instruction, Launch, walk
from refrt.value import Builder, Number, Value

__all__ = ["MAX_GROUP_SIZE", "Kernel", "Memory", "Variable"]

# WebGPU's guaranteed limits, so that a kernel which builds here is valid on every backend.
MAX_GROUP_SIZE = 256
MAX_SHARED_WORDS = 4096


class Memory:
    """An array of 32-bit elements: a buffer, or memory that one threadgroup shares."""

    def __init__(self, builder: Builder, name: str, dtype: DType, length: int) -> None:
        if dtype.size != 4 or length < 1:
            raise UsageError(f"memory holds one or more f32, i32 or u32, not {length} of {dtype}")
        self._builder = builder
        self.name = name
        self.dtype = dtype
        self.length = length

    def __getitem__(self, index: Number) -> Value:
        word = self._builder.emit("load", "u32", (self.name, self._index(index)), "u32")
        return word.bitcast(self.dtype.name)

    def __setitem__(self, index: Number, number: Number) -> None:
        word = self._stored(number).bitcast("u32")
        self._builder.emit("store", "u32", (self.name, self._index(index), word.operand))

    def atomic_add(self, index: Number, number: Number) -> Value:
        """Add to one element, indivisibly, and give the value that it had before."""
        type = "f32" if self.dtype.name == "f32" else "u32"
        args = (self.name, self._index(index), self._stored(number).bitcast(type).operand)
        return self._builder.emit("atomic_add", type, args, type).bitcast(self.dtype.name)

    def _index(self, index: Number) -> str | int:
        if isinstance(index, int) and not 0 <= index < self.length:
            raise UsageError(f"index {index} is outside {self.name}, of length {self.length}")
        return self._builder.value(index, "u32").operand

    def _stored(self, number: Number) -> Value:
        if self.name.startswith("in"):
            raise UsageError(f"{self.name} is an input, which a kernel can't write")
        return self._builder.value(number, self.dtype.name)


class Variable(Value):
    """A register that can change, so that it carries a value out of a loop or a branch."""

    def assign(self, number: Number) -> None:
        value = self.builder.value(number, self.type)
        self.builder.emit("assign", self.type, (self.operand, value.operand))


class Kernel(Builder):
    """A program that `groups` threadgroups of `group_size` work-items each run once."""

    def __init__(self, name: str, *, groups: int = 1, group_size: int = 1) -> None:
        super().__init__()
        if not (name.isidentifier() and name.isascii()):
            raise UsageError(f"{name!r} can't name a kernel: it is no identifier")
        if not 1 <= group_size <= MAX_GROUP_SIZE:
            raise UsageError(f"a threadgroup has 1 to {MAX_GROUP_SIZE} work-items: {group_size}")
        if not 1 <= groups * group_size < 2**31:
            raise UsageError(f"a kernel can't run {groups} groups of {group_size} work-items")
        self.name = name
        self.groups = groups
        self.group_size = group_size
        self.inputs: list[Memory] = []
        self.outputs: list[Memory] = []
        self.shared: list[Memory] = []
        self.global_id = Value(self, "global_id", "u32")
        self.local_id = Value(self, "local_id", "u32")

    def input(self, dtype: DType, length: int) -> Memory:
        return self._declare(self.inputs, "in", dtype, length)

    def output(self, dtype: DType, length: int) -> Memory:
        """A buffer that starts as zeros."""
        return self._declare(self.outputs, "out", dtype, length)

    def threadgroup(self, dtype: DType, length: int) -> Memory:
        """Memory that each threadgroup has to itself. Its first contents are undefined."""
        if length + sum(memory.length for memory in self.shared) > MAX_SHARED_WORDS:
            raise UsageError(f"threadgroup memory is limited to {MAX_SHARED_WORDS} elements")
        return self._declare(self.shared, "shared", dtype, length)

    def variable(self, initial: Value) -> Variable:
        register = self.emit("variable", initial.type, (initial.operand,), initial.type)
        return Variable(self, register.operand, initial.type)

    def barrier(self) -> None:
        """Wait for the whole threadgroup, and see what it wrote to threadgroup memory."""
        self.emit("barrier", "", ())

    @contextmanager
    def when(self, condition: Value) -> Iterator[None]:
        with self._block("when", self.value(condition, "bool"), ""):
            yield

    @contextmanager
    def loop(self, count: Number) -> Iterator[Value]:
        """Repeat the block, giving it a counter that starts at 0."""
        with self._block("loop", self.value(count, "u32"), "u32") as counter:
            yield counter

    def launch(self) -> Launch:
        inputs, outputs, shared = (
            [memory.length for memory in kind] for kind in (self.inputs, self.outputs, self.shared)
        )
        meet = bool(shared) or any(step.op in ("barrier", "atomic_add") for step in walk(self.body))
        return Launch(self.name, self.groups, self.group_size, inputs, outputs, shared, meet)

    def _declare(self, kind: list[Memory], prefix: str, dtype: DType, length: int) -> Memory:
        kind.append(Memory(self, f"{prefix}{len(kind)}", dtype, length))
        return kind[-1]

    @contextmanager
    def _block(self, op: str, argument: Value, type: str) -> Iterator[Value]:
        inner: list[Instruction] = []
        result = self.emit(op, "", (argument.operand,), type, inner)
        outer, self.body = self.body, inner
        try:
            yield result
        finally:
            self.body = outer
