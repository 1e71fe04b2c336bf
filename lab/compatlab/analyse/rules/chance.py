"""How many attempts it takes to tell a rule from chance."""

import math
from collections.abc import Iterable, Sequence

from compatlab.model.result import Result
from compatlab.model.status import Status

REPEATS = 8
"""A fair coin agrees with this many repeats once in 256 times. With half of them on each side
of a rule, a script that fails at any other rate agrees less often still."""
VARIES = "it failed in every attempt, but not always in the same way; the first is shown"
"""The note on a result whose attempts had different signatures."""
CHANCE = 0.005
"""Two cells differ if `chance` is at most this."""
_CHANCE_OF_LUCK = 0.002


def chance(shown: int, runs: int, other_runs: int) -> float:
    """The one-sided p-value of Fisher's exact test.

    That is the chance that all `shown` failures fall among one value's `runs`, and none among the
    `other_runs` of another, if both fail equally often.
    """
    return math.comb(runs, shown) / math.comb(runs + other_runs, shown)


def is_steady(result: Result) -> bool:
    """Whether all attempts at a cell ended in the same way."""
    return result.status is not Status.FLAKY and VARIES not in result.notes


def repeats_of(results: Iterable[Result]) -> int:
    """Count the attempts after each cell's first, which chose the rule and so cannot test it."""
    return sum(max(result.attempts - 1, 0) for result in results)


def is_confirmed(failing: Iterable[Result], passing: Iterable[Result]) -> bool:
    """Whether the two sides of a rule have been repeated often enough."""
    repeats = repeats_of(failing)
    return repeats >= REPEATS // 2 and repeats + repeats_of(passing) >= REPEATS


def flaky_rate(results: Iterable[Result]) -> tuple[int, int]:
    """Count the failures and the attempts of the flaky cells among these."""
    flaky = [result for result in results if result.status is Status.FLAKY]
    return sum(each.failures for each in flaky), sum(each.attempts for each in flaky)


def passes_needed(failing: Sequence[Result], cells: int) -> float:
    """Return how often a cell must pass to show that it lacks a flaky failure. May be infinite.

    By Fisher's exact test against the flaky cells, corrected for the number of `cells` that
    could each have passed by luck.
    """
    failures, attempts = flaky_rate(failing)
    chance = 1.0
    for passes in range(1, 10_000):
        chance *= 1 - min(failures, attempts) / (attempts + passes)
        if chance * cells <= _CHANCE_OF_LUCK:
            return passes
    return math.inf
