"""Output groups, against simulated scripts that print noise, rounding and wrong values."""

import itertools
import random
from collections import Counter

import pytest
from msgspec.structs import replace

from cells import result
from compatlab.analyse.output_groups import output_groups
from compatlab.judge import Judged
from compatlab.judge.output import check_expected, expectation_of, read_output
from compatlab.model.case import Case, Subject
from compatlab.model.result import OutputDifference, Step
from compatlab.model.status import Status
from compatlab.report import outputs
from compatlab.runner.confirm import BUDGET
from compatlab.runner.outputs import Grouping


def grouped(count, script, *, seconds=0.01, least_runs=1, **tolerance):
    """Return the results of cells 0 to `count` - 1. A script that returns None fails."""

    def attempt(axes):
        text = script(int(axes["env.N"]))
        made = result(axes, "boom" if text is None else "pass")
        step = Step(status=made.status, log=text)  # a log's name is its text
        made = replace(made, runs=(step,), attempts=1, failures=int(text is None), seconds=seconds)
        return Judged(made, {text: text})

    case = Case(name="bug", title="", subjects={"s": Subject(name="s", **tolerance)})
    first = [attempt({"env.N": str(n)}).result for n in range(count)]
    grouping = Grouping(first, str, lambda cells: [attempt(cell.axes) for cell in cells], case)
    grouping.settle(least_runs)
    return [judged.result for judged in grouping.revised()]


def letters(results):
    return "".join(each.output_group for each in results)


def test_equal_outputs_are_not_run_again():
    results = grouped(3, lambda n: "total: 120")
    assert letters(results) == "AAA"
    assert [each.attempts for each in results] == [1, 1, 1]


def test_the_commonest_output_is_a_and_the_others_have_a_rule_and_their_lines():
    results = grouped(3, lambda n: f"start\ntotal: {120 if n else 119}")
    assert letters(results) == "BAA"
    assert outputs.as_blocks(output_groups(results))[1] == [
        "Output B, 1 cell: different from A, by up to 1 (relative 0.0083)",
        "   printed when env.N is 0",
        "   - total: 120",
        "   + total: 119",
    ]


@pytest.mark.parametrize(("tolerance", "groups"), [({}, "AA"), ({"rtol": 1e-9}, "AB")])
def test_rounding_is_measured_and_a_tolerance_can_make_it_an_error(tolerance, groups):
    values, rng = ["0.20308262", "0.20308259"], random.Random(0)
    results = grouped(2, lambda n: f"{values[n]} {rng.getrandbits(60)}", **tolerance)
    assert letters(results) == groups
    assert "2 ULP of f32" in results[1].output_difference.text
    assert results[1].output_difference.confirmed


def test_a_float32_against_a_float64_is_another_output():
    results = grouped(2, lambda n: ["0.10000000149011612", "0.10000001"][n] + "1234567" * n)
    assert "float64 against float32" in results[1].output_difference.text
    assert results[1].output_group == "B"


def test_silence_is_not_called_agreement():
    results = [replace(each, runs=()) for each in grouped(2, lambda n: "")]
    assert outputs.heading(output_groups(results)[0]) == "nothing was printed"


def test_garbage_in_one_cell_differs_from_a_steady_value_which_is_a():
    rng = random.Random(0)
    results = grouped(2, lambda n: f"total: {120.0 if n else rng.random() * 1e-300}")
    assert letters(results) == "BA"
    assert results[0].output_varies and results[0].output_difference.confirmed


@pytest.mark.parametrize("rate", [0.5, 0.2, 0.05])
def test_noise_that_often_repeats_is_no_difference(rate):
    rng = random.Random(1)
    trials = [grouped(4, lambda n: f"retries: {int(rng.random() < rate)}") for _ in range(40)]
    assert Counter(map(letters, trials))["AAAA"] >= 39


def test_a_wrong_value_is_seen_beside_such_noise():
    rng = random.Random(2)
    for _ in range(15):
        results = grouped(4, lambda n: f"retries: {rng.randrange(2)}\nsum: {n // 3}")
        assert letters(results) == "AAAB"


def test_a_slow_script_runs_twice_and_its_difference_is_not_confirmed():
    results = grouped(2, lambda n: f"total: {n}", seconds=BUDGET)
    assert [each.attempts for each in results] == [2, 2]
    assert "not confirmed" in "".join(outputs.as_blocks(output_groups(results))[1])


def test_repeats_that_were_asked_for_count_although_the_first_runs_agree():
    runs = Counter()

    def script(n):
        runs[n] += 1
        return f"total: {runs[n] if n else 1}"

    results = grouped(2, script, least_runs=3)
    assert letters(results) == "AB"
    assert results[1].output_difference.lines == (("total: 1", "total: 2"),)


def test_a_cell_that_fails_when_it_runs_again_is_flaky():
    texts = iter(["1", "2"])
    results = grouped(2, lambda n: next(texts, None if n else "1"))
    assert [each.status for each in results] == [Status.PASS, Status.FLAKY]


def test_output_stays_text_in_markdown():
    results = grouped(2, lambda n: "```\n@someone" if n else "ok")
    lines = list(outputs.as_markdown(output_groups(results)))
    assert lines[lines.index("  ````diff") :].count("  ````") == 1


def test_an_expectation_has_a_wildcard_where_the_output_has_noise():
    rng = random.Random(3)

    def output(total):
        ids = [rng.getrandbits(60) for _ in range(3)]
        return read_output(*(f"{n}\n{{'job': 'id {n}', 'total': {total}}}" for n in ids))

    expected = expectation_of([output(120)], [output(7)])
    assert expected == "{'job': 'id <any>', 'total': 120}"
    assert check_expected(output(120), expected).agrees
    assert check_expected(output(7), expected).lines[0].first == expected


def test_a_group_shows_where_the_values_part_and_all_that_was_set_aside():
    rng = random.Random(4)
    texts = ["dot 251.14285\nsin 0.51\n a", "dot 251.14287\nsin 0.53\na"]
    results = grouped(2, lambda n: f"{texts[n]}\nid {rng.getrandbits(60)}")
    rows = outputs.diff(output_groups(results)[1])
    assert rows[0].startswith("the values first part here, within rounding, by 2e-05")
    assert rows[1:-2] == [
        *("- dot 251.14285", "+ dot 251.14287", "and differ by more here:"),
        *("- sin 0.51", "+ sin 0.53", "- ' a'", "+ 'a'"),
        "set aside (it changes from run to run):",
    ]


def test_a_result_of_an_earlier_release_shows_the_lines_that_it_has():
    stored = OutputDifference(against="a", kind="noise", text="", lines=(("pid 1", "pid 2"),))
    results = [replace(each, output_difference=stored) for each in grouped(2, lambda n: "1")]
    assert outputs.diff(output_groups(results)[0]) == ["- pid 1", "+ pid 2"]


@pytest.mark.parametrize("runs_a_second", range(20, 36))
@pytest.mark.parametrize("before_the_tick", [2, 3])
def test_a_clock_that_ticks_while_only_some_cells_run_is_no_difference(
    runs_a_second, before_the_tick
):
    clock = itertools.count(runs_a_second - before_the_tick)
    results = grouped(4, lambda n: "12:00:{:02} [{}]".format(*divmod(next(clock), runs_a_second)))
    assert letters(results) == "AAAA"
