"""A Python environment that the user built, as `-a python=PATH` names it."""

from msgspec import Struct

from compatlab.model.versions import is_path

LAID_OVER = "python.laid_over"
"""The measured key that names the packages which a cell got besides the environment's own."""


class Distribution(Struct, frozen=True):
    name: str
    """Normalised."""
    version: str
    requires: tuple[str, ...]
    modules: tuple[str, ...]
    """The top-level names that it provides."""
    programs: tuple[str, ...]
    """The names of its console scripts."""
    source: str | None
    """The folder of an editable install."""


class Existing(Struct, frozen=True, cache_hash=True):
    """What `compatlab.agent.inventory` finds out about an environment."""

    executable: str
    """The interpreter, seen through any virtual environment."""
    prefix: str
    base_prefix: str
    scripts: tuple[str, ...]
    """The folders of its programs."""
    sites: tuple[str, ...]
    """Its site-packages folders, in the order of `sys.path`."""
    added: tuple[str, ...]
    """What their `.pth` files add to `sys.path`."""
    markers: tuple[tuple[str, str], ...]
    distributions: tuple[Distribution, ...]

    @property
    def by_name(self) -> dict[str, Distribution]:
        return {each.name: each for each in self.distributions}

    def providers(self, module: str) -> list[str]:
        """Return the packages that hold a top-level module."""
        return [each.name for each in self.distributions if module in each.modules]


def is_existing(value: str | None) -> bool:
    """Whether a value of the `python` axis is the path of an environment, and no release."""
    return value is not None and (is_path(value) or value.startswith("~/"))
