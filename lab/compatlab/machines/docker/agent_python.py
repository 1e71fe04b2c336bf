"""A Python for the supervisor alone, in an image that has none. No cell gets to see it."""

import re

from compatlab.machines import linux
from compatlab.machines.docker import volume
from compatlab.machines.docker.engine import Image
from compatlab.machines.remote import Parcel
from compatlab.machines.tree import Tree
from compatlab.model.availability import Unavailable
from compatlab.model.case import digest
from compatlab.model.status import Reason
from compatlab.packages import conda
from compatlab.packages.context import Context

_SERIES = "3.12"
_UNUSED = re.compile(r"site-packages|test|idlelib|ensurepip|lib2to3|config-.*|__pycache__")
_LIBRARIES = re.compile(r"(ld|lib(c|m|dl|rt|util|pthread))[-.].*|lib(z|ffi)\.so.*")


def python_for(context: Context, image: Image) -> list[str]:
    """The command that starts it. It brings its own glibc, so it runs in any image."""
    if image.arch not in linux.SUBDIRS:
        raise Unavailable(
            Reason.NO_TOOL, f"the image has no Python, nor the lab one for {image.arch}"
        )

    def tree(_: str) -> Tree:
        subdir = linux.SUBDIRS[image.arch]
        prefix = conda.prefix(context, f"Python {_SERIES}", [f"python {_SERIES}.*"], subdir)
        libraries = [*(linux.sysroot(context, image.arch) / "lib64").iterdir()]
        libraries += (prefix / "lib").iterdir()
        modules = (prefix / "lib" / f"python{_SERIES}").iterdir()
        return {
            "bin/python": prefix / "bin" / f"python{_SERIES}",
            **{f"lib/{p.name}": p for p in libraries if _LIBRARIES.fullmatch(p.name)},
            **{
                f"lib/python{_SERIES}/{p.name}": p for p in modules if not _UNUSED.fullmatch(p.name)
            },
        }

    parcel = Parcel(digest("supervisor", _SERIES, image.arch), "a supervisor", tree)
    folder = volume.deliver(context, image.id, parcel).path
    loader = f"{folder}/lib/{linux.LOADERS[image.arch]}"
    return [loader, "--library-path", f"{folder}/lib", f"{folder}/bin/python"]
