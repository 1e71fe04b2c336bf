"""What the lab asks of a device."""

from collections.abc import Sequence
from typing import Protocol

from compatlab.model.availability import Capability
from compatlab.model.outcome import Environment, Needs, Outcome
from compatlab.toolchains.site import Site


class Environments(Protocol):
    """What a device may ask of the environment builder, in order to probe itself."""

    def build(self, needs: Needs) -> Environment: ...

    def run_once(self, environment: Environment, argv: Sequence[str], label: str) -> Outcome:
        """Run a command in an environment, or return how it ended before."""


class Device(Protocol):
    """One value of the `device` axis."""

    is_gpu: bool

    def requirements(self, site: Site, needs: Needs) -> tuple[str, ...]:
        """Return the packages that a cell on it gets beside its own.

        Raises `Unavailable` if the machine cannot have the device, before anything is downloaded.
        """

    def add_to(
        self, environment: Environment, site: Site, needs: Needs, environments: Environments
    ) -> Environment:
        """Return the environment with the driver, its measurements and its evidence."""

    def capabilities(self, name: str, here: Site) -> list[Capability]:
        """Return its lines of `compatlab doctor`."""
