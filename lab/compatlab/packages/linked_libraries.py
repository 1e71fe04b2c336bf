"""Finds the libraries of this machine that a wheel was linked with, to tell when one changes."""

import glob
import os
import re
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from compatlab import host
from compatlab.files import temporary_folder

_BINARY = (b"\x7fELF", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe")
_LISTED = re.compile(r"(?m)^\t(?:\S+ => )?(/.*) \(")
_NOT_FOUND = re.compile(r"(?m)^\t(\S+) => not found")
_SEARCH_FLAG = re.compile(r"(?:^|\s)-L\s*(/\S+)")


def patterns(wheel: Path, variables: Mapping[str, str]) -> list[str]:
    """Returns globs for the libraries that a wheel's compiled files load, or may have copied in.

    A binary does not tell which static libraries went into it. So all count that lie beside its
    shared ones, or where the build's `variables` sent the linker.
    """
    searched = ["/usr/local/lib", *_SEARCH_FLAG.findall(" ".join(variables.values()))]
    for name in ("LIBRARY_PATH", "LD_LIBRARY_PATH"):
        searched += filter(os.path.isabs, variables.get(name, "").split(os.pathsep))
    listings = list(_listings(wheel))
    if not listings:
        return []
    paths = {path for each in listings for path in _LISTED.findall(each)}
    missing = {name for each in listings for name in _NOT_FOUND.findall(each)}
    paths |= {f"{folder}/{name}" for folder in searched for name in missing}
    # The linker follows libfoo.so, which may come to point to another release than libfoo.so.1.
    paths |= {re.sub(r"(\.so)[.\d]+$|[.\d]+(\.dylib)$", r"\1\2", path) for path in paths}
    static = {f"{glob.escape(it)}/*.a" for it in (*searched, *map(os.path.dirname, paths))}
    return sorted({*map(glob.escape, paths), *static})


def state(globs: Iterable[str]) -> list[tuple[str, int, int]]:
    """Returns a value that changes when any of these files is replaced, added or removed."""
    paths = (path for each in globs for path in sorted(glob.glob(each)))
    return [host.stamp(path) for path in paths if os.path.exists(path)]


def _listings(wheel: Path) -> Iterator[str]:
    """Yields what the system says each compiled file loads, less the wheel's own libraries."""
    lister = ["otool", "-L"] if host.system() == "macos" else ["ldd"]
    with temporary_folder("wheel") as folder, zipfile.ZipFile(wheel) as archive:
        binaries = []
        for name in archive.namelist():
            with archive.open(name) as file:
                if file.read(4) in _BINARY:
                    binaries.append(archive.extract(name, folder))
        for path in binaries:
            # musl's ldd lists the libraries and then fails, over the interpreter's symbols.
            listed = host.output_of(["sh", "-c", '"$@" || true', "sh", *lister, path]) or ""
            yield "\n".join(line for line in listed.splitlines() if folder.name not in line)
