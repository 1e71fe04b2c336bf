"""Tells which of the caller's variables would have changed a plain run, and are not in the cell."""

import os
import re
import shlex
from collections.abc import Collection

from compatlab.agent_client import FIXED_VARIABLES
from compatlab.execute.scrub import SECRET_NAME

_CHANGES_BEHAVIOUR = re.compile(
    r"TZ|LANG|LANGUAGE|LC_(?:ALL|COLLATE|CTYPE|MESSAGES|MONETARY|NUMERIC|TIME)|PYTHON[A-Z]+"
    r"|PYTHON_(?:GIL|JIT|CPU_COUNT)|(?:OMP|KMP|MKL|OPENBLAS|NPY|NUMBA|XLA|JAX|PYTORCH|MALLOC)_\w+"
    r"|\w+_NUM_THREADS|LD_PRELOAD|(?:DY)?LD_LIBRARY_PATH|GLIBC_TUNABLES|MPLBACKEND"
    r"|(?:C|CXX|CPP|LD|RUST)FLAGS|SOURCE_DATE_EPOCH"
)
_HARMLESS = {"PYTHONDONTWRITEBYTECODE", "PYTHONPYCACHEPREFIX", "PYTHONSTARTUP", "PYTHONUNBUFFERED"}


def dropped_variables(given: Collection[str]) -> tuple[str, ...]:
    """Return a hint, if there are any. `given` names the variables that the cell sets itself."""
    flags = {
        name: _flag(name, value)
        for name, value in sorted(os.environ.items())
        if value and _CHANGES_BEHAVIOUR.fullmatch(name) and name not in _HARMLESS
        if name not in given and value != FIXED_VARIABLES["LANG"]
    }
    if not flags:
        return ()
    names, them = ", ".join(flags), "them" if len(flags) > 1 else "it"
    return (f"your {names} did not reach the cell; pass {them} with {' '.join(flags.values())}",)


def _flag(name: str, value: str) -> str:
    """A comma would split the value in two, so such a value is left for the user to write."""
    shown = not SECRET_NAME.search(name) and value.isprintable() and not re.search("[,@]", value)
    return f"-a {shlex.quote(f'env.{name}={value}')}" if shown else f"-a env.{name}=VALUE"
