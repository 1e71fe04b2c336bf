"""`diff`, `history` and the store, where the subject is a suite."""

import json
import re
import shutil

import pytest
from click.testing import CliRunner

from compatlab.analyse.diff import diff_runs
from compatlab.analyse.history import History
from compatlab.cli import stores
from compatlab.model.result import FailedTest
from compatlab.store import Store
from compatlab.store.merge import merge
from nights import HOSTILE, Nights, outcome, suite

CELL, OTHER = "p/tests[python=3.12]", "p/tests[python=3.13]"
A, B, C, D = (f"t.py::test_{name}" for name in "abcd")


@pytest.fixture
def nights(tmp_path):
    return Nights(tmp_path / "store")


def call(nights, command, *arguments):
    done = CliRunner().invoke(
        command, [*arguments, "--store", str(nights.root)], standalone_mode=False
    )
    assert done.exception is None, done.exception
    return done.return_value, done.stdout


@pytest.mark.parametrize(
    ("before", "after", "kinds"),
    [
        ({A: "x!"}, {A: "x!", B: "x!"}, {B: "worse"}),
        ({A: "x!", B: "."}, {A: ".", B: "x!"}, {B: "worse", A: "better"}),
        ({A: "x!"}, {A: "y!"}, {A: "changed"}),
        ({A: "R"}, {A: "y!"}, {A: "worse"}),
        ({A: "x!", B: "."}, {A: "s", B: "."}, {A: "unanswered"}),
        ({A: "x!", B: "."}, {B: "."}, {A: "dropped"}),
        ({A: ".", B: "."}, {A: "s"}, {A: "unanswered", B: "dropped"}),
        ({A: "x!"}, {"t.py": "E"}, {"t.py": "worse", A: "unanswered"}),
        ({"t.py": "E"}, {A: "x!", B: "."}, {"t.py": "better", A: "answered"}),
        ({A: "x!"}, {A: "x!", B: "."}, {}),
    ],
)
def test_a_suite_changes_test_by_test(nights, before, after, kinds):
    runs = [nights.add({CELL: suite(tests)}) for tests in (before, after)]
    changes = diff_runs(*runs, nights.store.tests)
    assert {test.id: test.kind for change in changes for test in change.tests} == kinds
    assert [change.kind for change in changes] == list(kinds.values())[:1]


def test_a_suite_that_no_longer_builds_got_worse(nights):
    runs = [nights.add({CELL: each}) for each in (suite({A: "x!"}), outcome("fail", phase="build"))]
    assert [change.kind for change in diff_runs(*runs)] == ["worse"]


@pytest.mark.parametrize(("libraries", "named"), [(("yaml", "unmoved"), "pyyaml"), ((), None)])
def test_diff_leads_with_the_error_and_the_package_in_its_traceback(nights, libraries, named):
    failed = tuple(FailedTest(id=it, signature="new!", libraries=libraries) for it in (A, B))
    for tests, version, more in ((".", "1", {}), ("new!", "2", {"failed_tests": failed})):
        moved = {"pkg.bystander": version, "pkg.pyyaml": version}
        measured = {CELL: moved, OTHER: moved | {"pkg.backport": version}}
        nights.add(
            {it: suite({A: tests, B: tests}, measured=measured[it], **more) for it in measured}
        )

    text = call(nights, stores.diff)[1]
    assert text.splitlines()[1] == "  now: new!" and "the same tests as above" in text
    assert text.count(f"test {B}") == 1
    assert ("the traceback names: pyyaml 1 to 2" in text) == bool(named)
    assert set(re.findall(r"--over pkg\.(\w+)", text)) == ({named} if named else set())


def test_diff_names_each_test_once_with_its_cells(nights):
    nights.add({cell: suite({A: "old!", B: ".", C: "."}) for cell in (CELL, OTHER)})
    after = {A: "old!", B: "new!", C: ".", HOSTILE: "new!"}
    nights.add({CELL: suite(after), OTHER: suite(after | {C: "new!"})})

    code, text = call(nights, stores.diff)
    assert code == 1 and A not in text and text.count(B) == 1 and "\x1b" not in text
    assert f"Got worse: pass to fail in 1 test of 2 cells\n  now: new!\n  test {B}\n" in text
    assert f"pass to fail in 1 test of 1 cell\n  now: new!\n  test {C}\n  {OTHER} on" in text
    assert text.endswith("Got worse: 3 tests.\n")

    code, text = call(nights, stores.diff, "--markdown")
    assert code == 1 and text.startswith("## 3 tests in 2 cells got worse\n")
    assert "(new to fail)\n  - now: `new!`\n  - test `` =1+1 <img" in text

    first = json.loads(call(nights, stores.diff, "--json")[1])["changes"][0]
    assert first["tests"][1] == {
        "id": B,
        "kind": "worse",
        "before": "pass",
        "after": "fail",
        "signature_before": None,
        "signature_after": "new!",
    }


def test_markdown_does_not_call_a_lost_cell_good(nights):
    nights.add({CELL: "pass"})
    assert "Nothing to compare" in call(nights, stores.diff, "--markdown")[1]
    nights.add({CELL: "unavailable"})
    assert call(nights, stores.diff, "--markdown")[1].startswith("## 1 cell did not run")


def test_a_test_has_its_own_dates(nights):
    for tests in ({A: "x!", B: "."}, {A: "x!", B: "."}, {A: ".", B: "y!"}):
        nights.add({CELL: suite(tests)})
    nights.add({CELL: outcome("fail", phase="build")})
    nights.add({CELL: suite({A: ".", B: "y!", C: "z!"})})
    rows = json.loads(call(nights, stores.history, "--tests", "--json")[1])
    keys = ("test", "status", "first_failure", "failing_since", "last_pass")
    assert [tuple(map(row.get, keys)) for row in rows] == [
        (A, "pass", "n1", None, "n5"),
        (B, "fail", "n3", "n3", "n2"),
        (C, "fail", "n5", "n5", None),
    ]
    assert (
        len(json.loads(call(nights, stores.history, "--tests", "-k", "test_c", "--json")[1])) == 1
    )


@pytest.mark.parametrize(
    ("inputs", "flaky"), [("112", True), ("211", False), ("121", True), ("123", False)]
)
def test_a_test_is_flaky_only_on_equal_inputs(nights, inputs, flaky):
    for how, digest in zip((".", "y!", "y!"), inputs, strict=True):
        nights.add({CELL: suite({A: "x!", B: how}, inputs=digest)})
    (track,) = History(nights.store.runs(), nights.store.tests).tracks.values()
    assert (track.flaky, track.tests[A].flaky, track.tests[B].flaky) == (flaky, False, flaky)


def test_many_failed_tests_are_stored_once_and_merged(nights, tmp_path):
    tests = {f"t.py::test[{n}]": f"error {n}" if n < 300 else "." for n in range(3000)}
    for _ in range(2):
        nights.add({CELL: suite(tests)})
    assert all(path.stat().st_size < 2000 for path in nights.root.glob("runs/*/results-*"))
    merge([nights.root], tmp_path / "merged")
    merged = Store(tmp_path / "merged")
    (result,) = merged.latest().results
    assert len(result.failed_tests) == 300 and sorted(merged.tests(result)) == sorted(tests)


def test_lost_lists_make_no_claim_about_a_test(nights, caplog):
    many = {f"t.py::test[{n}]": "x!" for n in range(20)}
    nights.add({CELL: suite({A: "x!"}), OTHER: suite(many)})
    nights.add({CELL: suite({A: "."}), OTHER: suite(many)})
    shutil.rmtree(nights.root / "tests")
    text = call(nights, stores.diff)[1]
    assert "fail to unknown" in text and "better" not in text and OTHER not in text
    assert "has lost a list of failed tests" in caplog.text


@pytest.mark.parametrize(
    ("first", "second", "kinds"),
    [(None, "-k", {B: "worse"}), ("-k", None, {B: "answered"}), ("-k", "-m", {B: "answered"})]
    + [(same, same, {B: "worse", A: "dropped"}) for same in (None, "-k")],
)
def test_a_test_that_arguments_left_out_is_neither_gone_nor_new(nights, first, second, kinds):
    old = nights.add({CELL: suite({A: "x!", C: "."}, test_selection=first)})
    new = nights.add({CELL: suite({B: "x!", C: "."}, test_selection=second)})
    (change,) = diff_runs(old, new, nights.store.tests)
    gone = {A: "dropped"} if second is None else {}
    assert {each.id: each.kind for each in change.tests} == kinds | gone


def test_a_run_of_some_tests_hides_no_regression_and_breaks_no_streak(nights):
    nights.add({CELL: suite({A: "x!", B: ".", C: ".", D: "x!"})})
    nights.add({CELL: suite({C: "."}, test_selection="-k")})
    between = History(nights.store.runs(), nights.store.tests).tracks[CELL, "linux"].tests
    assert (between[A].state, between[A].failing_since) == ("fail", "n1")
    nights.add({CELL: suite({A: "x!", B: "x!", C: ".", D: "."})})
    history = History(nights.store.runs(), nights.store.tests)
    (change,) = history.runs["n3"].changes
    assert {each.id: each.kind for each in change.tests} == {B: "worse", D: "better"}
    tests = history.tracks[CELL, "linux"].tests
    assert {test: each.failing_since for test, each in tests.items()} == {A: "n1", B: "n3", D: None}
    assert (tests[A].changes, tests[D].changes) == (0, 1)
