"""Which releases of a package, an interpreter or a compiler a subject fails on."""

import itertools
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from compatlab.analyse.explain_condition import spoken
from compatlab.analyse.explain_space import UNSET, Space
from compatlab.model import axes
from compatlab.model.result import Result
from compatlab.model.status import FAILING, RAN, SURPRISES

__all__ = ["Span", "affected"]

State = Literal["known", "surprising", "mixed", "passes", "unknown"]


class Span(NamedTuple):
    """Neighbouring tried values that fare alike. It says nothing of releases between them."""

    values: tuple[str, ...]
    state: State
    """`known`, `surprising`: every cell fails, and all or not all of them as the case expects.
    `mixed`: it depends on another axis. `unknown`: no cell ran."""
    text: str
    """`0.9.2 to 0.11.0`."""


def affected(results: Iterable[Result]) -> dict[str, list[Span]]:
    """For one subject's results: each ordered axis that varies, as spans from old to new."""
    space = Space(list(results))
    return {axis: _spans(space, axis) for axis in space.masks if axes.is_ordered(axis)}


def _spans(space: Space, axis: str) -> list[Span]:
    ran: dict[str, list[Result]] = {value: [] for value in space.masks[axis]}
    for value, result in zip(space.columns[axis], space.results, strict=True):
        if result.status in RAN:
            ran[value].append(result)
    ran.pop(UNSET, None)
    runs = itertools.groupby(ran, lambda v: (space.family(axis, v), _state(ran[v])))
    return [_span(axis, tuple(values), state) for (_, state), values in runs]


def _state(results: list[Result]) -> State:
    failed = {result.status in FAILING for result in results}
    if len(failed) != 1:
        return "mixed" if failed else "unknown"
    if True not in failed:
        return "passes"
    return "surprising" if any(result.verdict in SURPRISES for result in results) else "known"


def _span(axis: str, values: Sequence[str], state: State) -> Span:
    ends = dict.fromkeys(spoken(axis, value) for value in (values[0], values[-1]))
    return Span(tuple(values), state, " to ".join(ends))
