import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from compatlab.search.bisection import bisect
from compatlab.search.oracle import PASS, SKIP, Seen

BUG, OTHER = Seen("other", "bug"), Seen("other", "other")
MEANING = {".": PASS, "B": BUG, "o": OTHER, "_": SKIP}


def run(history, budget=70, **keywords):
    """`history` has a character for each release. No release may be tried twice."""
    tried = []

    def probe(position):
        assert position not in tried
        tried.append(position)
        return MEANING[history[position]]

    return bisect(len(history), probe, budget, **keywords)


@given(st.integers(1, 3000), st.integers(1, 3000), st.sampled_from([".B", "B.", "oB"]), st.data())
def test_one_boundary_is_exact_and_costs_a_logarithm(before, after, kinds, data):
    history = kinds[0] * before + kinds[1] * after
    suspects = data.draw(st.lists(st.integers(0, len(history) - 1), max_size=5))
    found = run(history, suspects=suspects)
    assert found.boundaries == [(before - 1, before)] and found.finished
    assert len(found.seen) <= math.ceil(math.log2(len(history))) + 3


@given(st.text(".Bo_", min_size=2, max_size=40), st.integers(2, 50), st.sampled_from([None, BUG]))
def test_it_claims_only_what_it_saw(history, budget, bug):
    found = run(history, budget, bug=bug)
    assert sum(each != SKIP for each in found.seen.values()) <= budget
    assert found.boundaries == sorted(found.boundaries)
    for low, high in found.boundaries:
        ends = {found.seen[low], found.seen[high]}
        assert low < high and len(ends) == 2 and SKIP not in ends
        assert all(found.seen.get(inside) not in ends for inside in range(low + 1, high))
        if bug:
            assert BUG in ends
    if found.finished and not found.boundaries:
        assert len(found.seen) == len(history)
        assert not ("." in history and "B" in history)


@given(st.integers(0, 30), st.integers(0, 30), st.sets(st.integers(0, 61), max_size=20))
def test_releases_that_cannot_run_widen_a_boundary_no_more_than_they_must(before, after, broken):
    whole = "." * before + "B" * after
    history = "".join(["."] + ["_" if i in broken else c for i, c in enumerate(whole)] + ["B"])
    assert run(history).boundaries == [(history.rindex("."), history.index("B"))]


@pytest.mark.parametrize(
    ("history", "bug", "boundaries"),
    [
        ("....o..BB", None, [(6, 7)]),
        ("BB..o....", None, [(1, 2)]),
        ("..BBoBBBB", None, [(1, 2)]),
        ("...ooBBBB", None, [(2, 5)]),
        ("BBBoo....", None, [(4, 5)]),
        ("BBBoo....", BUG, [(2, 5)]),
        ("....o..B..", BUG, [(6, 7), (7, 8)]),
        ("oo.....B..", BUG, [(6, 7), (7, 8)]),
        (".......B..", None, [(6, 7), (7, 8)]),
        ("BBB.BBBBBB", None, [(2, 3), (3, 4)]),
        ("____..B___", None, [(5, 6)]),
        ("..o.......", BUG, []),
        ("BBBoBBB", None, []),
        ("oooBBBB", BUG, [(2, 3)]),
        ("______", None, []),
    ],
)
def test_what_is_reported(history, bug, boundaries):
    found = run(history, bug=bug)
    assert found.boundaries == boundaries and found.finished


def test_a_suspect_is_tried_before_the_gaps():
    found = run("." * 70 + "B" + "." * 29, suspects=[70])
    assert found.boundaries == [(69, 70), (70, 71)]
    assert len(found.seen) <= 3 + 7 + 5


def test_a_spent_budget_is_not_taken_for_no_boundary():
    found = run("." * 100, budget=10)
    assert (len(found.seen), found.finished) == (10, False)
