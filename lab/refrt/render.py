"""IR to source text. The defaults are the C family's; a backend states only where it differs."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from textwrap import indent
from typing import ClassVar

from refrt import routines
from refrt.ir import Instruction, Launch, Operand, walk
from refrt.kernel import Kernel

__all__ = ["FLOAT_ATOMIC", "Dialect", "feature_of", "features_of"]

FLOAT_ATOMIC = "threadgroup_float_atomic"
_FEATURES = {"f16_to_f32": "f16", "f32_to_f16": "f16", "bf16_to_f32": "bf16", "f32_to_bf16": "bf16"}

_INFIX = {"add": "+", "sub": "-", "mul": "*", "div": "/", "mod": "%", "and": "&", "or": "|"}
_INFIX |= {"xor": "^", "shl": "<<", "shr": ">>", "lt": "<", "le": "<=", "eq": "=="}


def feature_of(step: Instruction) -> str | None:
    """The native feature that could do this instruction's work, if there is one."""
    if step.op == "atomic_add" and step.variant == "f32":
        return FLOAT_ATOMIC if str(step.args[0]).startswith("shared") else None
    return _FEATURES.get(step.variant) if step.op == "call" else None


def features_of(kernel: Kernel) -> list[str]:
    return sorted({feature for step in walk(kernel.body) if (feature := feature_of(step))})


class Dialect(ABC):
    """A language, as tables of templates.

    `templates` is looked up by `op.variant`, then `op`. A template that ends in `;` or `}` is a
    whole statement; any other is the expression that gives the result. `native` has, for each
    feature that the language can spell, what replaces the portable code: a routine's body, or a
    template.
    """

    header = ""
    declaration = "{type} {result} = {value};"
    routine = "static inline uint {name}(uint bits) {{\n{body}\n}}\n"
    native_routine = routine
    spaces = ("", "")  # how pointers to buffers and to threadgroup memory are qualified
    types: ClassVar[Mapping[str, str]] = {
        "f32": "float",
        "i32": "int",
        "u32": "uint",
        "bool": "int",
    }
    native: ClassVar[Mapping[str, Mapping[str, str]]] = {}
    templates: ClassVar[Mapping[str, str]] = {
        **{op: f"{{0}} {symbol} {{1}}" for op, symbol in _INFIX.items()},
        "select": "{0} ? {1} : {2}",
        "convert": "({type}){0}",
        "call": "{variant}({0})",
        "load": "{0}[{1}]",
        "store": "{0}[{1}] = {2};",
        "variable": "{0}",
        "assign": "{0} = {1};",
        "when": "if ({0}) {{\n{body}\n}}",
        "loop": "for (uint {result} = 0u; {result} < {0}; {result}++) {{\n{body}\n}}",
    }

    @abstractmethod
    def entry(self, launch: Launch, body: str) -> str:
        """The entry point around a body that reads `global_id`, `local_id` and the memories."""

    def render(self, kernel: Kernel, native: Collection[str] = ()) -> str:
        return self.prelude([kernel], native) + self.function(kernel, native)

    def function(self, kernel: Kernel, native: Collection[str] = ()) -> str:
        return self.entry(kernel.launch(), self.block(kernel.body, native))

    def prelude(self, kernels: Iterable[Kernel], native: Collection[str] = ()) -> str:
        """The header, and the routines that these kernels call."""
        calls = {s.variant: s for kernel in kernels for s in walk(kernel.body) if s.op == "call"}
        parts = [self.header]
        for name, call in sorted(calls.items()):
            if (feature := feature_of(call)) and feature in native:
                body = indent(self.native[feature][name], "  ")
                parts.append(self.native_routine.format(name=name, body=body))
            else:
                steps, result = routines.trace(name)
                body = f"{self.block(steps, ())}\n  return {result};"
                parts.append(self.routine.format(name=name, body=body))
        return "\n".join(parts) + "\n"

    def block(self, body: Sequence[Instruction], native: Collection[str]) -> str:
        return indent("\n".join(self._statement(step, native) for step in body), "  ")

    def template(self, step: Instruction, native: Collection[str]) -> str:
        if feature_of(step) == FLOAT_ATOMIC and FLOAT_ATOMIC in native:
            return self.native[FLOAT_ATOMIC][step.op]
        return self.templates.get(f"{step.op}.{step.variant}") or self.templates[step.op]

    def _statement(self, step: Instruction, native: Collection[str]) -> str:
        shared = any(str(arg).startswith("shared") for arg in step.args)
        fields = {"result": step.result, "type": self.types.get(step.type)}
        text = self.template(step, native).format(
            *map(_operand, step.args),
            variant=step.variant,
            space=self.spaces[shared],
            body=self.block(step.body, native),
            **fields,
        )
        return text if text[-1] in ";}" else self.declaration.format(value=text, **fields)


def _operand(operand: Operand) -> str:
    if isinstance(operand, str):
        return operand
    return f"{operand}u" if operand < 1024 else f"{operand:#x}u"
