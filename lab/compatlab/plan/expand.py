"""Multiplies a profile's values by each subject's axes."""

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from msgspec.structs import replace

from compatlab import axes, machines
from compatlab.axes import Catalog
from compatlab.axes.selector import (
    SYSTEM_PYTHON,
    Facts,
    Selector,
    allows,
    fits,
    fits_value,
    is_literal,
    measured_facts,
    spellings,
)
from compatlab.config import limits
from compatlab.config.values import public_selector
from compatlab.errors import BadInput, unknown
from compatlab.model.case import AxisValues, Case, Profile, Subject
from compatlab.model.cell import Cell, make_cell, without_credentials
from compatlab.model.plan import Plan, day_of, pin_key
from compatlab.plan.excludes import warn_of_idle_excludes
from compatlab.plan.public import with_public_steps


class _Block(NamedTuple):
    """A subject, and values whose every combination is a cell of it."""

    case: str
    subject: Subject
    values: AxisValues
    exclude: tuple[Selector, ...]
    day: str | None
    """The date at which `latest` is taken, if not today."""


def make_plan(
    profile: Profile, cases: Mapping[str, Case], overrides: AxisValues, catalog: Catalog
) -> Plan:
    """All cells of a profile. `overrides` are the `-a` flags, which replace its values."""
    _check_used(overrides, cases.values())
    blocks = [
        block
        for case in cases.values()
        for subject in case.subjects.values()
        for block in _blocks(profile, case.name, subject, overrides, catalog)
    ]
    _check_size(profile, blocks)
    blocks = [block._replace(values=_expanded(block, catalog)) for block in blocks]
    _check_size(profile, blocks)
    excludable = [_names(b.case, b.subject) | b.values for b in blocks if b.exclude]
    warn_of_idle_excludes(profile, excludable, overrides)

    pins: dict[str, str] = {}
    cells: dict[str, Cell] = {}
    for block in blocks:
        pins |= _pins(block, catalog)
        cells |= {cell.id: cell for cell in _cells(block, pins, catalog)}
    return Plan(
        profile=profile.name,
        cases={name: _planned_case(case) for name, case in cases.items()},
        cells=tuple(cells.values()),
        pins=pins,
        allow_unavailable=profile.allow_unavailable,
        as_of=profile.as_of,
    )


def _planned_case(case: Case) -> Case:
    subjects = {name: with_public_steps(subject) for name, subject in case.subjects.items()}
    return replace(case, subjects=subjects)


def _names(case: str, subject: Subject) -> AxisValues:
    return {"case": (case,), "subject": (subject.name,)}


def _planner(keys: Iterable[str], catalog: Catalog) -> AxisValues:
    """The facts about the planning machine itself, measured only if `keys` asks for them."""
    if SYSTEM_PYTHON not in keys:
        return {}
    found = catalog.measure("python")
    return {SYSTEM_PYTHON: (found,) if found else ()}


def _check_used(overrides: AxisValues, cases: Iterable[Case]) -> None:
    used = {axis for case in cases for subject in case.subjects.values() for axis in subject.axes}
    for axis in overrides:
        if axis not in used | {"platform"}:
            hint = str(unknown("axis", axis, sorted(used | {"platform"}))).partition("; ")[2]
            raise BadInput(f"no subject uses the axis {axis}; {hint}")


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
        names = _names(case, subject) | _planner(entry, catalog)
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
    """A plain value is added as it is. A glob or a specifier picks among the present ones."""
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


def _expanded(block: _Block, catalog: Catalog) -> AxisValues:
    expanded = {}
    for axis, listed in block.values.items():
        single: list[str] = []
        for value in listed:
            ends = axes.split_range(axis, value)
            single += (ends and axes.of(axis).releases(*ends, block.day, catalog)) or [value]
        expanded[axis] = tuple(dict.fromkeys(single))
    return expanded


def _pins(block: _Block, catalog: Catalog) -> dict[str, str]:
    pairs = [(axis, value) for axis, listed in block.values.items() for value in listed]
    pairs += [pair for step in block.subject.steps for pair in step.items()]
    return {
        pin_key(axis, without_credentials(value), block.day): without_credentials(pinned)
        for axis, value in pairs
        if (pinned := axes.of(axis).pin(value, block.day, catalog))
    }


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
    """What selectors see of a planned cell, with `latest` and `system` looked up."""
    labels = {axis: values[axis] for axis in asked & values.keys() | {"platform"}}
    meanings = {}
    for axis, value in labels.items():
        meaning = pins.get(pin_key(axis, value, block.day))
        if value == "system" and axes.is_toolchain(axis) and values["platform"] == "host":
            meaning = catalog.measure(axis)
        meanings[axis] = meaning or value
    names = _names(block.case, block.subject) | _planner(asked, catalog)
    return {**measured_facts(labels, meanings), **names}


def _check_steps(block: _Block) -> None:
    """The runs of a cell share one HOME, so they must share one machine."""
    for platform in block.values["platform"]:
        if allows(block.subject.only, {"platform": [platform]}) is False:
            continue
        visited = {step.get("platform", platform) for step in block.subject.steps}
        if len(visited) > 1 and not all(machines.of(each).local for each in visited):
            raise BadInput(
                f"{block.case}/{block.subject.name}: its steps cannot share one HOME across "
                f'{" and ".join(sorted(visited))}; narrow it with only = {{ platform = "host" }}'
            )
