"""The minimiser, on sets whose answer is known."""

import math
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from compatlab.search.minimise import minimise


@pytest.mark.parametrize("count", [0, 1, 2, 5])
def test_it_finds_the_needed_parts_in_few_tests_and_asks_nothing_twice(count):
    needed, asked = sorted(random.Random(count).sample(range(200), count)), []

    def holds(parts):
        asked.append(tuple(parts))
        return set(needed) <= set(parts)

    assert minimise(range(200), holds) == needed
    assert len(asked) == len(set(asked)) <= 1 + count * (math.log2(200) + 3)


@given(st.integers(0, 10_000), st.integers(1, 10))
def test_whatever_the_test_says_no_part_of_the_result_can_be_dropped(seed, size):
    def holds(parts):
        return len(parts) == size or random.Random(f"{seed} {parts}").random() < 0.3

    found = minimise(range(size), holds)
    assert holds(found)
    assert not any(holds([each for each in found if each != dropped]) for dropped in found)
