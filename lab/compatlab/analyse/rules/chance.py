"""Applies the policy of `judge.chance` to the attempts that results count."""

import math
from bisect import bisect_left
from collections.abc import Iterable, Sequence

from compatlab.judge.chance import CHANCE_IF_FLAKY, REPEATS_OF_ONE_SIDE, beyond_chance, chance
from compatlab.model.result import Result
from compatlab.model.status import Status

VARIES = "it failed in every attempt, but not always in the same way; the first is shown"
"""The note on a result whose attempts had different signatures."""
_MOST_PASSES = 10_000


def is_steady(result: Result) -> bool:
    """Whether all attempts at a cell ended in the same way."""
    return result.status is not Status.FLAKY and VARIES not in result.notes


def repeats_of(results: Iterable[Result]) -> int:
    """Count the attempts after each cell's first, which chose the rule and so cannot test it."""
    return sum(max(result.attempts - 1, 0) for result in results)


def is_confirmed(failing: Sequence[Result], passing: Sequence[Result]) -> bool:
    """Whether a steady failure, and the passes beside it if any, have been repeated enough.

    A suite repeats only its failing tests, so those are judged by themselves.
    """
    repeats = repeats_of(failing)
    if not passing or any(result.test_counts for result in failing):
        return repeats >= REPEATS_OF_ONE_SIDE
    return beyond_chance(repeats, repeats, repeats_of(passing))


def flaky_rate(results: Iterable[Result]) -> tuple[int, int]:
    """Count the failures and the attempts of the flaky cells among these."""
    flaky = [result for result in results if result.status is Status.FLAKY]
    return sum(each.failures for each in flaky), sum(each.attempts for each in flaky)


def passes_needed(failing: Sequence[Result], cells: int) -> float:
    """Return how often a cell must pass to show that it lacks a flaky failure. May be infinite.

    The bar is corrected for the number of other `cells`, which could each have passed by luck.
    """
    failures, attempts = flaky_rate(failing)
    bar = CHANCE_IF_FLAKY / max(cells - 1, 1)
    passes = range(1, _MOST_PASSES)
    enough = bisect_left(
        passes, True, key=lambda n: chance(min(failures, attempts), attempts, n) <= bar
    )
    return passes[enough] if enough < len(passes) else math.inf
