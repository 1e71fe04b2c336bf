"""Whether a run showed the error that a report quotes."""

import pytest

from compatlab.judge.matching import Match, match_error, says
from compatlab.judge.observation import errors_in

KEYWORD = "TypeError: {}__init__() got an unexpected keyword argument '{}'"
LOWERING = "LoweringError: Failed in nopython mode\n'v__{}binary_subscr_{}' is not a valid name"
FRAME = "File \"/v/site-packages/{}/a.py\", line 3, in f\nTypeError: 'NoneType' is not callable"


def match(quoted, seen):
    return match_error(errors_in(quoted)[-1], errors_in(seen)[-1])


@pytest.mark.parametrize(
    ("quoted", "seen"),
    [
        (KEYWORD.format("Client.", "a"), KEYWORD.format("", "a")),
        ("E   pkg.errors.ParseError: bad input", "ParseError: bad input"),
        (LOWERING.format(28, 7), LOWERING.format(30, 11)),
        ("ValueError: took 1.52 s at 0x7f00aa11bb22", "ValueError: took 0.3 s at 0x55aa00112233"),
        (
            "ValueError: setting an array element with...",
            "ValueError: setting an array element with a",
        ),
        ("OSError: cannot load 'C:\\Users\\a b\\x.dat'", "OSError: cannot load '/home/c/x.dat'"),
        (
            "ImportError: cannot import name 'x' from 'm' (/v/m.py)",
            "ImportError: cannot import name 'x' from 'm'",
        ),
        (
            "ImportError: cannot import name 'x' from 'm'",
            "AttributeError: module 'm' has no attribute 'x'",
        ),
        (
            "ModuleNotFoundError: No module named 'm.x'",
            "ImportError: cannot import name 'x' from 'm'",
        ),
        (
            "a.py:4: DeprecationWarning: old is gone",
            "<cell>/b.py:2: DeprecationWarning: old is gone",
        ),
        (FRAME.format("one"), FRAME.format("one")),
    ],
)
def test_one_bug_on_two_machines_matches(quoted, seen):
    assert match(quoted, seen) is Match.YES


@pytest.mark.parametrize(
    ("quoted", "seen"),
    [
        ("KeyError: 0", "KeyError: 'HOME'"),
        ("KeyError: 10", "KeyError: 11"),
        ("KeyError: 0", "KeyError: '0 is not in the index'"),
        ("KeyError", "KeyError: 'a'"),
        (KEYWORD.format("Client.", "a"), KEYWORD.format("Client.", "b")),
        (KEYWORD.format("Client.", "a"), KEYWORD.format("Server.", "a")),
        ("TypeError: cannot cast it to float32", "TypeError: cannot cast it to float64"),
        ("ValueError: shapes (2,3) do not fit", "ValueError: shapes (4,3) do not fit"),
        (LOWERING.format(1, 2), "LoweringError: Failed in nopython mode\nNo definition for it"),
        (
            "ImportError: cannot import name 'x' from 'm'",
            "ImportError: cannot import name 'y' from 'm'",
        ),
        (
            "ImportError: cannot import name 'x' from 'm'",
            "ImportError: cannot import name 'x' from 'n'",
        ),
        ("ValueError: it is not a number", "TypeError: it is not a number"),
        (FRAME.format("one"), FRAME.format("two")),
    ],
)
def test_another_error_in_the_same_stock_words_is_only_related(quoted, seen):
    assert match(quoted, seen) is Match.RELATED


def test_another_class_with_other_words_is_no_match():
    assert match("ValueError: a", "TypeError: b") is Match.NO


def test_a_complaint_is_found_however_it_was_wrapped_but_a_mere_value_is_not():
    output = "A module built with Lib 1.x cannot run in Lib 2.0.2 as it may crash. Rebuild it.\n7"
    assert says(output, "A module built with Lib 1.x cannot\nrun in Lib 2.0.0 as it may crash.")
    assert not says(output, "7")
