"""The devices. Each is a module here, and a line in `compatlab.axes.place.DEVICES`."""

from collections.abc import Callable, Sequence
from importlib import import_module
from typing import NamedTuple, Protocol, cast

from compatlab.model.availability import Finding
from compatlab.model.outcome import Environment, Needs, Outcome
from compatlab.packages.context import Context

DEVICES = {
    "interp": "processor",
    "cpu": "processor",
    "opencl": "opencl",
    "webgpu": "webgpu",
    "cuda": "cuda",
    "metal": "metal",
}


class Bench(NamedTuple):
    """What a device is probed with."""

    prepare: Callable[[Needs], Environment]
    run: Callable[[Environment, Sequence[str]], Outcome]
    """Runs one command in an environment, on whichever machine that is."""


class Device(Protocol):
    def requirements(self, needs: Needs) -> tuple[str, ...]:
        """Packages that a cell on this device gets beside its own. May raise `Unavailable`."""

    def attach(
        self, context: Context, needs: Needs, environment: Environment, bench: Bench
    ) -> Environment:
        """Adds the driver, what it measures and its evidence. Raises `Unavailable` if absent."""

    def findings(self, context: Context) -> list[Finding]: ...


def device(name: str) -> Device:
    return cast(Device, import_module(f"{__name__}.{DEVICES[name]}"))
