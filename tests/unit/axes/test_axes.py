"""The names and values of the built-in axes."""

import re

import pytest

from compatlab import axes
from compatlab.axes.selector import clean_pattern, fits_value
from compatlab.errors import BadInput
from compatlab.model.versions import PEP440
from compatlab.plan.select import word_filter


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("numpy", "'pkg.numpy'"),
        ("ruamel.yaml", "'pkg.ruamel.yaml'"),
        ("mock", "'lock' or 'pkg.mock'"),
        ("TZ", "'env.TZ'"),
        ("pgk.numpy", "'pkg.numpy'"),
        ("compiler", "'cc'"),
    ],
)
def test_an_unknown_axis_gets_a_suggestion(typed, meant):
    with pytest.raises(BadInput, match=re.escape(f"did you mean {meant}?")):
        axes.clean_name(typed)


@pytest.mark.parametrize(
    ("axis", "value", "message"),
    [
        ("pkg.x", "lowest", "did you mean `oldest`, or resolution=lowest"),
        ("pkg.x", "oldest..2.0", "must be numbered releases"),
        ("build.x", "./here", "write a version"),
        ("date", "2024-13-01", "is not a date"),
        ("date", "2025-01-02..2025-01-01", "backwards"),
        ("resolution", "lowset", "did you mean 'lowest'"),
        ("lock", " ", "path of a file"),
    ],
)
def test_a_bad_value_says_what_to_write(axis, value, message):
    with pytest.raises(BadInput, match=message):
        axes.clean_value(axis, value)


def test_values_that_the_resolver_chooses_sort_among_releases():
    values = ["oldest", "1.9", "1.26.*", "2.0", "newest", "latest"]
    assert sorted(set(values), key=lambda value: axes.sort_key("pkg.x", value)) == values


@pytest.mark.parametrize(
    ("key", "pattern", "value", "answer"),
    [
        ("date", "<2024-10-01", "2024-09-30", True),
        ("date", "2024-01-01..2024-02-01", "2024-02-02", False),
        ("date", "2024-01-*", "2024-01-31", True),
        ("pkg.x", "<2", "newest", None),
        ("pkg.x", "1.*", "oldest", None),
        ("pkg.x", "oldest", "newest", False),
        ("build.x", "<3", "0.29.37", True),
        ("lock", "Old*", "Old.txt", True),
    ],
)
def test_selectors_work_on_the_axes_that_choose_packages(key, pattern, value, answer):
    assert fits_value(key, clean_pattern(key, pattern), value) is answer


@pytest.mark.parametrize(
    ("low", "high", "answer"),
    [("1.0", "1.0.post1", True), ("1.0", "1.0.post3", False), ("1.0.1", "1.1.0", False)],
)
def test_a_first_post_release_is_next_to_its_release(low, high, answer):
    assert PEP440.is_next(PEP440.version(low), PEP440.version(high)) is answer


def test_words_match_a_value_as_it_was_typed():
    assert word_filter("env.x==a,b")("c/s[env.X=a%2Cb]")
