"""Makes a plan: multiplies a profile's values by each subject's axes."""

import itertools
import logging
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from compatlab import axes
from compatlab.axes import DATE, LOCK, Catalog
from compatlab.axes.selector import (
    SYSTEM_PYTHON,
    Facts,
    allows,
    describe,
    fits,
    fits_value,
    is_literal,
    measured_facts,
    spellings,
)
from compatlab.config import limits
from compatlab.config.values import public_selector
from compatlab.errors import BadInput, suggest
from compatlab.model.case import AxisValues, Case, Profile, Selector, Subject, digest
from compatlab.model.cell import Cell, make_cell
from compatlab.model.plan import Plan, day_of, pin_key
from compatlab.model.withheld import withhold
from compatlab.plan.file import with_public_steps
from compatlab.plan.pins import find_pins, with_lock_files

log = logging.getLogger(__name__)


class _Block(NamedTuple):
    """A subject, and values whose every combination is a cell of it."""

    case: str
    subject: Subject
    values: AxisValues
    exclude: tuple[Selector, ...]
    day: str | None
    """The date at which `latest` is taken, if not today."""


def make_plan(
    profile: Profile,
    cases: Mapping[str, Case],
    overrides: AxisValues,
    catalog: Catalog,
    base: Path = Path(),
) -> Plan:
    """Return the plan of all cells of a profile.

    `overrides` are the `-a` flags, which replace its values. A lock file that a case lacks is read
    from the current folder if a flag names it, and otherwise from `base`.
    """
    _check_used(overrides, cases.values())
    blocks = [
        block
        for case in cases.values()
        for subject in case.subjects.values()
        for block in _blocks(profile, case.name, subject, overrides, catalog)
    ]
    blocks = [it._replace(values=each) for it in blocks for each in axes.by_origin(it.values)]
    _check_size(profile, blocks)
    blocks = [each for block in blocks for each in _by_date(block, catalog)]
    blocks = [block._replace(values=_expanded(block, catalog)) for block in blocks]
    _check_size(profile, blocks)
    excludable = [_names(b.case, b.subject) | b.values for b in blocks if b.exclude]
    _warn_of_idle_excludes(profile, excludable, overrides)

    pins: dict[str, str] = {}
    cells: dict[str, Cell] = {}
    for block in blocks:
        pins |= find_pins(block.values, block.subject.steps, block.day, catalog)
        cells |= {cell.id: cell for cell in _cells(block, pins, catalog)}
    flags = {axis: [axes.public_value(axis, v) for v in overrides[axis]] for axis in overrides}
    planned = {
        (axis, v) for block in blocks for axis, listed in block.values.items() for v in listed
    }
    folder = Path() if LOCK in overrides else base
    return Plan(
        profile=profile.name,
        cases={name: _planned_case(case, cells.values(), folder) for name, case in cases.items()},
        cells=tuple(cells.values()),
        pins=pins,
        allow_unavailable=profile.allow_unavailable,
        as_of=profile.as_of,
        overrides=digest(flags) if flags else "",
        complete=not any(axes.split_range(*pair) for pair in planned),  # not looked up
    )


def _planned_case(case: Case, cells: Iterable[Cell], folder: Path) -> Case:
    """Return a case as the plan holds it: with its lock files, and no secrets in its steps."""
    tables = [cell.axes for cell in cells if LOCK in cell.axes and cell.case == case.name]
    tables += [step for subject in case.subjects.values() for step in subject.steps]
    if locks := [table[LOCK] for table in tables if LOCK in table]:
        case = with_lock_files(case, dict.fromkeys(locks), folder)
    subjects = {name: with_public_steps(subject) for name, subject in case.subjects.items()}
    return replace(case, subjects=subjects)


def _names(case: str, subject: Subject) -> AxisValues:
    return {"case": (case,), "subject": (subject.name,)}


def _planning_machine(keys: Iterable[str], catalog: Catalog) -> AxisValues:
    """Return facts about the machine that plans, measured only if `keys` asks for them."""
    if SYSTEM_PYTHON not in keys:
        return {}
    found = catalog.measure("python")
    return {SYSTEM_PYTHON: (found,) if found else ()}


def _check_used(overrides: AxisValues, cases: Iterable[Case]) -> None:
    used = {axis for case in cases for subject in case.subjects.values() for axis in subject.axes}
    used.add("platform")
    for axis in overrides:
        if axis not in used:
            raise BadInput(f"no subject uses the axis {axis}; {suggest(axis, sorted(used))}")


def _check_size(profile: Profile, blocks: list[_Block]) -> None:
    count = sum(math.prod(map(len, block.values.values())) for block in blocks)
    if count > limits.CELLS:
        size = f"{count:,}" if count < 10**15 else f"about 10^{int(math.log10(count))}"
        raise BadInput(
            f"the profile {profile.name} makes {size} cells, more than the limit of "
            f"{limits.CELLS:,}; give its axes fewer values"
        )


def _blocks(
    profile: Profile, case: str, subject: Subject, overrides: AxisValues, catalog: Catalog
) -> list[_Block]:
    given = subject.values | profile.axes | overrides
    used = dict.fromkeys((*subject.axes, "platform"))
    values = {axis: given[axis] for axis in used if axis in given}
    values |= {
        axis: (default,)
        for axis in used
        if axis not in given and (default := axes.of(axis).default)
    }
    values = {axis: values[axis] for axis in used if axis in values}
    day = day_of(profile.as_of or subject.as_of)
    blocks = [_Block(case, subject, values, tuple(map(public_selector, profile.exclude)), day)]

    for entry in profile.include:
        names = _names(case, subject) | _planning_machine(entry, catalog)
        wanted = {key: patterns for key, patterns in entry.items() if key not in names}
        named = {key: patterns for key, patterns in entry.items() if key in names}
        if fits(named, names) and wanted.keys() <= used.keys():
            added = {
                axis: _included(axis, patterns, values.get(axis, ()), axis in overrides)
                for axis, patterns in wanted.items()
            }
            blocks.append(_Block(case, subject, values | added, (), day))
    return blocks


def _included(
    axis: str, patterns: tuple[str, ...], present: tuple[str, ...], fixed: bool
) -> tuple[str, ...]:
    """Return the values of an `[[include]]`: plain ones, and present ones that a pattern fits."""
    picked: list[str] = []
    for pattern in patterns:
        if is_literal(axis, pattern) and not fixed:
            picked.append(pattern)
        else:
            picked += [
                value
                for value in present
                if any(fits_value(axis, pattern, each) for each in spellings(axis, value))
            ]
    return tuple(dict.fromkeys(picked))


def _by_date(block: _Block, catalog: Catalog) -> list[_Block]:
    """Split a block by its dates, since `latest` is another release on each."""
    if DATE not in block.values:
        return [block]
    days = _single_values(DATE, block.values[DATE], None, catalog)
    return [block._replace(values=block.values | {DATE: (day,)}, day=day) for day in days]


def _expanded(block: _Block, catalog: Catalog) -> AxisValues:
    values = block.values
    return {axis: _single_values(axis, values[axis], block.day, catalog) for axis in values}


def _single_values(
    axis: str, listed: Iterable[str], day: str | None, catalog: Catalog
) -> tuple[str, ...]:
    """Replace each range by its releases. One that cannot be looked up now stays as it is."""
    single: list[str] = []
    for value in listed:
        ends = axes.split_range(axis, value)
        single += (ends and axes.of(axis).releases(*ends, day, catalog)) or [value]
    return tuple(dict.fromkeys(single))


def _cells(block: _Block, pins: Mapping[str, str], catalog: Catalog) -> Iterator[Cell]:
    subject = block.subject
    columns = [
        [axes.public_value(axis, v) for v in listed] for axis, listed in block.values.items()
    ]
    _check_steps(block)
    selectors = [subject.only, *block.exclude]
    asked = {key for selector in selectors for key in selector}
    conditional = [axis for axis in block.values if axes.of(axis).only]
    for combination in itertools.product(*columns):
        values = dict(zip(block.values, combination, strict=True))
        for axis in conditional:
            if not axes.applies(axis, values):
                del values[axis]
        if asked:
            facts = _facts(block, values, asked, pins, catalog)
            if allows(subject.only, facts) is False:
                continue
            if any(selector and fits(selector, facts) for selector in block.exclude):
                continue
        yield make_cell(block.case, subject.name, values)


def _facts(
    block: _Block,
    values: dict[str, str],
    asked: set[str],
    pins: Mapping[str, str],
    catalog: Catalog,
) -> Facts:
    """Return what selectors see of a planned cell, with `latest` and `system` looked up."""
    labels = {axis: values[axis] for axis in asked & values.keys() | {"platform"}}
    meanings = {}
    for axis, value in labels.items():
        meaning = pins.get(pin_key(axis, value, block.day))
        if value == "system" and axes.is_toolchain(axis) and values["platform"] == "host":
            meaning = catalog.measure(axis)
        meanings[axis] = meaning or value
    names = _names(block.case, block.subject) | _planning_machine(asked, catalog)
    return {**measured_facts(labels, meanings), **names}


def _check_steps(block: _Block) -> None:
    """Refuse steps on different machines: the runs of a cell share one HOME."""
    from compatlab import machines

    for platform in block.values["platform"]:
        if allows(block.subject.only, {"platform": [platform]}) is False:
            continue
        visited = {step.get("platform", platform) for step in block.subject.steps}
        if len(visited) > 1 and not all(machines.of(each).local for each in visited):
            raise BadInput(
                f"{block.case}/{block.subject.name}: its steps cannot share one HOME across "
                f'{" and ".join(sorted(visited))}; narrow it with only = {{ platform = "host" }}'
            )


def _warn_of_idle_excludes(
    profile: Profile, subjects: Sequence[AxisValues], overrides: AxisValues
) -> None:
    """Warn of an `[[exclude]]` that can match no cell, which is most often a typo.

    `subjects` has each subject's values, with its names under `case` and `subject`. An exclude
    that may match under other `-a` flags, in another job or on another machine is fine.
    """
    replaced = {*overrides, *(axis for job in profile.jobs for axis in job.axes)}
    for number, selector in enumerate(profile.exclude, 1):
        fixed = {
            key: patterns
            for key, patterns in selector.items()
            if key != SYSTEM_PYTHON and replaced.isdisjoint({key, *axes.of(key).only})
        }
        if not (selector and any(_may_match(fixed, values) for values in subjects)):
            log.warning(
                "[[exclude]] number %d of the profile %s matches no cell (%s); "
                "correct or remove it",
                number,
                profile.name,
                withhold(describe(selector)) or "it is empty",
            )


def _may_match(selector: Selector, values: Mapping[str, Sequence[str]]) -> bool:
    for axis, wanted in (pair for key in selector for pair in axes.of(key).only.items()):
        if wanted not in values.get(axis, [wanted]):
            return False
        if axis in values:
            values = {**values, axis: [wanted]}
    return all(
        any(_may_fit(key, patterns, value) for value in values.get(key, ()))
        for key, patterns in selector.items()
    )


def _may_fit(key: str, patterns: tuple[str, ...], value: str) -> bool:
    if axes.of(key).is_floating(value) or axes.split_range(key, value):
        return True
    return fits({key: patterns}, {key: spellings(key, value)}) is not False
