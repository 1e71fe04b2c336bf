"""Another machine, as its platform describes it."""

from collections.abc import Callable
from typing import NamedTuple

from msgspec import Struct

from compatlab.machines.tree import Tree
from compatlab.model.status import Evidence

UNFIT_PYTHON = r"(Syntax|Import|ModuleNotFound)Error: |python\S* -h"
"""The last words of a Python that is too old or too bare to run the agent."""


class Survey(Struct, frozen=True):
    """What `compatlab.agent.machine_info` found there."""

    facts: dict[str, str]
    fine_print: list[str]
    """What tells machines apart, but is too long to show: the CPU's features and the kernel."""
    path: tuple[str, ...]
    programs: dict[str, str]
    sh: str | None
    home: str
    nvidia: bool
    variables: dict[str, str]


class Parcel(NamedTuple):
    """A folder to be had there."""

    key: str
    """Names its content."""
    label: str
    tree: Callable[[str], Tree]
    """Its content, given its path there."""


class Delivered(NamedTuple):
    path: str
    seal: str | None = None
    """None where a script cannot write to it."""


class Site(NamedTuple):
    name: str
    """The value of the platform axis."""
    machine: str
    survey: Survey
    variables: dict[str, str]
    deliver: Callable[[Parcel], Delivered]
    evidence: Evidence
    measured: dict[str, str]
    """What only its platform knows, such as an image's digest."""
