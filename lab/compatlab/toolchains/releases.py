"""Old form."""

from typing import Any

from compatlab import toolchains


def here(context: Any) -> Any:
    from importlib import import_module

    return import_module("compatlab.machines.local").HostSite(context)


def between(context: Any, axis: str, first: str, last: str, precision: int) -> list[str]:
    return toolchains.between(here(context), axis, first, last, precision)
