"""The axes of where and how a script runs: toolchains, `platform`, `device`, `env` and `opt`.

The tables of toolchains, machines and devices are imported on first use, which keeps commands
that only read a store quick to start.
"""

import re
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from compatlab.axes.axis import Axis, Catalog, Kind
from compatlab.errors import BadInput, choose
from compatlab.model.existing import is_existing
from compatlab.model.outcome import Needs
from compatlab.model.versions import Release, Scheme

if TYPE_CHECKING:
    from compatlab.toolchains.base import Toolchain

DEVICE_VARIABLE = "COMPATLAB_DEVICE"
_MOST_RELEASES = 1_000


class ToolchainAxis(Axis):
    """An interpreter or a compiler, described by its entry in `toolchains.TOOLCHAINS`."""

    kind: Kind = "toolchain"
    scheme: Scheme[Any]

    def __init__(self, name: str, toolchain: "Toolchain[Any]") -> None:
        self.name = name
        self.default = toolchain.default
        self.scheme = toolchain.scheme
        self.only = {"device": "cpu"} if toolchain.cpu_only else {}
        self.overridden_by = toolchain.overridden_by

    def clean(self, value: str) -> str:
        return "system" if value.strip().lower() == "system" else self.scheme.clean(value.strip())

    def is_floating(self, value: str) -> bool:
        return value == "system" or is_existing(value)

    def pin(self, value: str, day: str | None, catalog: Catalog) -> str | None:
        return catalog.pin(self.name, value, day) if is_existing(value) else None

    def releases(
        self, first: str, last: str, day: str | None, catalog: Catalog
    ) -> list[str] | None:
        """Count up through 3.9..3.12 or clang-14..clang-19. Look up 3.11.7..3.12.1."""
        low, high = self.scheme.parse(first), self.scheme.parse(last)
        assert low and high
        start, end = self.scheme.numbers(low.version), self.scheme.numbers(high.version)
        if not (start and end and start[:-1] == end[:-1]):
            return catalog.expand(self.name, first, last, day)
        numbers = range(start[-1], end[-1] + 1)
        if len(numbers) > _MOST_RELEASES:
            raise BadInput(
                f"{self.name}: {first}..{last} exceeds the limit of {_MOST_RELEASES} values"
            )
        versions = (self.scheme.version(".".join(map(str, [*start[:-1], n]))) for n in numbers)
        return [self.scheme.spell(Release(low.family, version)) for version in versions]

    def add_to(self, needs: Needs, value: str) -> Needs:
        return needs.with_toolchain(self.name, value)


class PlatformAxis(Axis):
    """The machine that runs the script: one of `machines.MACHINES`."""

    kind: Kind = "place"
    default = "host"

    def clean(self, value: str) -> str:
        from compatlab import machines

        return machines.clean(value.strip())

    def add_to(self, needs: Needs, value: str) -> Needs:
        return replace(needs, platform=value)


class DeviceAxis(Axis):
    """The processor that the script is told to use: one of `devices.DEVICES`."""

    kind: Kind = "place"
    default = "cpu"

    def clean(self, value: str) -> str:
        from compatlab.devices import DEVICES

        return choose("device", value.strip(), DEVICES)

    def add_to(self, needs: Needs, value: str) -> Needs:
        return replace(needs, device=value, device_named=True)

    def variables(self, value: str) -> dict[str, str]:
        return {DEVICE_VARIABLE: value}


class VariableAxis(Axis):
    """`env.NAME`: an environment variable, set to any text."""

    kind: Kind = "script"

    def clean_name(self) -> str:
        if not re.fullmatch(r"env\.[A-Za-z_][A-Za-z0-9_]*", self.name):
            raise BadInput(
                f"the axis {self.name!r} needs a variable's name after 'env.', as in env.TZ"
            )
        return self.name

    def variables(self, value: str) -> dict[str, str]:
        return {self.name.removeprefix("env."): value}


class OptionAxis(Axis):
    """`opt.NAME`: a setting that the script, and a GPU's driver, read as they choose."""

    kind: Kind = "script"

    def clean_name(self) -> str:
        if not re.fullmatch(r"opt\.[A-Za-z][A-Za-z0-9_-]*", self.name):
            raise BadInput(
                f"the axis {self.name!r} needs a name of letters, digits, - and _ after 'opt.', "
                "as in opt.fast-math"
            )
        return self.name.lower()

    def add_to(self, needs: Needs, value: str) -> Needs:
        return replace(needs, options=(*needs.options, (self.name.removeprefix("opt."), value)))

    def variables(self, value: str) -> dict[str, str]:
        return {f"COMPATLAB_OPT_{self.name.removeprefix('opt.').upper().replace('-', '_')}": value}
