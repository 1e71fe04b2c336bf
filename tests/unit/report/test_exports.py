import csv
import io
import json
from collections import Counter
from xml.etree import ElementTree

import msgspec
import pytest
from markdown_it import MarkdownIt

from compatlab.errors import BadInput
from compatlab.model.result import Result
from compatlab.model.status import Status
from compatlab.report.exports import export
from nights import EVERY_KIND, HOSTILE, Nights, add_hostile_runs, outcome

STATUSES = Counter(map(str, Status)) + Counter({"pass": 3})


@pytest.fixture
def nights(tmp_path):
    return Nights(tmp_path)


def latest(nights, form):
    return export(nights.store.latest(), nights.store, form)


def rows_of(nights):
    return list(csv.DictReader(io.StringIO(latest(nights, "csv"))))


def test_a_jsonl_line_is_the_whole_result(nights):
    run = nights.add(EVERY_KIND | {"odd/lib[]": outcome("fail", signature="a\u2028b\x85c")})
    lines = latest(nights, "jsonl").splitlines()
    assert tuple(msgspec.json.decode(line, type=Result) for line in lines) == run.results
    assert json.loads(lines[5])["signature"] is None


def test_csv_has_every_result_with_its_axes_and_facts(nights):
    nights.add(EVERY_KIND)
    rows = rows_of(nights)
    assert Counter(row["status"] for row in rows) == STATUSES
    assert (rows[5]["cc"], rows[5]["measured.cc"]) == ("clang-19", "clang-19.1.7")


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@SUM(1)", "\t=1", " =1", "\n=1"])
def test_csv_has_no_live_formula(nights, text):
    nights.add({"bug/lib[]": outcome("fail", signature=text)})
    assert rows_of(nights)[0]["signature"] == f"'{text}"


def test_junit_fails_on_surprises_and_skips_known_failures(nights):
    nights.add(EVERY_KIND)
    root = ElementTree.fromstring(latest(nights, "junit"))
    totals = {"tests": 12, "failures": 4, "errors": 2, "skipped": 3}
    assert {name: int(root.get(name)) for name in totals} == totals
    tags = ("testcase", "failure", "error", "skipped")
    assert [len(root.findall(f".//{tag}")) for tag in tags] == list(totals.values())
    statuses = root.findall(".//property[@name='status']")
    assert Counter(each.get("value") for each in statuses) == STATUSES
    assert root.find(".//system-out").text == "it says no"


def test_markdown_shows_each_cell_once(nights):
    nights.add(EVERY_KIND)
    text = latest(nights, "markdown")
    marks = [mark.split() for line in text.splitlines() for mark in line.split("|")[2:]]
    words = [mark[1].rstrip(",") for mark in marks if len(mark) > 1]
    assert Counter(word for word in words if word in STATUSES) == STATUSES
    assert "- **A**, 1 cell: `no such type`" in text


def test_hostile_text_stays_text(nights):
    add_hostile_runs(nights)
    shown = HOSTILE.replace("\x00\x1b\u202e\uffff", "␀␛\ufffd\ufffd")
    assert rows_of(nights)[0]["signature"] == f"'{shown}"
    assert ElementTree.fromstring(latest(nights, "junit")).find(".//system-out").text == shown
    html = MarkdownIt("commonmark").enable("table").render(latest(nights, "markdown"))
    page = ElementTree.fromstring(f"<div>{html}</div>")
    assert not {element.tag for element in page.iter()} & {"img", "a", "b", "script"}
    assert ["".join(cell.itertext()) for cell in page.iter("td")] == [
        f"<b> env.X={shown}",
        "✕! fail, unexpected (A)",
    ]
    assert page.find(".//li/code").text == shown


def test_an_unknown_format_gets_a_suggestion(nights):
    nights.add(EVERY_KIND)
    with pytest.raises(BadInput, match="did you mean 'jsonl'"):
        latest(nights, "json")
