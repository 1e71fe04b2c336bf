"""Comparing, grouping and checking outputs, on texts."""

import math
import re
from itertools import count, permutations

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from compatlab.agent import whole_output
from compatlab.agent.capture import Capture
from compatlab.judge.output import (
    FORMATS,
    Likeness,
    Printed,
    Tolerance,
    check_expected,
    compare,
    compare_repeating,
    expectation_of,
    group,
    label_of,
    largest_error,
    numbers_in,
    read_output,
)

ZERO = Tolerance(0, 0)


def cell(*texts, **measured):
    return read_output(*(Printed(text, measured=measured) for text in texts))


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
        ("(np.int64(3), np.True_, np.str_('a b'))", "(3, True, 'a b')"),
        ("[np.float64(1.5), np.float64(nan)]", "[1.5, nan]"),
        ("np.complex128(1+2j) np.complex128(2e-05j)", "(1+2j) 2e-05j"),
        ("[[ 1  2\n   3]\n [ 4  5\n   6]]", "[[1 2 3]\n [4 5 6]]"),
        ("array([ 1.,  2.],\n      dtype=float32)", "array([1., 2.], dtype=float32)"),
        ("x: [ True False]", "x: [True False]"),
    ],
)
def test_form(first, second):
    assert likeness(first, second) is likeness(first, second, ZERO) is Likeness.FORM


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("0.30000000000000004", "0.3"),
        ("1.0", "0.99999994"),
        ("-2774.2041", "-2774.2095"),
        ("1.0", "0.9999999403953552"),
        ("281.89794921875", "281.8979797363281"),
        ("[2.3053286783397198, 2.819139026041246]", "[2.305328607559204, 2.819139003753662]"),
        ("1.6020000000000002e-19", "1.602e-19"),
        ("0.3333", "0.33333333"),
        ("tensor([0.1234])", "tensor([0.1235])"),
        ("[[1. 0.]\n [0. 1.]]", "[[1.0000000e+00 -2.9802322e-08]\n [0.0000000e+00 9.9999994e-01]]"),
        ("[1.000e+00 2.220e-16]", "[1. 0.]"),
        ("1.5\nresidual: 2.2e-16", "1.5\nresidual: 8.9e-15"),
        ("1.2345679\nmax error 2.4e-07", "1.2345679\nmax error 4.8e-07"),
        ("[-0.  1.]", "[0. 1.]"),
        ("x  -0.000000 y", "x   0.000000 y"),
        ("16777216.0", "16777218.0"),
    ],
)
def test_rounding(first, second):
    assert likeness(first, second) is Likeness.ROUNDING
    assert likeness(first, second, ZERO) is Likeness.DIFFERENT


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("array([4., 5.], dtype=float32)", "array([4., 5.])"),
        ("array([4, 5], dtype=uint8)", "array([4, 5])"),
        ("tensor([0.5], device='cuda:0')", "tensor([0.5])"),
        ("array([1, 2])", "[1, 2]"),
        ("[1 2]", "[1. 2.]"),
        ("[1 2]", "[1, 2]"),
        ("[1,2]", "[1, 2]"),
        ("[1,,2]", "[1,2]"),
        ("[\n  1\n]", "[\n    1\n]"),
        ("{'pid': 17}", "{'pid': 42}"),
        ("section at 0x00401000", "section at 0x00402000"),
        ("3", "3.0"),
        ("3.141592653589793", "3.1415927410125732"),
        ("3.141592653589793", "3.1415927"),
        ("0.10000000149011612", "0.1"),
        ("396.3150111607143", "396.31564"),
        ("0.0", "-0.0"),
        ("parsed 1.10", "parsed 1.1"),
        ("nan", "NaN"),
        ("'a'", '"a"'),
        ("a:\n  b: 1\n  c: 2", "a:\n  b: 1\nc: 2"),
        ("a\t\tb", "a\tb\t"),
        ("a\n\nb", "a\nb"),
        ("a\n", "a"),
        ("a\rb", "b"),
        ("x{2,5}", "x{5,2}"),
        ("WARNING:root:total 120", "WARNING:root:total 7"),
        ("a.py:3: RuntimeWarning: overflow\n  f()\n1", "1"),
        ("sum 2001000.0", "sum 2001001.0"),
        ("total 12345.67", "total 12345.75"),
        ("total 12345.67", "total 12345.68"),
        ("1.5 charge 1.602e-19", "1.5 charge 3.204e-19"),
        ("[1.5, 1.602e-19]", "[1.5, 3.204e-19]"),
        ("C = 4.7e-13", "C = -2.2e-13"),
        ("error 1e-15", "error 3e-15"),
        ("120.5 diff 1e-05", "120.5 diff 3e-05"),
        ("0.7853981633974483", "0.7853984633974483"),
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
    assert likeness(cell(*[first] * 40), cell(*[second] * 40)) is Likeness.DIFFERENT


OLD = {"python": "3.9.6", "python.build": "3.9.6 (default, x) [Clang 15]", "arch": "x86_64"}
NEW = {"python": "3.11.7", "python.build": "3.11.7 (main, y) [GCC 12.2.0]", "arch": "aarch64"}
OLD |= {"pkg.numpy": "1.26.4", "pkg.a": "1.0", "pkg.b": "3.0.1"}
NEW |= {"pkg.numpy": "2.2.6", "pkg.a": "2.0", "pkg.b": "3.0.1"}


@pytest.mark.parametrize(
    ("old", "new", "agree"),
    [
        ("1.26.4\na 1.0 on x86_64", "2.2.6\na 2.0 on aarch64", True),
        ("numpy v1.26.4, Python 3.9", "numpy v2.2.6, Python 3.11", True),
        ("3.9.6 (default, x) \n[Clang 15]\nok", "3.11.7 (main, y) [GCC 12.2.0]\nok", True),
        ("<cache>/conda/lib/python3.9/os.py", "/usr/lib/python3.11/os.py", True),
        ("<cache>/env/bin/python", "<cache>/env/Scripts/python.exe", True),
        ("<cache>/env/lib/python3.9/site-packages/a", "<cache>/env/Lib/site-packages/a", True),
        ("a.cpython-39-x86_64-linux-gnu.so", "a.cp311-win_amd64.pyd", True),
        ("/usr/lib/python3.9/os.py", "/usr/lib/python3.11/re.py", False),
        ("/usr/lib/python3.9/os.py", "/usr/lib/python3.12/os.py", False),
        ("(3, 9) cpython-39", "(3, 11) cpython-311", True),
        ("sum 1.0", "sum 2.0", False),
        ("area 1.0", "area 2.0", False),
        ("3.9", "3.11", False),
        ("numpy 1.26.4", "numpy 0.0.0", False),
        ("newest: 1.26.4", "newest: 3.0.1", False),
    ],
)
def test_only_a_cells_own_facts_are_set_aside(old, new, agree):
    assert (likeness(cell(old, **OLD), cell(new, **NEW)) is Likeness.NOISE) is agree


def test_a_given_tolerance_replaces_the_defaults():
    assert likeness("1.0", "1.05", Tolerance(rtol=0.1)) is Likeness.ROUNDING
    assert likeness("1.0", "1.05", Tolerance(atol=0.1)) is Likeness.ROUNDING
    assert likeness("0.1234", "0.1235", Tolerance(rtol=1e-9)) is Likeness.DIFFERENT
    assert likeness("[1. 1.22e-16]", "[1. 0.]", Tolerance(atol=0)) is Likeness.DIFFERENT
    assert likeness("100", "101", Tolerance(0.5, 5)) is Likeness.DIFFERENT
    assert likeness("[1.10]", "[1.1]", ZERO) is Likeness.DIFFERENT
    assert likeness("0.10000000000000000001", "0.1", ZERO) is Likeness.DIFFERENT


def test_a_comparison_gives_the_lines_and_the_size():
    found = compare(cell("a\nsum 1.5\nz"), cell("a\nnew\nsum 2.0\nz"))
    assert [change[:2] for change in found.lines] == [(None, "new"), ("sum 1.5", "sum 2.0")]
    assert str(found) == "different, by up to 0.5 (relative 0.25)"
    assert str(compare(cell("-2774.2051"), cell("-2774.2095"))) == (
        "the same apart from rounding, by up to 0.0044 (relative 1.6e-06, 18 ULP of f32)"
    )
    assert compare(cell("0.3"), cell("0.30000000000000004")).gap[2:4] == (1, "f64")
    assert compare(cell("0.1234"), cell("0.1235")).gap.ulps is None


def test_the_onset_is_the_first_line_whose_values_differ_at_all():
    found = compare(cell("in 1\ndot 251.14285\nsin 0.51"), cell("in 1\ndot 251.14287\nsin 0.53"))
    assert [found.onset.first, found.lines[0].first] == ["dot 251.14285", "sin 0.51"]
    assert compare(cell("a 1\n0.3"), cell("a 2\n0.30000000000000004")).onset is None


@pytest.mark.parametrize(
    ("first", "second", "agree"),
    [
        (["0.51", "0.73"], ["0.22", "0.91"], True),
        (["t   9.512 s", "t  10.73 s"], ["t 100.22 s", "t   0.91 s"], True),
        (["id a-b_c ok", "id xyz ok"], ["id q ok", "id r ok"], True),
        (["id a-b_c ok", "id xyz ok"], ["id q bad", "id r bad"], False),
        (["a-b sum 5 in 0.1", "c sum 5 in 0.2"], ["d sum 6 in 0.3", "e-f sum 6 in 0.4"], False),
        (["run_17_ok", "run_4_ok"], ["run_9_bad", "run_23_bad"], False),
        (["0.120", "0.121"], ["0.150"] * 12 + ["0.151"], True),
        (["sort: 3 ms", "sort: 4 ms"], ["sort: 5 ms", "sort: 5 ms"], True),
        (["0.002"], ["0.004", "0.005"], True),
        (["<A at 0x4000a0>"], ["<A at 0x7f01>", "<A at 0x7fe2>"], True),
        (["998", "1000"], ["1000"], False),
        (["bad: 0"], ["bad: 3", "bad: 5"], False),
        (["off 0.000"], ["off 0.013", "off 0.271"], False),
        (["total: 120.0"], ["total: 1.39e-309", "total: nan"], False),
        (["0.1 sum 4", "0.2 sum 4"], ["0.3 sum 5", "0.4 sum 5"], False),
        (["0.1 sum 4", "0.2 sum 4"], ["0.3 sum 5", "0.4 sum 6"], False),
        (["1.0000001", "1.0000002"], ["2.0000002", "2.0000005"], False),
        (["1.0000001", "1.0000002"], ["7.5", "-3e200"], False),
        (["{'a', 'b'}", "{'b', 'a'}"], ["{'b', 'a'}", "{'a', 'b'}"], True),
        (["{'a', 'b'}", "{'b', 'a'}"], ["{'a', 'c'}", "{'c', 'a'}"], False),
        (["{a: 1, b: 2}", "{b: 2, a: 1}"], ["{a: 2, b: 1}", "{b: 1, a: 2}"], False),
        (["{(a, 1), (b, 2)}", "{(b, 2), (a, 1)}"], ["{(a, 2), (b, 1)}", "{(b, 1), (a, 2)}"], False),
        (["{0.3, 2.5}", "{2.5, 0.3}"], ["{0.30000001, 2.5}", "{2.5, 0.30000001}"], True),
        (["{0.3, 2.5}", "{2.5, 0.3}"], ["{0.4, 2.5}", "{2.5, 0.4}"], False),
        (["['b', 'a']", "['a', 'b']"], ["['a', 'b']"], False),
        (["a\nb\nc", "b\na\nc"], ["c\na\nb", "c\nb\na"], True),
        (["b\na", "a\nb"], ["a\nb"], False),
        (["a 1 0.1\nb 2 0.2", "b 2 0.3\na 1 0.4"], ["a 2 0.5\nb 1 0.6", "b 1 0.7\na 2 0.8"], False),
        (["MISMATCH\nok", "ok"], ["ok"], False),
        (["ok", "retry 1\nok", "retry 2\nok"], ["retry 2\nok", "ok"], True),
        (["wait\nok", "wait\nwait\nok"], ["wait\n" * 5 + "ok", "wait\n" * 7 + "ok"], True),
        (["wait\nok", "wait\nwait\nok"], ["wait\n" * 5 + "no", "wait\n" * 7 + "no"], False),
        (["elapsed 0.5 s"], ["elapsed 1.5 s"], False),
        (["12:00"] + ["12:01"] * 39, ["12:01"], True),
    ],
)
def test_what_repeats_show(first, second, agree):
    """Each cell prints its texts in turn."""

    def turns(texts):
        return lambda runs: cell(*(texts[n % len(texts)] for n in range(runs)))

    assert compare_repeating(turns(first), turns(second)).agrees is agree
    assert compare_repeating(turns(second), turns(first)).agrees is agree


def test_a_comparison_asks_for_the_runs_that_could_change_it():
    def wanted(first, second, runs):
        return compare(cell(*[first] * runs), cell(*[second] * runs)).runs_wanted

    assert wanted("0.3", "0.30000000000000004", 1) == wanted("a", "a", 1) == 1
    assert [wanted("17", "42", runs) for runs in (1, 2, 5)] == [2, 5, 5]
    assert [wanted("took 0.01 s", "took 0.02 s", runs) for runs in (5, 10, 20)] == [10, 20, 20]


@pytest.mark.parametrize("differs", [False, True])
def test_the_time_of_day_is_no_difference_between_an_old_cell_and_a_new_one(differs):
    clock = count()

    def lazily(total):
        texts = []

        def output(runs):
            while len(texts) < runs:
                texts.append(f"12:{next(clock) // 1000:02} total {total}")
            return cell(*texts)

        return output

    old, new = lazily(1), lazily(1 + differs)
    old(40)
    clock = count(3000)
    assert compare_repeating(old, new).agrees is not differs


def test_an_output_too_long_to_keep_is_compared_by_its_hash(monkeypatch):
    def long(middle):
        data = b"line\n" * 20_000 + middle + b"line\n" * 20_000
        capture, whole = Capture([]), whole_output.WholeOutput()
        capture.add(data)
        whole.add(data)
        return cell(whole.finish(capture.finish()))

    assert compare(long(b"1\n"), long(b"2\n")).lines[0][:2] == ("1", "2")
    monkeypatch.setattr(whole_output, "LONGEST", 1000)
    assert not compare(long(b"1\n"), long(b"2\n")).agrees
    assert str(compare(long(b"1\n"), long(b"1\n"))) == "the same"


def test_small_steps_do_not_chain_into_one_group():
    def agree(first, second):
        return compare(cell(first), cell(second), Tolerance(atol=0.1)).agrees

    for order in permutations(("1.0", "1.08", "1.16")):
        assert not any({"1.0", "1.16"} <= {*each} for each in group(order, agree))


def test_labels_go_on_after_z():
    assert [*map(label_of, (0, 25, 26, 27))] == ["A", "Z", "AA", "AB"]


@pytest.mark.parametrize(
    ("printed", "expected", "agrees"),
    [
        ("numpy 2.2.6\ntotal: 120.0\n", "total: 120.0", True),
        ("total: 120.00000000000001", "120", True),
        ("the total is np.float64(120.0) (fast)", "120.0", True),
        ("x = [ 1  2]", "[1 2]", True),
        ("equal: True", "True", True),
        ("  indented", "indented", True),
        ("a\nb\nc", "a\r\nc\r\n", True),
        ("[1.5 2.5] in 3 s", "[1.5 <any>] in <any> s", True),
        ("id 'a b' ok", "id '<any>' ok", True),
        ("WARNING:root:total 120", "WARNING:root:total 120", True),
        ("", "", True),
        ("array([4., 5.])", "array([4., 5.], dtype=float32)", False),
        ("array([4., 5.], dtype=float32)", "array([4., 5.])", False),
        ("[1. 2.]", "[1 2]", False),
        ("3", "3.0", False),
        ("charge 3.204e-19", "charge 1.602e-19", False),
        ("a:\n  b\n  c", "a:\n  b\nc", False),
        ("a\t\tb", "a\tb", False),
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


def test_with_zero_tolerances_an_expected_integer_is_no_float():
    assert not check_expected(cell("total: 120.0"), "total: 120", ZERO).agrees


def test_a_saved_expectation_holds_on_another_day():
    right = cell(*(f"2026-03-05 12:00:08,{n} INFO sum 6" for n in (123, 456)))
    expected = expectation_of([right], [cell("2026-03-05 12:00:08,789 INFO sum 7")])
    assert check_expected(cell("2027-04-06 01:02:03,004 INFO sum 6"), expected).agrees
    assert not check_expected(cell("2026-03-05 12:00:08,123 INFO sum 7"), expected).agrees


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
    assert largest_error(values, [1, 2, math.nan], "bf16")[:4] == (2.015625, 2, 1, "bf16")
    assert largest_error(values, [1, 2, math.nan], "f16").ulps == 8
    assert largest_error(values, [1, 2, 3], "f32").ulps == math.inf
    assert largest_error([65520.0], [65504.0], "f16").ulps == math.inf
    with pytest.raises(ValueError, match="3 values can't be held against 1"):
        largest_error(values, [1], "f32")


PIECES = [*"()[]{}'\",:=-+. \n\rej0179", "array", "np.float64", "nan", "took ", " s", "e308"]
PIECES += ["np.str_(", " 12:00:09", "error ", "<any>", ",\n dtype=", "v1.2.3", "\t", "٣", "²"]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=25).map("".join)


@given(st.lists(TEXTS, min_size=1, max_size=3), st.lists(TEXTS, min_size=1, max_size=3))
def test_any_text_can_be_compared(first, second):
    assert likeness(cell(first[0]), cell(first[0])) is Likeness.SAME
    assert compare(cell(*first), cell(*first)).agrees
    expectation_of([cell(*first)], [cell(*second)])
    assert str(compare(cell(*first), cell(*second)))
    assert check_expected(cell(first[0]), first[0]).agrees


@given(TEXTS, TEXTS)
def test_with_zero_tolerances_only_form_is_set_aside(first, second):
    def essence(text):
        return re.sub(r"np\.(float64|str_)|[\s()]", "", text)

    if compare(cell(first), cell(second), ZERO).agrees:
        assert essence(first) == essence(second)


def test_a_drop_to_float32_is_named_and_a_tolerance_allows_it():
    wide, narrow = "3.141592653589793", "3.1415927410125732"
    assert "float64 against float32" in str(compare(cell(wide), cell(narrow)))
    assert not check_expected(cell(narrow), wide).agrees
    assert all(check_expected(cell(each), "3.141593").agrees for each in (wide, narrow))
    for tolerance in (Tolerance(rtol=1e-6), Tolerance(atol=1e-6)):
        assert likeness(wide, narrow, tolerance) is Likeness.ROUNDING


@pytest.mark.parametrize("form", ["mean {}", "[{} 1.]"])
@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["inf", "-inf"] * 10, Likeness.DIFFERENT),
        (["nan", "inf", "nan", "0.25"] * 5, Likeness.DIFFERENT),
        ([f"{n / 3:.3f}" for n in range(19)] + ["nan"], Likeness.NOISE),
    ],
)
def test_being_finite_counts_where_the_values_vary(form, values, expected):
    finite = cell(*(form.format(f"{n / 7 - 1:.4f}") for n in range(20)))
    assert likeness(finite, cell(*map(form.format, values))) is expected


@pytest.mark.parametrize("show", [list, dict, lambda pairs: [*map(list, pairs)]])
@pytest.mark.parametrize(
    ("values", "agrees"), [((2.5, 1.5, 3.5), False), ((1.5000000000000002, 2.5, 3.5), True)]
)
def test_a_float_belongs_to_its_item_in_any_order(show, values, agrees):
    first, second = (
        cell(*(str(show(order)) for order in permutations(zip("abc", each, strict=True))))
        for each in ((1.5, 2.5, 3.5), values)
    )
    assert (likeness(first, second) is not Likeness.DIFFERENT) is agrees


@pytest.mark.parametrize(
    ("printed", "fits"),
    [
        ("total: 1,120", False),
        ("total: 120,500", False),
        ("at 3:120", False),
        ("total: 1, 120, 5", True),
        ("total:120,ok", True),
    ],
)
def test_an_expected_number_is_no_part_of_a_longer_one(printed, fits):
    assert check_expected(cell(printed), "120").agrees is fits
