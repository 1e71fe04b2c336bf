"""The search on scripts that fail at random, in seeded simulations."""

import math
import random

import pytest

from compatlab.judge.chance import chance
from compatlab.search.bisection import bisect_and_confirm
from compatlab.search.oracle import PASS, SKIP, Seen
from compatlab.search.sampler import CONFIDENCE, Sample

BUG, OTHER = Seen("other", "bug"), Seen("other", "other")


def simulate(rates, seed, otherwise=PASS, **keywords):
    """Each value shows the bug at its rate."""
    toss = random.Random(seed).random
    return bisect_and_confirm(
        len(rates), lambda p: Sample(BUG if toss() < rates[p] else otherwise), 40, **keywords
    )


def runs_of(answer):
    return sum(map(len, answer.runs.values()))


@pytest.mark.parametrize(("rate", "count"), [(0.5, 2), (0.5, 20), (0.2, 8), (0.8, 8)])
def test_a_coin_toss_has_no_boundary(rate, count):
    false = sum(bool(simulate([rate] * count, seed).found.boundaries) for seed in range(500))
    assert false < 500 * (1 - CONFIDENCE)


def test_a_toss_between_two_failures_has_no_boundary():
    false = sum(bool(simulate([0.5] * 8, seed, OTHER).found.boundaries) for seed in range(300))
    assert false < 300 * (1 - CONFIDENCE)


@pytest.mark.parametrize("count", [2, 10, 100])
@pytest.mark.parametrize("fixed", [False, True])
def test_a_bug_that_shows_three_times_in_ten_is_placed(count, fixed):
    right = 0
    for seed in range(100):
        first = random.Random(seed).randrange(1, count)
        rates = [0.3 * ((position >= first) != fixed) for position in range(count)]
        right += simulate(rates, seed + 1000).found.boundaries == [(first - 1, first)]
    assert right >= 95


def test_a_steady_bug_costs_ten_repeats_and_no_more_values():
    answer = simulate([0] * 37 + [1] * 63, 0)
    assert answer.found.boundaries == [(36, 37)]
    assert len(answer.runs) <= math.ceil(math.log2(100)) + 3
    assert runs_of(answer) == len(answer.runs) + 10


def test_a_hang_is_repeated_less_often_than_a_quick_pass():
    answer = bisect_and_confirm(2, lambda p: Sample(BUG, 120) if p else Sample(PASS, 0.2), 40)
    assert answer.found.boundaries == [(0, 1)] and len(answer.runs[1]) == 4


def test_a_failure_that_never_comes_back_is_no_boundary():
    once = [BUG]
    answer = bisect_and_confirm(2, lambda p: Sample(once.pop() if p and once else PASS), 40)
    assert (answer.found.boundaries, answer.unconfirmed) == ([], [(0, 1)])


def test_a_value_that_stops_running_confirms_nothing():
    once = [PASS]
    answer = bisect_and_confirm(2, lambda p: Sample(BUG if p else once.pop() if once else SKIP), 40)
    assert (answer.found.boundaries, answer.unconfirmed) == ([], [(0, 1)])


def test_repeat_is_the_least_number_of_runs():
    answer = simulate([0, 0, 1, 1, 1], 0, repeat=20)
    assert {len(each) for each in answer.runs.values()} == {20}


def test_chance_is_fishers_exact_test():
    assert chance(4, 4, 4) == pytest.approx(1 / 70)  # the lady tasting tea
    assert chance(0, 10, 10) == 1
