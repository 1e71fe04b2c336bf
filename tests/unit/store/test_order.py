"""Runs keep the order in which they were made, whatever their dates say."""

import json
import os
import time
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from compatlab.store import Writer
from compatlab.store.order import Start, in_order, newest
from nights import Nights

CELL = "bug/lib[python=3.12]"
NOW = datetime(2026, 1, 1, tzinfo=UTC)


def redate(store, run, days, *, links=True):
    (path,) = store.glob(f"runs/{run}/plan-*.json")
    plan = json.loads(path.read_text())
    plan["started"] = (datetime.now(UTC) + timedelta(days=days)).isoformat()
    if not links:  # as the first release wrote it
        del plan["after"]
    path.write_text(json.dumps(plan))


@pytest.fixture
def regression(lab):
    nights = Nights(lab.store)
    for status in ("pass", "fail"):
        nights.add({CELL: status})
    return nights


@pytest.mark.parametrize(("run", "days"), [("n1", 1), ("n2", -1)])
def test_a_wrong_clock_does_not_turn_a_regression_round(lab, regression, run, days):
    redate(lab.store, run, days)
    assert "Got worse" in lab.cli("diff", code=1).stdout


def test_nor_does_a_future_date_in_a_store_without_links(lab, regression):
    redate(lab.store, "n1", 1, links=False)
    redate(lab.store, "n2", 0, links=False)
    done = lab.cli("diff", code=1)
    assert "Got worse" in done.stdout and "n1 is dated in the future" in done.stderr


def test_a_future_run_stays_last_if_its_files_are_the_newest(lab, regression):
    redate(lab.store, "n1", -1, links=False)
    redate(lab.store, "n2", 1, links=False)
    os.utime(lab.store / "runs/n1", (time.time() - 3600,) * 2)
    assert regression.store.run_ids() == ["n1", "n2"]


def test_a_run_that_is_joined_later_keeps_its_place(lab, regression):
    store = regression.store
    Writer(lab.store, "n1").add_plan(store.plan(store.run("n1").plans[0]), "another")
    assert regression.store.run_ids() == ["n1", "n2"]


@given(st.lists(st.integers(-500, 500), max_size=8))
def test_no_dates_can_reorder_linked_runs(days):
    starts = {}
    for number, day in enumerate(days):
        starts[f"r{number}"] = Start(NOW + timedelta(days=day), newest(starts))
    assert in_order(starts, NOW, lambda run: NOW) == list(starts)


@given(st.dictionaries(st.sampled_from("abcde"), st.lists(st.sampled_from("abcdef"))))
def test_no_links_can_lose_a_run(links):
    starts = {run: Start(NOW, tuple(after)) for run, after in links.items()}
    assert sorted(in_order(starts, NOW, lambda run: NOW)) == sorted(links)
