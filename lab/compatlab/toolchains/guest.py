"""A Linux system other than the host's: an emulated CPU, and its libraries from conda-forge."""

from pathlib import Path
from typing import NamedTuple

from compatlab.toolchains.site import Link, Site, Tree, lay_out

GLIBC = "2.28"
SUBDIRS = {"x86_64": "linux-64", "aarch64": "linux-aarch64"}
"""conda's name for each architecture."""
LOADERS = {"x86_64": "ld-linux-x86-64.so.2", "aarch64": "ld-linux-aarch64.so.1"}
_MANYLINUX = (
    *("libstdcxx", "libgcc", "libzlib", "libexpat", "libglib"),
    *("xorg-libx11", "xorg-libxext", "xorg-libxrender", "xorg-libsm"),
)
"""The packages of the libraries that a manylinux wheel may expect of a system, except libGL."""


class Guest(NamedTuple):
    """The machine that an emulator presents."""

    arch: str
    cpu: str
    android: bool
    """Whether compilers target Android."""
    root: str | None
    """Its system libraries. None if it has the host's architecture, and uses the host's."""
    emulator: tuple[str, ...]
    """The command that runs one program on it."""


def sysroot(site: Site, arch: str) -> Path:
    """Fetch the C library of an architecture, with its headers."""
    specs = [f"sysroot_{SUBDIRS[arch]} {GLIBC}.*"]
    prefix = site.services.conda.prefix(f"a C library for {arch}", specs, SUBDIRS[arch])
    return prefix / f"{arch}-conda-linux-gnu" / "sysroot"


def runtime_root(site: Site, arch: str) -> Path:
    """Return a root folder with the C library and the other libraries that manylinux promises."""
    base = sysroot(site, arch)
    extra = site.services.conda.prefix(f"system libraries for {arch}", _MANYLINUX, SUBDIRS[arch])

    def build(folder: Path) -> None:
        libraries = [*extra.glob("lib/lib*.so.*"), *(base / "lib64").iterdir()]
        tree: Tree = {path.name: path for path in base.iterdir() if path.name != "lib64"}
        tree |= {f"lib64/{path.name}": path for path in libraries}
        lay_out(tree | {"lib": Link("lib64")}, folder)

    key = (str(base), str(extra))
    return site.services.cache.obtain("root", key, f"root folder for {arch}", build).path
