"""Installed as `_compatlab_layer` in a virtual environment that lies over one of the user's.

A `.pth` file calls `start`, which puts the user's packages behind the layer's own on `sys.path`.
"""

import os
import site
import sys
from importlib.machinery import FileFinder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class _FinderWithout(FileFinder):
    """Finds a folder's modules, apart from those of the packages that the layer replaces."""

    hidden: "frozenset[str]" = frozenset()

    def find_spec(self, fullname: str, target: "Any" = None) -> "Any":
        return None if fullname in self.hidden else super().find_spec(fullname, target)


def start(sites: "list[str]", hidden: "list[str]") -> None:
    if sites and sites[0] in sys.path:  # some releases read each `.pth` file twice
        return
    sys.dont_write_bytecode = True  # also under -I, which ignores the variable
    vars(sys.modules["_compatlab"])["READ_ONLY"] = tuple(each + os.sep for each in sites)
    # numba's own cache would go beside the sources, and heeds no setting of Python's.
    os.environ.setdefault("NUMBA_CACHE_DIR", os.path.expanduser("~/.cache/numba"))
    _FinderWithout.hidden = frozenset(hidden)
    loaders = sys.modules["_frozen_importlib_external"]._get_supported_file_loaders()
    for folder in sites:
        if hidden:
            sys.path_importer_cache[folder] = _FinderWithout(folder, *loaders)
        site.addsitedir(folder)
    own = site.getsitepackages

    def getsitepackages(*given: "Any", **named: "Any") -> "list[str]":
        """Libraries look there for each other's native code. `site` itself passes an argument."""
        return own(*given, **named) if given or named else [*own(), *sites]

    site.getsitepackages = getsitepackages
