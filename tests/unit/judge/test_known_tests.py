"""A suite is judged test by test."""

import pytest

from compatlab.judge.exit import is_advisory
from compatlab.model.case import Case, Known
from compatlab.model.status import Status
from compatlab.model.tests import surprising_tests
from nights import Nights, suite

A, B = "t.py::test_a", "t.py::test_b[1]"
KNOWN = Known(tests=(A,), matches="^no trapz$", reason="removed")


@pytest.fixture
def judged(tmp_path):
    nights = Nights(tmp_path)

    def judge(tests, known=(KNOWN,), **fields):
        return nights.add({"p/tests[python=3.12]": suite(tests, known, **fields)}).results[0]

    return judge


@pytest.mark.parametrize(
    ("tests", "verdict", "surprises"),
    [
        ({A: "no trapz", B: "."}, "expected", {}),
        ({A: "no trapz", B: "no trapz"}, "unexpected", {B: "unexpected"}),
        ({A: "other", B: "."}, "changed", {A: "changed"}),
        ({A: "C", B: "."}, "changed", {A: "changed"}),
        ({A: ".", B: "."}, "fixed", {A: "passed"}),
        ({A: "s", B: "."}, "changed", {A: "skipped"}),
        ({B: "."}, "changed", {A: "gone"}),
        ({A: ".", B: "new"}, "unexpected", {A: "passed", B: "unexpected"}),
        ({"t.py": "ImportError"}, "unexpected", {"t.py": "unexpected"}),
        ({A: "-", B: "new"}, "unexpected", {B: "unexpected"}),
    ],
)
def test_each_test_has_its_own_verdict(judged, tests, verdict, surprises):
    result = judged(tests)
    found = {each.id: getattr(each, "now", each.verdict) for each in surprising_tests(result)}
    assert (result.verdict, found) == (verdict, surprises)


def test_an_entry_without_tests_covers_no_test(judged):
    assert judged({A: "no trapz"}, [Known(reason="anything")]).verdict == "unexpected"


def test_a_file_that_is_collected_again_is_fixed(judged):
    (former,) = judged({A: "."}, [Known(tests=("t.py",))]).no_longer_failing
    assert former.now == "passed"


def test_a_flaky_test_may_go_either_way(judged):
    known = [Known(tests=(A,), status=Status.FLAKY)]
    assert {judged({A: how}, known).verdict for how in (".", "R", "oops")} == {"expected"}


def test_an_entry_holds_only_where_its_selector_fits(judged):
    elsewhere = Known(tests=(A,), when={"python": ("<3.12",)})
    assert judged({A: "no trapz"}, [elsewhere]).verdict == "unexpected"


def test_a_failure_outside_the_tests_is_not_hidden(judged):
    result = judged({A: "."}, [], status="crash", signature="SIGSEGV")
    assert result.verdict == "unexpected"


def test_a_new_failing_test_is_never_advisory(judged):
    known = (Known(tests=(A,), advisory=True),)
    case = Case(name="p", title="", subjects={}, known=known)
    assert is_advisory(judged({A: "."}, known), case, False)
    new = judged({A: ".", B: "new"}, known)
    assert not is_advisory(new, case, False) and not is_advisory(new, case, True)
