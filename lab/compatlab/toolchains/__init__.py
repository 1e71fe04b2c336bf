"""Interpreters and compilers: finding, fetching and measuring them."""

from typing import Any, NamedTuple

from compatlab.model.versions import Scheme
from compatlab.toolchains.schemes import COMPILER, PYTHON


class Toolchain(NamedTuple):
    scheme: Scheme[Any]
    cpu_only: bool = False
    overridden_by: tuple[str, ...] = ()


TOOLCHAINS = {"python": Toolchain(PYTHON), "cc": Toolchain(COMPILER, True, ("CC", "CXX", "PATH"))}
