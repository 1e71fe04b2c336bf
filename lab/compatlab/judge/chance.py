"""The one policy for telling a difference between two sides from chance.

Searches apply it through `search.sampler`, and `try` and `run` through `runner.confirm`. Only
repeats count: the runs that made two sides look different are no evidence that they are.
"""

import math

CHANCE = 0.005
"""The highest p-value at which two steady sides differ."""
CHANCE_IF_FLAKY = 0.001
"""A flaky script offers many false differences, so each of them must meet a higher bar."""
REPEATS_OF_ONE_SIDE = math.ceil(-math.log2(CHANCE))
"""With no other side to compare with, so many equal repeats rule out a fair coin."""
REPEATS_OF_EACH_SIDE = next(n for n in range(1, 100) if 1 / math.comb(2 * n, n) <= CHANCE)
"""So many repeats of each of two steady sides show that they differ."""

_LEAST_SECONDS = 0.1
_MOST_IMBALANCE = 4


def chance(shown: int, runs: int, other_runs: int) -> float:
    """Return the one-sided p-value of Fisher's exact test.

    That is the chance that all `shown` failures fall among one side's `runs`, and none among the
    `other_runs` of another, if both fail equally often.
    """
    return math.comb(runs, shown) / math.comb(runs + other_runs, shown)


def beyond_chance(shown: int, runs: int, other_runs: int, *, flaky: bool = False) -> bool:
    """Whether `shown` failures in `runs`, and none in `other_runs`, show that two sides differ."""
    return chance(shown, runs, other_runs) <= (CHANCE_IF_FLAKY if flaky else CHANCE)


def runs_next(runs: int, other_runs: int, seconds: float, other_seconds: float) -> bool:
    """Whether to repeat one side before the other. A slow side, as a hang is, runs less often."""
    ratio = math.sqrt(max(seconds, _LEAST_SECONDS) / max(other_seconds, _LEAST_SECONDS))
    return runs * min(max(ratio, 1 / _MOST_IMBALANCE), _MOST_IMBALANCE) <= other_runs
