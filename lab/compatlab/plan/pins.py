"""What values such as `latest` and a lock file stand for, fixed once for every machine."""

import logging
import os
from collections.abc import Iterable, Mapping
from functools import lru_cache
from pathlib import Path

import msgspec
from msgspec.structs import replace

from compatlab import axes
from compatlab.axes import DATE, LOCK, Catalog
from compatlab.config import lockfile
from compatlab.errors import BadInput
from compatlab.files import decode_text
from compatlab.model.case import AxisValues, Case, File
from compatlab.model.cell import Cell
from compatlab.model.plan import Plan, pin_key
from compatlab.model.withheld import without_url_secrets

log = logging.getLogger(__name__)


def find_pins(
    values: AxisValues, steps: Iterable[Mapping[str, str]], day: str | None, catalog: Catalog
) -> dict[str, str]:
    """Look up what a subject's values, and those of its steps, stand for on `day` or now."""
    pins = {}
    for step in ({}, *steps):
        then = step.get(DATE, day)
        in_step = {axis: (value,) for axis, value in step.items()}
        for axis, listed in (values | in_step if DATE in step or not step else in_step).items():
            for value in listed:
                if pinned := axes.of(axis).pin(value, then, catalog):
                    key = pin_key(axis, without_url_secrets(value), then)
                    pins[key] = without_url_secrets(pinned)
    return pins


def with_lock_files(case: Case, values: Iterable[str], folder: Path) -> Case:
    """Return the case with every lock file among its files, and warn of lines that are skipped.

    A value of `lock` that names no file of the case is read from `folder`.
    """
    files = dict(case.files)
    for value in values:
        try:
            listed = lockfile.of_case(files, value)
        except BadInput:
            if os.path.normpath(value) in files:
                raise
            name, file = lockfile.for_case(value, folder)
            files[name] = file
            listed = lockfile.of_case(files, value)
        name = lockfile.name_in_case(value)
        if (text := decode_text(files[name].content)) != without_url_secrets(text):
            files[name] = replace(files[name], is_lock=True)
        for line in listed.skipped:
            log.warning("lock=%s: skipped %r: %s", value, line.text, line.reason)
        if listed.constraints:
            log.warning("lock=%s: its constraints are not applied", value)
    return replace(case, files=files)


def pinned_values(plan: Plan, cell: Cell, changes: dict[str, str]) -> dict[str, str]:
    """Return the values of one step of a cell, each replaced by what it stood for at planning."""
    values = axes.applicable(cell.axes | changes)
    as_of = values.get(DATE) or plan.as_of or plan.subject_of(cell).as_of
    pinned = {axis: plan.pins.get(pin_key(axis, v, as_of), v) for axis, v in values.items()}
    if LOCK in values:
        pinned[LOCK] = _packages_in(values[LOCK], tuple(plan.cases[cell.case].files.items()))
    return pinned


@lru_cache(maxsize=256)
def _packages_in(value: str, files: tuple[tuple[str, File], ...]) -> str:
    return msgspec.json.encode(lockfile.of_case(dict(files), value)).decode()
