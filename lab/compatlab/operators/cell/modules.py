"""The adapter for a user's file or module: an adapter of their own, or an array API namespace."""

from __future__ import annotations

from numbers import Integral
from typing import Any

from .adapter import LONG_NAMES, WITH_AXIS, Absent, Adapter, Values, nested, packed, unpacked
from .namespaces import Namespace, arguments_of

_NEEDED = ("TYPES", "OPERATORS", "to_array", "to_list")


class Custom(Adapter):
    """A module with the names that docs/ops.md describes, which `setup` imports as `xp`."""

    follows_standard = True
    _has_dtypes: bool | None = None

    def __init__(self, setup: str, device: str) -> None:
        super().__init__(setup, device)
        self._module = module = self.names["xp"]
        if lacking := [name for name in _NEEDED if not hasattr(module, name)]:
            raise Absent(
                f"{module.__name__} has no asarray, as the array API does, "
                f"and no {' or '.join(lacking)}, as an adapter does"
            )
        if strange := [each for each in module.TYPES if each not in LONG_NAMES]:
            raise Absent(f"TYPES has {strange[0]!r}; the types are {', '.join(LONG_NAMES)}")
        self.types = {type: f'xp.TYPES["{type}"]' for type in module.TYPES}
        self.compiles_each_shape = bool(getattr(module, "COMPILES_EACH_SHAPE", False))

    def expression(self, op: str) -> str | None:
        if op not in self._module.OPERATORS:
            return None
        given = "x, {dtype}" if op == "cast" else "x, axis" if op in WITH_AXIS else arguments_of(op)
        return f'xp.OPERATORS["{op}"]({given})'

    def array(self, data: bytes, type: str, shape: tuple[int, ...]) -> Any:
        return self._module.to_array(nested(unpacked(data, type), shape), self.dtype(type))

    def array_source(self, type: str) -> str:
        return f"xp.to_array({{values}}, {self.types[type]})"

    def show_source(self, type: str) -> str:
        return "xp.to_list(result)"

    def widens(self, result: Any, expected: str) -> bool:
        """It can tell if `TYPES` has the expected type, and holds what arrays have as `dtype`."""
        if not (hasattr(result, "dtype") and expected in self.types):
            return True
        if self._has_dtypes is None:
            type, sample = self._sample()
            self._has_dtypes = hasattr(sample, "dtype") and bool(sample.dtype == self.dtype(type))
        return not self._has_dtypes

    def read(self, result: Any, expected: str) -> Values:
        values, shape = [self._module.to_list(result)], []
        while values and isinstance(values[0], (list, tuple)):
            shape.append(len(values[0]))
            values = [value for row in values for value in row]
        if all(isinstance(each, Integral) for each in values):
            type = "u64" if expected[0] == "u" and min(values, default=0) >= 0 else "i64"
        else:
            type = "f64"
        if not self.widens(result, expected):
            type = next((it for it in self.types if result.dtype == self.dtype(it)), type)
        return type, shape, packed(values, type)

    def device_of(self, result: Any) -> str | None:
        return str(self._module.device_of(result)) if hasattr(self._module, "device_of") else None


def open_library(name: str, device: str) -> Adapter:
    setup = f"import {name} as xp"
    if not all(part.isidentifier() for part in name.split(".")):
        setup = f"xp = __import__({name!r})"
    module = Adapter(setup, device).names["xp"]
    is_namespace = hasattr(module, "asarray") and not hasattr(module, "OPERATORS")
    return Namespace(setup, device) if is_namespace else Custom(setup, device)
