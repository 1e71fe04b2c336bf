"""Interpreters and compilers. To add one, write a `Toolchain` and list it in `TOOLCHAINS`."""

from typing import Any

from compatlab.errors import BadInput
from compatlab.model.versions import Release
from compatlab.toolchains.base import Toolchain
from compatlab.toolchains.cc import CCompiler
from compatlab.toolchains.cmake import CMake
from compatlab.toolchains.julia import Julia
from compatlab.toolchains.language import Language
from compatlab.toolchains.python import Python
from compatlab.toolchains.rust import Rust
from compatlab.toolchains.site import Site

__all__ = ["TOOLCHAINS", "Toolchain", "between", "language_of", "languages", "measure_default"]

TOOLCHAINS: dict[str, Toolchain[Any]] = {
    "python": Python(),
    "rust": Rust(),
    "julia": Julia(),
    "cc": CCompiler(),
    "cmake": CMake(),
}
"""By the name of its axis. They are set up from last to first, so Python comes first on a cell's
PATH and builds packages with all the others."""


def languages() -> dict[str, Language[Any]]:
    """Return the toolchains that have scripts and packages of their own, by their axes."""
    return {axis: each for axis, each in TOOLCHAINS.items() if isinstance(each, Language)}


def language_of(script: str | None) -> Language[Any] | None:
    """Return the language of a source file or a manifest. None for Python, C and the shell."""
    return next((each for each in languages().values() if each.runs(script)), None)


def measure_default(site: Site, axis: str) -> str:
    """Return the release that a toolchain's default stands for. Raises `Unavailable`."""
    toolchain = TOOLCHAINS[axis]
    return str(site.once(toolchain.find, toolchain.default).value)


def between(site: Site, axis: str, first: str, last: str, precision: int) -> list[str]:
    """Return the releases in a range that the machine has or can fetch, oldest first.

    Each has `precision` numbers: 1 gives clang-18, and 3 gives clang-18.1.8.
    """
    toolchain = TOOLCHAINS[axis]
    scheme = toolchain.scheme
    low = scheme.parse(first)
    assert low
    versions = {
        scheme.version(".".join(map(str, scheme.numbers(version)[:precision]))) or version
        for version in toolchain.releases(site, low.family)
    }
    listed = [scheme.spell(Release(low.family, version)) for version in sorted(versions)]
    inside = [value for value in listed if scheme.matches(f"{first}..{last}", value) is not False]
    if not inside:
        raise BadInput(f"{axis}: no release in {first}..{last} is installed or can be fetched")
    return inside
