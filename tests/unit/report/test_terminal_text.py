"""What `run` and `explain` print of large and odd runs, and the bar's estimate."""

import click
import pytest

from compatlab.report.terminal import failures, summary
from compatlab.report.terminal.progress import Bar
from nights import EVERY_KIND, HOSTILE, Nights, outcome

KNOWN = outcome("fail", verdict="expected", signature="an old fault")


@pytest.fixture
def results_of(tmp_path, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    return lambda outcomes: Nights(tmp_path / "store").add(outcomes).results


def plain(lines):
    return [click.unstyle(line) for line in lines]


@pytest.fixture
def large(results_of):
    """Sixty cases with a known failure, and a last one with a surprise."""
    old = {f"c{n}/s[opt.x={x}]": KNOWN if x else "pass" for n in range(60) for x in range(3)}
    return results_of(old | {"new/s[opt.x=0]": "pass", "new/s[opt.x=1]": "crash"})


def test_explain_opens_with_the_surprise_and_lists_the_rest(large):
    lines = plain(failures.as_text(large, lambda _: None).splitlines())
    assert lines[0] == "new/s" and len(lines) < 100
    assert "  c9   2 failing: an old fault" in lines and "--all" in lines[-1]
    everything = failures.as_text(large, lambda _: None, everything=True)
    assert everything.count("2 cells: an old fault") == 60 and "--all" not in everything


def test_a_large_run_counts_every_case_and_draws_those_with_a_surprise(large):
    counted, drawn = map(plain, summary.grids(large))
    assert len(counted) == 60 and counted[0].split()[:3] == ["c0/s", "1", "pass,"]
    assert drawn[1:] == ["opt.x=0  pass", "opt.x=1  CRASH A", "A  it ended as crash"]


def test_of_too_many_rows_the_failing_one_stays(results_of):
    results = results_of({f"c/s[opt.x={x}]": "fail" if x == 77 else "pass" for x in range(100)})
    assert plain(failures.grid(results, most_rows=2)) == [
        "opt.x=0   pass",
        "opt.x=77  FAIL A",
        "and 98 more rows",
    ]


@pytest.mark.parametrize("columns", [36, 50, 80])
def test_folding_keeps_every_cell_once(results_of, monkeypatch, columns):
    results = [each for each in results_of(EVERY_KIND) if each.case == "bug"]
    monkeypatch.setenv("COLUMNS", str(columns))
    lines = plain(failures.grid(results))
    words = " ".join(lines).split()
    assert max(map(len, lines)) <= columns
    marks = ["pass", "fail", "CRASH", "TIMEOUT", "FLAKY", "FIXED"]
    assert [words.count(mark) for mark in marks] == [3, 1, 1, 1, 1, 1]


def test_a_signature_cannot_drive_the_terminal(results_of):
    (block,) = summary.grids(results_of({"c/s[]": outcome("fail", signature=HOSTILE + "\nB  x")}))
    assert block[-1].startswith("A  =1+1") and not {"\x1b", "\n", "\0"} & {*block[-1]}


def test_the_time_left_comes_only_from_steps_that_took_time():
    bar = Bar("", started=0, done=12, instant=10, left=5, updated=4)
    assert bar.seconds_left(now=5) == 9
    assert bar.seconds_left(now=20) is None
    assert bar._replace(done=10).seconds_left(now=5) is None
