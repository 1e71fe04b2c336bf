"""Comparing, grouping and checking outputs, on texts."""

import math
from datetime import UTC, datetime, timedelta, timezone
from itertools import permutations

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from compatlab.agent.capture import Capture
from compatlab.judge.output import (
    FORMATS,
    Groups,
    Likeness,
    Printed,
    Tolerance,
    check_expected,
    compare,
    group_outputs,
    largest_error,
    numbers_in,
    read_output,
)

NOON = datetime(2026, 3, 5, 12, 0, 10, tzinfo=UTC)


def cell(*texts, finished=NOON, **measured):
    return read_output(*(Printed(text, finished, 3.0, measured) for text in texts))


def likeness(first, second, *tolerance):
    """Of two texts or two outputs. It must not depend on which comes first."""
    first, second = (cell(each) if isinstance(each, str) else each for each in (first, second))
    there, back = compare(first, second, *tolerance), compare(second, first, *tolerance)
    assert there.likeness is back.likeness
    return there.likeness


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("np.float64(1.0)", "1.0"),
        ("(np.int64(3), np.True_, np.str_('a'))", "(3, True, 'a')"),
        ("np.complex128(1+2j)", "(1+2j)"),
        ("[1. 2. 3.]", "[1.0, 2.0, 3.0]"),
        ("[[ 1  2\n   3]\n [ 4  5\n   6]]", "[[1 2 3]\n [4 5 6]]"),
        ("array([1., 2.], dtype=float32)", "[1. 2.]"),
        ("array([1, 2], dtype=int32)", "array([1, 2])"),
        ("array([0, ..., 9], shape=(2000,))", "array([0, ..., 9])"),
        ("tensor([0.5000], device='cuda:0', grad_fn=<AddBackward0>)", "tensor([0.5])"),
        ("tensor([1.], dtype=torch.float16)", "array([1.], dtype=float16)"),
        ("[1.e+00 1.e+03]", "[   1. 1000.]"),
        ("{'b', 'a', ('c', 1)}", "{('c', 1), 'a', 'b'}"),
        ("{'k': frozenset({2, 1})}", "{'k': frozenset({1, 2})}"),
        ('{\n  "a": 1\n}', "{'a': 1}"),
        ("nan inf", "NaN Infinity"),
        ("   a  b\n0  1  2\n", "  a b\n0 1 2\n\n"),
    ],
)
def test_form(first, second):
    assert likeness(first, second) is Likeness.FORM


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("<A object at 0x7f3a2c1b0d90>", "<A object at 0x104f3a2c0>"),
        ("took 0.52 s", "took 980 ms"),
        ("3 passed in 0.12s", "3 passed in 1.40s"),
        ("elapsed: 0.0123", "elapsed: 1.2e-05"),
        ("Elapsed 0:00:00.001234", "Elapsed 0:00:01.401234"),
        ('{"time": 0.31, "n": 4}', '{"time": 0.7, "n": 4}'),
        ("2026-03-05 12:00:08,123 INFO ok", "2026-03-05 12:00:09,999 INFO ok"),
        ("[12:00:08] ok", "[12:00:09] ok"),
        ("Thu Mar  5 12:00:08 2026", "Thu Mar  5 12:00:09 2026"),
        ("datetime.datetime(2026, 3, 5, 12, 0, 8, 55)", "datetime.datetime(2026, 3, 5, 12, 0)"),
        ("expires 2026-03-06T12:00:08Z", "expires 2026-03-06T12:00:09Z"),
        (f"{NOON.timestamp() - 1.25}", f"{NOON.timestamp() - 2.5}"),
        ("pid 7", "pid 41234"),
        ("('127.0.0.1', 40123)", "('127.0.0.1', 51000)"),
        ("<cell>/tmp/tmpabcdefgh/out.txt", "<cell>/tmp/tmp_9x8y7z6/out.txt"),
        ("<cache>/env/lib/python3.9/site-packages/a.py", "/v/lib/python3.13/site-packages/a.py"),
        ("3.11.7 (main, May  9 2026, 07:35:25) [GCC 12.2.0]", "3.9.6 (default, x) \n[Clang 15]"),
        ("<cell>/work/a.py:3: DeprecationWarning: old\n  f()\n1", "1"),
        ("a.py:3: FutureWarning: \nmany\nlines\n\n  import pandas\n1", "1"),
        ("WARNING:root:slow path\n1", "1"),
        ("a.c:1:2: warning: unused\n    1 | int x;\n      |     ^\n1", "1"),
        ("\r 0%|  | 0/2 [00:00<?, ?it/s]\r100%|##| 2/2 [00:01<00:00, 2it/s]\n1", "1"),
    ],
)
def test_noise(first, second):
    assert likeness(first, second) is Likeness.NOISE


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("0.30000000000000004", "0.3"),
        ("-2774.2041", "-2774.2095"),
        ("0.10000000149011612", "0.1"),
        ("396.3150111607143", "396.31564"),
        ("0.3333", "0.33333333"),
        ("tensor([0.1234])", "tensor([0.1235])"),
        ("1.2246467991473532e-16", "0.0"),
        ("(1+1.2e-16j)", "(1-0j)"),
        ("[[1. 0.]\n [0. 1.]]", "[[1.0000000e+00 -2.9802322e-08]\n [0.0000000e+00 9.9999994e-01]]"),
        ("max error 2.4e-07", "max error 4.8e-07"),
        ("[-0.  1.]", "[0. 1.]"),
        ("16777216.0", "16777218.0"),
    ],
)
def test_rounding(first, second):
    assert likeness(first, second) is Likeness.ROUNDING


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("1000000000001", "1000000000000"),
        ("9007199254740993", "9007199254740992.0"),
        ("500000.0", "500001.0"),
        ("1700000000.0", "1700003600.0"),
        ("1700000000.123456", "1700000001.123456"),
        ("1234567.89", "1234567.88"),
        ("2.67", "2.68"),
        ("0.1", "0.14"),
        ("0.001", "0.002"),
        ("5e-324", "0.0"),
        ("6.626e-34", "6.626e-31"),
        ("1e-15", "1e-12"),
        ("[1.e+00 1.e-08]", "[1. 0.]"),
        ("[1.0e+09 1.25e+00]", "[1.0e+09 2.25e+00]"),
        ("error 2.2e-16", "error 1.2e-07"),
        ("nan", "0.0"),
        ("inf", "-inf"),
        ("1e400", "2e400"),
        ("007", "7"),
        ("(6,)", "(2, 3)"),
        ("[[1 2]]", "[1 2]"),
        ("[1, 2]", "[2, 1]"),
        ("{'a': 1, 'b': 2}", "{'a': 2, 'b': 1}"),
        ("np.float32(3.0)", "np.float64(3.0)"),
        ("array([], shape=(0, 3))", "array([], shape=(0, 2))"),
        ("'a b'", "'a  b'"),
        ("['a, b']", "['a b']"),
        ("'1.0'", "'1.00'"),
        ("'1'", "1"),
        ("2021-03-14 02:30:00", "2021-03-14 03:30:00"),
        ("2026-03-05 12:00:09", "2026-03-05 13:00:09"),
        ("2026-03-05", "2026-03-06"),
        ("09:15:00.123456", "09:15:00.123000"),
        ("elapsed: 3600.0 seconds", "elapsed: 7200.0 seconds"),
        ("timeout: 0.5 s", "timeout: 1.5 s"),
        ("took 0.1 s, total 1.5", "took 0.2 s, total 2.5"),
        ("port 80", "port 443"),
        ("0xdeadbeef", "0xdeadbeee"),
        ("version 1.2.3", "version 1.2.4"),
        ("/tmp/tmpabcd1234/a.txt", "/tmp/tmpabcd1235/a.csv"),
        ("WARNING: the sums differ\n1", "1"),
        ("<string>:1: UserWarning: x\n  a  b", "<string>:1: UserWarning: x\n  a  c"),
        ("a\nb", "b\na"),
        ("", "0"),
    ],
)
def test_different(first, second):
    assert likeness(first, second) is Likeness.DIFFERENT


def test_a_banner_is_noise_only_if_it_names_the_cells_own_version():
    old, new = {"pkg.numpy": "1.26.4", "pkg.a": "1.0"}, {"pkg.numpy": "2.2.6", "pkg.a": "2.0"}
    assert likeness(cell("1.26.4\na 1.0", **old), cell("2.2.6\na 2.0", **new)) is Likeness.NOISE
    assert likeness(cell("sum 1.0", **old), cell("sum 2.0", **new)) is Likeness.DIFFERENT
    assert likeness(cell("numpy 1.26.4", **old), cell("numpy 0.0.0", **new)) is Likeness.DIFFERENT


def test_now_is_read_in_each_cells_time_zone():
    there = NOON.astimezone(timezone(timedelta(hours=13)))
    first = cell("2026-03-05 12:00:09 on 2026-03-05")
    second = cell("2026-03-06 01:00:09 on 2026-03-06", finished=there)
    assert likeness(first, second) is Likeness.NOISE


def test_a_given_tolerance_replaces_the_defaults():
    assert likeness("1.0", "1.05", Tolerance(rtol=0.1)) is Likeness.ROUNDING
    assert likeness("1.0", "1.05", Tolerance(atol=0.1)) is Likeness.ROUNDING
    assert likeness("0.1234", "0.1235", Tolerance(rtol=1e-9)) is Likeness.DIFFERENT
    assert likeness("1.2e-16", "0.0", Tolerance(atol=0)) is Likeness.DIFFERENT
    assert likeness("100", "101", Tolerance(0.5, 5)) is Likeness.DIFFERENT


def test_a_comparison_gives_the_lines_and_the_size():
    found = compare(cell("a\ntook 1 s\nsum 1.5\nz"), cell("a\ntook 2 s\nnew\nsum 2.0\nz"))
    assert [change[:2] for change in found.lines] == [(None, "new"), ("sum 1.5", "sum 2.0")]
    assert str(found) == "different, by up to 0.5 (relative 0.25)"
    assert str(compare(cell("-2774.2051"), cell("-2774.2095"))) == (
        "the same apart from rounding, by up to 0.0044 (relative 1.6e-06, 18 ULP of f32)"
    )
    assert compare(cell("0.3"), cell("0.30000000000000004")).gap[2:] == (1, "f64")
    assert compare(cell("0.1234"), cell("0.1235")).gap.ulps is None


def test_garbage_that_changes_with_each_run_is_one_group():
    outputs = {
        "2.2.6": cell("total: 120.0", "total: 120.0"),
        "2.3.0": cell("total: 1.39558409406876e-309", "total: 2.1e-243"),
        "2.3.0 again": cell("total: nan", "total: -6.9e+210"),
        "2.3.1": cell("total: 120.0"),
    }
    assert list(group_outputs(outputs).values()) == ["A", "B", "B", "A"]
    assert outputs["2.3.0 again"].varying == ["total: nan"]


@pytest.mark.parametrize(
    ("first", "second", "agree"),
    [
        (["0.51", "0.73"], ["0.22", "0.91"], True),
        (["id a-b_c ok", "id xyz ok"], ["id q ok", "id r ok"], True),
        (["id a-b_c ok", "id xyz ok"], ["id q bad", "id r bad"], False),
        (["sort: 3 ms", "sort: 4 ms"], ["sort: 5 ms", "sort: 5 ms"], True),
        (["1000", "998"], ["1000", "1000"], False),
        (["0.1 sum 4", "0.2 sum 4"], ["0.3 sum 5", "0.4 sum 5"], False),
        (["0.1 sum 4", "0.2 sum 4"], ["0.3 sum 5", "0.4 sum 6"], False),
        (["1.0000001", "1.0000002"], ["2.0000002", "2.0000005"], False),
        (["[1. 7. 0. 0.]", "[2. 7. 0. 0.]"], ["[3. 8. 0. 0.]", "[3. 9. 0. 0.]"], True),
        (["['a', 'b', 'c']", "['b', 'a', 'c']"], ["['c', 'a', 'b']", "['c', 'b', 'a']"], True),
        (["['a', 'b']", "['b', 'a']"], ["['a', 'c']", "['c', 'a']"], False),
        (["['a', 'b']", "['b', 'a']"], ["['a', 'b']"] * 5, False),
        (["a\nb\nc", "b\na\nc"], ["c\na\nb", "c\nb\na"], True),
        (["a\nb", "b\na"], ["a\nb"] * 5, False),
        (["ok", "MISMATCH\nok"], ["ok", "ok"], False),
        (["ok", "retry 1\nok"], ["retry 2\nok", "ok"], True),
        (["elapsed 0.5 s"] * 2, ["elapsed 1.5 s"] * 2, False),
        (["elapsed 0.10 s"] * 2, ["elapsed 0.11 s"] * 2, True),
        (["port 50000"] * 2, ["port 50001"] * 2, False),
    ],
)
def test_what_repeats_show(first, second, agree):
    assert (likeness(cell(*first), cell(*second)) is not Likeness.DIFFERENT) is agree


def test_a_comparison_asks_for_the_runs_that_could_change_it():
    def wanted(first, second):
        return compare(cell(first), cell(second)).runs_wanted

    assert wanted("0.3", "0.30000000000000004") == wanted("pid 1", "pid 2") == 1
    assert wanted("17", "42") == wanted("took 0.5 s", "took 1.5 s") == 2
    assert wanted("['a', 'b']", "['b', 'a']") == 5


def test_of_a_long_output_both_ends_are_compared():
    def long(pid, last):
        capture = Capture([])
        capture.add("".join(f"{n} {'x' * 400} pid {pid}\n" for n in range(500)).encode() + last)
        return cell(capture.finish())

    found = compare(long(7, b"1"), long(1234567, b"1"))
    assert found.agrees and found.partial
    assert not compare(long(7, b"1"), long(1234567, b"2")).agrees


def test_small_steps_do_not_chain_into_one_group():
    outputs = {text: cell(text) for text in ("1.0", "1.08", "1.16")}
    for order in permutations(outputs):
        labels = group_outputs({text: outputs[text] for text in order}, Tolerance(atol=0.1))
        assert labels[order[0]] == "A"
        assert labels["1.0"] == labels["1.08"] != labels["1.16"]


def test_a_search_keeps_its_labels():
    groups = Groups()
    assert groups.find(cell("0")) is None
    labels = [groups.add(cell(str(number))) for number in range(28)]
    assert labels[:2] + labels[-3:] == ["A", "B", "Z", "AA", "AB"]
    assert groups.add(cell("np.int64(1)")) == groups.find(cell("1.0")) == "B"
    assert groups.examples["B"].runs[0].text == "1"


@pytest.mark.parametrize(
    ("printed", "expected", "agrees"),
    [
        ("numpy 2.2.6\ntotal: 120.0\n", "total: 120.0", True),
        ("total: 120.00000000000001", "120", True),
        ("the total is np.float64(120.0) (fast)", "120.0", True),
        ("x = array([1, 2])", "[1 2]", True),
        ("equal: True", "True", True),
        ("a\nb\nc", "a\nc", True),
        ("", "", True),
        ("a\nb", "b\na", False),
        ("total: 1120.0", "120.0", False),
        ("total: -120.0", "120.0", False),
        ("[120, 5]", "120", False),
        ("[[1, 2]]", "[1, 2]", False),
        ("not valid", "valid", False),
        ("2024-12-01", "12", False),
        ("took 0.5 s", "took 1.5 s", False),
        ("1", "", False),
        ("", "1", False),
    ],
)
def test_expect(printed, expected, agrees):
    assert check_expected(cell(printed), expected).agrees is agrees


def test_expect_holds_for_every_run_and_shows_the_nearest_line():
    found = check_expected(cell("total: 120.0\nbye", "total: 3.0\nbye"), "total: 120.0")
    assert [change[:2] for change in found.lines] == [("total: 120.0", "total: 3.0")]


@pytest.mark.parametrize(
    ("dtype", "floats", "bits"),
    [
        ("f32", np.float32, np.uint32),
        ("f16", np.float16, np.uint16),
        ("bf16", ml_dtypes.bfloat16, np.uint16),
        ("f64", np.float64, np.uint64),
    ],
)
@given(data=st.data())
def test_ulps_count_bit_patterns(dtype, floats, bits, data):
    patterns = st.integers(0, int(np.array(np.inf, floats).view(bits)) - 1)
    i, j = data.draw(patterns), data.draw(patterns)
    a, b = (float(np.array(each, bits).view(floats)) for each in (i, j))
    assert FORMATS[dtype].ulps(a, b) == abs(i - j)
    assert FORMATS[dtype].ulps(a, -b) == i + j


def test_the_largest_error_against_a_reference():
    values = numbers_in("tensor([1.0, 2.015625, nan], device='cuda:0', dtype=torch.bfloat16)")
    assert largest_error(values, [1, 2, math.nan], "bf16") == (2.015625, 2, 1, "bf16")
    assert largest_error(values, [1, 2, math.nan], "f16").ulps == 8
    assert largest_error(values, [1, 2, 3], "f32").ulps == math.inf
    assert largest_error([65520.0], [65504.0], "f16").ulps == math.inf
    with pytest.raises(ValueError, match="3 values can't be held against 1"):
        largest_error(values, [1], "f32")


PIECES = [*"()[]{}'\",:=-+. \n\rej0179", "array", "np.float64", "nan", "took ", " s", "e308"]
PIECES += ["2026-03-05", " 12:00:09", "99:99:99", "a.py:1: UserWarning: ", "dtype", "٣", "²"]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=25).map("".join)


@given(st.lists(TEXTS, min_size=1, max_size=3), st.lists(TEXTS, min_size=1, max_size=3))
def test_any_text_can_be_compared(first, second):
    assert likeness(cell(*first), cell(*first)) is Likeness.SAME
    likeness(cell(*first), cell(*second))
    assert str(compare(cell(*first), cell(*second)))
    assert check_expected(cell(first[0]), first[0]).agrees
