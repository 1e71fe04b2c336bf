"""What an axis is, and what it may ask of the outside world."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, Literal, Protocol

from compatlab.errors import BadInput
from compatlab.model.outcome import Needs
from compatlab.model.versions import Scheme

Kind = Literal["toolchain", "package", "build", "resolver", "place", "script", "other"]
"""What an axis changes. `resolver` chooses all packages at once; `script` installs nothing."""


class Catalog(Protocol):
    """The package indexes and the tools of this machine, as planning sees them."""

    def expand(self, axis: str, first: str, last: str, day: str | None) -> list[str] | None:
        """Return the releases in a range, oldest first. None if they cannot be looked up now.

        A range that ends in `latest` ends on `day`, if that is given.
        """

    def pin(self, axis: str, value: str, day: str | None) -> str | None:
        """Return what `latest`, a branch or a path stands for. None if fixed, or unknown."""

    def measure(self, axis: str) -> str | None:
        """Return what `system` is on this machine: `gcc-12.2.0`. None if there is none."""


class Axis(Protocol):
    """One way in which cells differ.

    To add one, subclass this, override what differs, and add the class to `axes.AXES`. The
    defaults describe unordered text that changes nothing.
    """

    name: str
    """As cell ids spell it: `python`, `pkg.numpy`."""
    kind: Kind = "other"
    default: str | None = None
    """The value of a subject that lists the axis when nobody gives one. None leaves it out."""
    scheme: Scheme[Any] | None = None
    """Orders the values, and allows ranges and comparisons. None if they have no order."""
    only: Mapping[str, str] = MappingProxyType({})
    """The values that other axes must have for this one to apply."""
    overridden_by: tuple[str, ...] = ()
    """Variables that no `env` axis may set beside this axis, whose label they would falsify."""

    def __init__(self, name: str) -> None:
        self.name = name

    def clean_name(self) -> str:
        """Return the name as cell ids spell it. Raises BadInput."""
        return self.name

    def clean(self, value: str) -> str:
        """Return one typed value as cell ids spell it. Raises BadInput."""
        return self.scheme.clean(value.strip()) if self.scheme else value

    def is_floating(self, value: str) -> bool:
        """Whether a value, such as `latest`, stands for a release that has yet to be looked up."""
        return False

    def releases(
        self, first: str, last: str, day: str | None, catalog: Catalog
    ) -> list[str] | None:
        """Return the values of FIRST..LAST, oldest first. None if they cannot be looked up now."""
        raise BadInput(f"{self.name} cannot list a range; write its values with commas")

    def pin(self, value: str, day: str | None, catalog: Catalog) -> str | None:
        """Return what a value stands for on every machine that runs the plan. None if itself."""
        return None

    def add_to(self, needs: Needs, value: str) -> Needs:
        """Return the needs of a step, with what this pinned value asks of its environment."""
        return needs

    def variables(self, value: str) -> dict[str, str]:
        """Return the environment variables that the script gets for this value."""
        return {}


class Fact(Axis):
    """A key that is not an axis, such as `host` or `arch`, so that it sorts and prints like one."""
