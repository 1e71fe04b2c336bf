"""The seam between the runtime and a backend."""

from __future__ import annotations

import importlib
from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from typing import Any, Callable, NamedTuple

from refrt import probes
from refrt.cache import Cache
from refrt.errors import DeviceUnavailable
from refrt.ir import Launch
from refrt.kernel import Kernel
from refrt.render import Dialect, features_of

__all__ = ["Description", "Device", "Options", "Runner", "binding", "choose_adapter", "execute"]

# Runs a loaded kernel on its buffers, inputs first, and fills the outputs in place.
Runner = Callable[[Sequence[bytearray]], None]


class Options(NamedTuple):
    adapter: str | None = None  # a position in the list of adapters, or part of a name
    arch: str | None = None  # CUDA's architecture, such as compute_80 or sm_90
    language: str | None = None  # Metal's language version
    portable: bool = False  # build for any machine of this kind, with no native features


class Description(NamedTuple):
    name: str
    driver: str
    kind: str  # hardware, software or virtual
    advertised: dict[str, Any]


class Device(ABC):
    """A backend gives `dialect`, `describe` and `load`, and `compile` with `target` if it can."""

    name: str
    dialect: Dialect

    def __init__(self, options: Options) -> None:
        self.options = options
        self.cache = Cache()
        self._probed: dict[str, bool] = {}
        self._runners: dict[tuple[str, str], Runner] = {}

    @abstractmethod
    def describe(self) -> Description:
        """What the driver says of itself."""

    @abstractmethod
    def load(self, binary: bytes, launch: Launch) -> Runner:
        """Make a kernel ready to run, or raise `LoadError` or `CompileError`."""

    def compile(self, source: str) -> bytes:
        """By default the driver compiles in `load`, so the binary is the source."""
        return source.encode()

    def target(self) -> str | None:
        """All that decides a binary besides its source. None: there is nothing worth caching."""
        return None

    def supports(self, feature: str) -> bool:
        """Whether a kernel that uses the native feature has built, run and been right here."""
        if feature not in self._probed:
            usable = feature in self.dialect.native and not self.options.portable
            self._probed[feature] = usable and probes.passes(
                feature, lambda kernel, inputs: self.run(kernel, inputs, native={feature})
            )
        return self._probed[feature]

    def source(self, kernel: Kernel, native: Collection[str] | None = None) -> str:
        if native is None:
            native = [feature for feature in features_of(kernel) if self.supports(feature)]
        return self.dialect.render(kernel, native)

    def run(
        self, kernel: Kernel, inputs: Sequence[bytes], native: Collection[str] | None = None
    ) -> list[bytes]:
        source, launch = self.source(kernel, native), kernel.launch()
        key = (source, repr(launch))
        if key not in self._runners:
            self._runners[key] = self._build(source, launch)
        return execute(self._runners[key], launch, inputs)

    def _build(self, source: str, launch: Launch) -> Runner:
        target = self.target()
        if target is None:
            return self.load(self.compile(source), launch)
        return self.cache.fetch(source, target, self.compile, lambda blob: self.load(blob, launch))


def execute(runner: Runner, launch: Launch, inputs: Sequence[bytes]) -> list[bytes]:
    outputs = [bytearray(4 * words) for words in launch.outputs]
    runner([*map(bytearray, inputs), *outputs])
    return [bytes(output) for output in outputs]


def binding(module: str, package: str) -> Any:
    """Import a backend's binding, which only those who choose that backend need."""
    try:
        return importlib.import_module(module)
    except (ImportError, OSError) as error:
        raise DeviceUnavailable(f"this device needs the package {package}: {error}") from None


def choose_adapter(kind: str, names: Sequence[str], wanted: str | None) -> int:
    """Returns the position of the wanted adapter, or 0 if none is named. Never substitutes.

    One or two digits are a position. Anything else is part of a name, as 4090 is.
    """
    if not names:
        raise DeviceUnavailable(f"found no {kind} device")
    if not wanted:
        return 0
    by_position = wanted.isdecimal() and len(wanted) <= 2
    for position, name in enumerate(names):
        if position == int(wanted) if by_position else wanted.lower() in name.lower():
            return position
    found = "; ".join(f"{position}: {name}" for position, name in enumerate(names))
    raise DeviceUnavailable(f"no {kind} adapter matches {wanted!r}; found {found}")
