"""Confirmation, against simulated scripts that fail by chance or beside a neighbour."""

import itertools
import random
from collections import Counter

import pytest
from msgspec.structs import replace

from cells import result
from compatlab.analyse.by_test import SuiteResults
from compatlab.analyse.rules.chance import VARIES
from compatlab.analyse.rules.explain import explain
from compatlab.judge import Judged
from compatlab.model.case import Case
from compatlab.model.result import FailedTest
from compatlab.model.status import FAILING
from compatlab.model.tests import Ended, Outcomes
from compatlab.runner.confirm import BUDGET, NOT_ALONE, Confirmation, Repeats

CASES = {"bug": Case(name="bug", title="", subjects={})}


def attempt(axes, outcome, seconds):
    made = result(axes, outcome)
    failed = made.status in FAILING
    phase = "run" if failed else None
    return replace(made, attempts=1, failures=int(failed), phase=phase, seconds=seconds)


def tried(count, script, *, first=None, repeats=Repeats.THOROUGH, crowded=True, seconds=0.1):
    """The final results of cells 0 to `count` - 1, and how often each ran again."""
    reruns = Counter()

    def timed(axes, outcome):
        return attempt(axes, outcome, seconds[outcome] if isinstance(seconds, dict) else seconds)

    def run(cell):
        reruns[number := int(cell.axes["env.N"])] += 1
        return Judged(timed(cell.axes, script(number)), {})

    results = [timed({"env.N": str(n)}, (first or script)(n)) for n in range(count)]
    confirmation = Confirmation(results, run, CASES, repeats)
    confirmation.run_alone(crowded=crowded)
    confirmation.repeat_rules()
    revised = {judged.result.cell: judged.result for judged in confirmation.revised()}
    return [revised.get(each.cell, each) for each in results], reruns


def stated_rules(results):
    """The values that rules blame, where the rule is not marked as unconfirmed."""
    return [
        rule.conditions[0].values
        for each in explain(results)
        for rule in each.rules
        if rule.conditions and "not confirmed" not in each.text
    ]


def false_rules(count, rate, trials, **keywords):
    """How many of the trials blame an axis for a failure that has one rate in all cells."""
    rng = random.Random(count)

    def coin(_):
        return "boom" if rng.random() < rate else "pass"

    return sum(bool(stated_rules(tried(count, coin, **keywords)[0])) for _ in range(trials))


@pytest.mark.parametrize(
    ("count", "rate", "keywords"),
    [
        (2, 0.5, {}),
        (2, 0.8, {"crowded": False}),
        (6, 0.5, {}),
        (2, 0.5, {"repeats": Repeats.SURPRISES}),
        (2, 0.8, {"repeats": Repeats.SURPRISES}),
    ],
)
def test_chance_gets_a_rule_in_under_one_percent_of_tries(count, rate, keywords):
    assert false_rules(count, rate, 400, **keywords) < 4


def test_a_flaky_bug_of_some_cells_gets_its_rule():
    rng = random.Random(1)

    def script(number):
        return "boom" if number < 2 and rng.random() < 0.5 else "pass"

    for _ in range(20):
        results, _ = tried(4, script, first=lambda n: "boom" if n == 0 else "pass", crowded=False)
        assert stated_rules(results) == [("0", "1")]


@pytest.mark.parametrize("repeats", [Repeats.SURPRISES, Repeats.THOROUGH])
def test_a_steady_rule_costs_five_repeats_on_each_side(repeats):
    results, reruns = tried(2, lambda n: "boom" if n else "pass", repeats=repeats)
    assert reruns == {0: 5, 1: 5}
    assert explain(results)[0].text == "fails when env.N is 1"


def test_run_repeats_only_the_passes_that_a_surprises_rule_rests_on():
    _, reruns = tried(30, lambda n: "boom" if n == 29 else "pass", repeats=Repeats.SURPRISES)
    assert 29 in reruns and len(reruns) <= 9
    assert not tried(3, lambda _: "pass")[1]


def test_slow_cells_run_again_once_and_the_rule_says_that_it_is_unconfirmed():
    results, reruns = tried(2, lambda n: "boom" if n else "pass", seconds=2 * BUDGET)
    assert reruns == {1: 1}
    (found,) = explain(results)
    assert found.text == "fails when env.N is 1; not confirmed" and "--repeat" in found.open[0]


@pytest.mark.parametrize("slow", ["pass", "boom"])
def test_repeats_of_the_quick_side_make_up_for_a_slow_one(slow):
    seconds = {"pass": 0.1, "boom": 0.1, slow: 25}
    results, reruns = tried(2, lambda n: "boom" if n else "pass", seconds=seconds)
    assert explain(results)[0].text == "fails when env.N is 1"
    assert reruns[int(slow == "boom")] <= 3


@pytest.mark.parametrize(("repeats", "confirmed"), [(8, True), (3, False)])
def test_a_suites_rule_rests_on_the_repeats_of_its_failing_tests(repeats, confirmed):
    good, bad = attempt({"env.N": "0"}, "pass", 1), attempt({"env.N": "1"}, "boom", 1)
    good = replace(good, test_counts={"passed": 1, "failed": 0, "skipped": 0})
    bad = replace(
        bad,
        test_counts={"passed": 0, "failed": 1, "skipped": 0},
        failed_tests=(FailedTest(id="t.py::test", signature="boom"),),
        test_repeats=repeats,
    )
    passed = Outcomes.of({"t.py::test": Ended.PASSED})
    (group,) = SuiteResults([good, bad], lambda each: passed if each is good else None).groups()
    assert group.explanation().text.startswith("fails when env.N is 1")
    assert group.explanation().confirmed is confirmed


def test_a_large_grid_stays_within_the_budget():
    results, reruns = tried(1000, lambda n: "boom" if n % 2 else "pass", seconds=1)
    assert reruns.total() <= 2 * BUDGET
    assert all(each.confirmed or NOT_ALONE in each.notes for each in results[1::2])


def test_every_cell_that_a_neighbour_failed_runs_alone_whatever_it_costs():
    results, _ = tried(9, lambda _: "pass", first=lambda n: "timeout" if n else "pass", seconds=50)
    assert [each.status for each in results] == ["pass"] * 9
    assert all("beside other cells it gave [timeout" in each.notes[0] for each in results[1:])


def test_a_cell_that_disagrees_with_itself_alone_is_flaky():
    outcomes = itertools.cycle(["pass", "boom"])
    (cell,), _ = tried(1, lambda _: next(outcomes), first=lambda _: "boom")
    assert (cell.status, cell.verdict, cell.notes) == ("flaky", "unexpected", ())


def test_a_failure_whose_message_varies_is_noted_and_not_blamed_on_a_neighbour():
    numbers = itertools.count()
    (cell,), _ = tried(1, lambda _: f"message {next(numbers)}")
    assert (cell.status, cell.signature, cell.notes) == ("fail", "message 0", (VARIES,))


def test_a_message_that_varies_gets_no_rule_of_its_own():
    numbers = itertools.count()
    results, _ = tried(2, lambda _: f"message {next(numbers)}")
    assert [each.status for each in results] == ["fail", "fail"] and not stated_rules(results)
