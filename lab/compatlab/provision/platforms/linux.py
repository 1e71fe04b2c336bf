"""The C library of a Linux that is not this one, from conda-forge."""

from pathlib import Path

from compatlab.provision import conda
from compatlab.provision.context import Context

GLIBC = "2.28"
SUBDIRS = {"x86_64": "linux-64", "aarch64": "linux-aarch64"}
LOADERS = {"x86_64": "ld-linux-x86-64.so.2", "aarch64": "ld-linux-aarch64.so.1"}


def sysroot(context: Context, arch: str) -> Path:
    specs = [f"sysroot_{SUBDIRS[arch]} {GLIBC}.*"]
    prefix = conda.prefix(context, f"a C library for {arch}", specs, SUBDIRS[arch])
    return prefix / f"{arch}-conda-linux-gnu" / "sysroot"
