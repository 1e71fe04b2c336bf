"""For each way that a subject fails, the simplest rule that fits every cell."""

import itertools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from compatlab.analyse.explain_condition import Condition, condition, spoken
from compatlab.analyse.explain_space import MACHINE, UNSET, Box, Space
from compatlab.model import axes
from compatlab.model.result import Result
from compatlab.model.selector import Selector
from compatlab.model.status import FAILING, Status

__all__ = ["Condition", "Explanation", "Rule", "explain", "subjects"]

_VERBS = {
    Status.FAIL: "fails",
    Status.CRASH: "crashes",
    Status.TIMEOUT: "times out",
    Status.FLAKY: "is flaky",
}
_MOST_NAMED = 2
_MOST_RULES = 5


class Rule(NamedTuple):
    """Conditions that hold together. With none, it takes in every cell."""

    conditions: tuple[Condition, ...]
    results: tuple[Result, ...]

    @property
    def text(self) -> str:
        return " and ".join(each.text for each in self.conditions)

    @property
    def selector(self) -> Selector:
        return {each.axis: each.patterns for each in self.conditions}


class Explanation(NamedTuple):
    case: str
    subject: str
    status: Status
    signature: str
    results: tuple[Result, ...]
    """The cells that fail in this way. Of those that ran, exactly these fit one of the rules."""
    rules: tuple[Rule, ...]
    indifferent: tuple[str, ...]
    """Axes at whose every value it was seen, and which no rule needs."""
    open: tuple[str, ...]
    """What the cells that ran cannot tell, each as a phrase."""

    @property
    def text(self) -> str:
        """`fails when cc is clang 16 and pkg.tinygrad < 0.12.0; python makes no difference`."""
        where = ", or when ".join(rule.text for rule in self.rules[:_MOST_RULES])
        if len(self.rules) > _MOST_RULES:
            where += f", or by {len(self.rules) - _MOST_RULES:,} more rules; no simple one fits"
        said = f"when {where}" if where else "in every cell that ran"
        if self.indifferent:
            verb = "makes" if len(self.indifferent) == 1 else "make"
            said += f"; {_listed(list(self.indifferent), 'and', 10)} {verb} no difference"
        return f"{_VERBS[self.status]} {said}"


def explain(results: Iterable[Result], most: int | None = None) -> list[Explanation]:
    """By subject, and within one the commonest failure first, up to `most` of them."""
    found = []
    for group in subjects(results).values():
        failures: dict[tuple[Status, str], int] = {}
        for index, result in enumerate(group):
            if result.status in FAILING:
                key = (result.status, result.signature or "")
                failures[key] = failures.get(key, 0) | 1 << index
        if failures:
            space = Space(group)
            commonest = sorted(failures.items(), key=lambda item: -item[1].bit_count())[:most]
            found += [_explanation(space, *key, cells) for key, cells in commonest]
    return found


def subjects(results: Iterable[Result]) -> dict[tuple[str, str], list[Result]]:
    """Results by case and subject. Of several for one cell and host, the last stands."""
    groups: dict[tuple[str, str], list[Result]] = {}
    for result in {(each.cell, each.host): each for each in results}.values():
        groups.setdefault((result.case, result.subject), []).append(result)
    return groups


def _explanation(space: Space, status: Status, signature: str, cells: int) -> Explanation:
    boxes, *rivals = space.covers(cells)
    used = [axis for axis in space.masks if any(axis in box for box in boxes)]
    unseen = {
        axis: [value for value, mask in masks.items() if not mask & cells and value != UNSET]
        for axis, masks in space.masks.items()
        if axis not in used and axis not in MACHINE[:-1]
    }
    doubts = [
        *(f"it could as well be that {_text(space, rival)}" for rival in _equal(boxes, rivals)),
        *_untested(space, used),
        *(
            f"not tried there with {axis} {_listed([spoken(axis, v) for v in values], 'or')}"
            for axis, values in unseen.items()
            if values
        ),
        *list(dict.fromkeys(gap for box in boxes for gap in _gaps(space, box)))[:_MOST_RULES],
    ]
    indifferent = [
        axis
        for axis, values in unseen.items()
        if not values and sum(bool(mask & cells) for mask in space.masks[axis].values()) > 1
    ]
    first = space.results[0]
    return Explanation(
        first.case,
        first.subject,
        status,
        signature,
        _results(space, cells),
        tuple(_rule(space, box) for box in boxes),
        tuple(indifferent),
        tuple(doubts),
    )


def _rule(space: Space, box: Box) -> Rule:
    conditions = tuple(condition(space, axis, values) for axis, values in box.items())
    return Rule(conditions, _results(space, space.cells(box) & space.ran))


def _results(space: Space, cells: int) -> tuple[Result, ...]:
    bits = reversed(f"{cells:b}")
    return tuple(result for result, bit in zip(space.results, bits, strict=False) if bit == "1")


def _text(space: Space, boxes: list[Box]) -> str:
    return ", or ".join(_rule(space, box).text for box in boxes)


def _equal(best: list[Box], rivals: list[list[Box]]) -> list[list[Box]]:
    """A rule on other axes that is just as simple. The host only restates its system."""
    equal = [rival for rival in rivals if len(rival) == len(best) <= _MOST_RULES]
    return [rival for rival in equal if not any(set(box) & set(MACHINE) for box in rival)][:1]


def _untested(space: Space, used: list[str]) -> Iterator[str]:
    """Combinations of the axes that matter at which no cell ran."""
    columns = [[value for value in space.masks[axis] if value != UNSET] for axis in used]
    places = zip(*(space.columns[axis] for axis in used), strict=True)
    bits = reversed(f"{space.ran:b}")
    tested = {place for place, bit in zip(places, bits, strict=False) if bit == "1"}
    missing = (
        " + ".join(f"{a} {spoken(a, value)}" for a, value in zip(used, place, strict=True))
        for place in itertools.product(*columns)
        if place not in tested and _possible(dict(zip(used, place, strict=True)))
    )
    named = list(itertools.islice(missing, _MOST_NAMED + 1)) if used else []
    if named:
        more = ", and others" if len(named) > _MOST_NAMED else ""
        yield f"no cell ran for {', '.join(named[:_MOST_NAMED])}{more}"


def _possible(place: dict[str, str]) -> bool:
    return "cc" not in place or place.get("device", "cpu") == "cpu"


def _gaps(space: Space, box: Box) -> Iterator[str]:
    """The edges of a rule at which releases may lie that nobody tried."""
    for axis, values in box.items():
        for low, high in itertools.pairwise(space.masks[axis]):
            edge = (low in values) != (high in values)
            related = space.family(axis, low) == space.family(axis, high)
            if edge and related and not _adjacent(axis, low, high):
                yield f"any {axis} between {spoken(axis, low)} and {spoken(axis, high)} is untried"


def _adjacent(axis: str, low: str, high: str) -> bool:
    releases = [axes.split(axis, value) for value in (low, high)]
    first, second = (each.version.release for each in releases if each and each.version)
    return second == (*first[:-1], first[-1] + 1)


def _listed(words: list[str], joint: str, most: int = 4) -> str:
    if len(words) > most:
        words = [*words[: most - 1], f"{len(words) - most + 1} more"]
    return f"{', '.join(words[:-1])} {joint} {words[-1]}" if len(words) > 1 else words[0]
