"""The libraries that the lab has an adapter for, and what a cell needs for each."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

CELL = Path(__file__).parent / "cell"
"""The folder of what runs in a cell."""


class Library(NamedTuple):
    adapter: str
    """The module in `CELL` that opens it."""
    axis: str | None = None
    """The axis of its releases."""
    requires: tuple[str, ...] = ()
    backends: Mapping[str, str] = {}
    """What it also needs on each device, unless the environment is the user's own."""
    compiler: str | None = None
    """The default of the `cc` axis, if it compiles kernels for the CPU."""
    program: str | None = None
    """A Rust script in `CELL`, which the adapter talks to."""


LIBRARIES = {
    "numpy": Library("namespaces", "pkg.numpy", ("numpy",)),
    "torch": Library("namespaces", "pkg.torch", ("torch",)),
    "jax": Library("namespaces", "pkg.jax", ("jax",), {"cuda": "jax[cuda12]"}),
    "cupy": Library("namespaces", "pkg.cupy-cuda12x", (), {"cuda": "cupy-cuda12x[ctk]"}),
    "mlx": Library(
        "namespaces", "pkg.mlx", ("mlx", "numpy"), {"cpu": "mlx[cpu]", "cuda": "mlx[cuda]"}
    ),
    "tinygrad": Library("on_tinygrad", "pkg.tinygrad", ("tinygrad",), compiler="clang"),
    "refrt": Library("on_refrt", requires=("refrt",), compiler="system"),
    "candle": Library("on_candle", "crate.candle-core", program="candle.rs"),
}
_OTHER_NAMES = {"pytorch": "torch", "candle-core": "candle", "mlx.core": "mlx", "jax.numpy": "jax"}
OF_THE_USER = Library("modules")
"""Any other module, or an adapter's file."""


def usual_name(written: str) -> str:
    """Return the key in `LIBRARIES` that a name stands for, or else the name as it is."""
    name = _OTHER_NAMES.get(written.casefold(), written.casefold())
    return name if name in LIBRARIES else written


def module_of(library: str) -> str:
    """Return what a cell imports for a user's module or file."""
    return library.removesuffix(".py").replace("/", ".")


def version_of(library: str, measured: dict[str, str]) -> str:
    """Return the release of a library that a cell measured, or "" if it has none."""
    axis = LIBRARIES.get(library, OF_THE_USER).axis
    project = f"pkg.{library.partition('.')[0].replace('_', '-').lower()}"
    builds = (key for key in measured if library == "cupy" and key.startswith("pkg.cupy"))
    return next(filter(None, (measured.get(key or "") for key in (axis, project, *builds))), "")
