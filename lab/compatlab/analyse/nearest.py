"""Finds the passing cell that is closest to a failing one, and what differs between them."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from compatlab import axes
from compatlab.model.result import Result, measured_here
from compatlab.model.status import Status

_MOST_COMPARED = 20


class Difference(NamedTuple):
    key: str
    """An axis, or something measured: `pkg.numpy`, `cpu`, `device.driver`."""
    failing: str | None
    passing: str | None
    """None where that cell has no such thing."""
    asked: bool
    """The cells' ids differ in it. Otherwise it came along unasked, as a dependency does."""

    @property
    def text(self) -> str:
        if self.failing is None:
            return f"{self.key}: {self.passing}, only where it passes"
        if self.passing is None:
            return f"{self.key}: {self.failing}, only where it fails"
        return f"{self.key}: {self.failing} fails, {self.passing} passes"


class Nearest(NamedTuple):
    failing: Result
    passing: Result
    differences: tuple[Difference, ...]


def nearest_pass(failing: Result, results: Iterable[Result]) -> Nearest | None:
    """Return the closest passing cell of the same subject, from any host or run in `results`."""
    return nearest_pair([failing], results)


def nearest_pair(failing: Sequence[Result], results: Iterable[Result]) -> Nearest | None:
    """Return the closest pair of one of a subject's failing cells and a passing one."""
    own = [r for r in results if (r.case, r.subject) == (failing[0].case, failing[0].subject)]
    passing = [result for result in measured_here(own) if result.status is Status.PASS]
    pairs = [(bad, good) for bad in failing[:_MOST_COMPARED] for good in passing]
    if not pairs:
        return None
    apart = [len(changed_axes(*pair)) + (pair[0].host != pair[1].host) for pair in pairs]
    least = min(apart)
    close = [pair for pair, count in zip(pairs, apart, strict=True) if count == least]
    ranks = _ranks([*own, *failing])

    def distance(pair: tuple[Result, Result]) -> tuple[int, int]:
        bad, good = pair
        steps = sum(
            abs(ranks.get(_place(bad, axis), 0) - ranks.get(_place(good, axis), 0))
            for axis in changed_axes(bad, good)
        )
        return steps, len(bad.measured.items() ^ good.measured.items())

    bad, good = min(close, key=distance)
    return Nearest(bad, good, differences(bad, good))


def differences(failing: Result, passing: Result) -> tuple[Difference, ...]:
    """Return what differs between two cells, as measured: axes, then packages, then the rest."""
    asked = changed_axes(failing, passing)
    bad, good = ({"host": each.host} | each.axes | each.measured for each in (failing, passing))
    for axis in asked & failing.axes.keys() & passing.axes.keys():
        if bad[axis] == good[axis]:  # two commits, say, that carry one version
            bad[axis], good[axis] = failing.axes[axis], passing.axes[axis]
    found = [
        Difference(key, bad.get(key), good.get(key), key in asked)
        for key in sorted(bad.keys() | good.keys())
        if bad.get(key) != good.get(key)
    ]
    return tuple(sorted(found, key=_relevance))


def _relevance(each: Difference) -> tuple[bool, ...]:
    return not each.asked, not axes.is_package(each.key), None in (each.failing, each.passing)


def changed_axes(first: Result, second: Result) -> set[str]:
    return {axis for axis, _ in first.axes.items() ^ second.axes.items()}


def _place(result: Result, axis: str) -> tuple[str, str]:
    return axis, result.measured.get(axis) or result.axes.get(axis, "")


def _ranks(results: Iterable[Result]) -> dict[tuple[str, str], int]:
    """Return each value's position. Only positions on one axis are ever compared."""
    places = {_place(result, axis) for result in results for axis in result.axes}
    ordered = sorted(places, key=lambda place: (place[0], axes.sort_key(*place)))
    return {place: index for index, place in enumerate(ordered)}
