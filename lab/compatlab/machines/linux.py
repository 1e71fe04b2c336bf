"""The system libraries of a Linux that is not this one, from conda-forge."""

from pathlib import Path

from compatlab.machines.tree import Link, Tree, lay_out
from compatlab.packages import conda
from compatlab.packages.context import Context

GLIBC = "2.28"
SUBDIRS = {"x86_64": "linux-64", "aarch64": "linux-aarch64"}
LOADERS = {"x86_64": "ld-linux-x86-64.so.2", "aarch64": "ld-linux-aarch64.so.1"}
_MANYLINUX = (
    *("libstdcxx", "libgcc", "libzlib", "libexpat", "libglib"),
    *("xorg-libx11", "xorg-libxext", "xorg-libxrender", "xorg-libsm"),
)
"""The packages of the libraries that a manylinux wheel may expect of a system, less libGL."""


def sysroot(context: Context, arch: str) -> Path:
    specs = [f"sysroot_{SUBDIRS[arch]} {GLIBC}.*"]
    prefix = conda.prefix(context, f"a C library for {arch}", specs, SUBDIRS[arch])
    return prefix / f"{arch}-conda-linux-gnu" / "sysroot"


def runtime_root(context: Context, arch: str) -> Path:
    """A root folder with the C library, and the other libraries that manylinux promises."""
    base = sysroot(context, arch)
    extra = conda.prefix(context, f"system libraries for {arch}", _MANYLINUX, SUBDIRS[arch])

    def build(folder: Path) -> None:
        libraries = [*extra.glob("lib/lib*.so.*"), *(base / "lib64").iterdir()]
        tree: Tree = {path.name: path for path in base.iterdir() if path.name != "lib64"}
        tree |= {f"lib64/{path.name}": path for path in libraries}
        lay_out(tree | {"lib": Link("lib64")}, folder)

    key = (str(base), str(extra))
    return context.cache.obtain("root", key, f"root folder for {arch}", build).path
