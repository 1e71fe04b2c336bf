"""A run as text for other programs. A format is a module here with `write(run, store) -> str`."""

from importlib import import_module
from typing import TYPE_CHECKING

from compatlab.errors import choose

if TYPE_CHECKING:
    from compatlab.store import Run, Store


FORMATS = (
    "jsonl",
    "csv",
    "junit",
    "markdown",
)


def export(run: "Run", store: "Store", format: str) -> str:
    module = import_module(f"{__name__}.{choose('format', format, FORMATS)}")
    text: str = module.write(run, store)
    return text
