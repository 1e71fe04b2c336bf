"""Every report of the benchmark is read, and gives a search what it needs."""

import re
import tomllib
from pathlib import Path

import pytest

from compatlab.authoring import bug_report
from compatlab.authoring.bug_report.quote import Quote

REPORTS = sorted((Path(__file__).parents[3] / "bench/reports").glob("*/report.md"))


def test_the_benchmark_has_at_least_thirty_reports():
    assert len(REPORTS) >= 30


@pytest.mark.parametrize("path", REPORTS, ids=lambda path: path.parent.name)
def test_a_report_gives_a_reproducer_its_packages_and_a_sign_of_the_bug(path):
    found = bug_report.read(path.name, path.read_bytes())
    truth = tomllib.loads(path.with_name("truth.toml").read_text())
    if found.name.endswith(".py"):
        compile(found.script, found.name, "exec")
    installed = {*re.findall(r"(?:^|, )([\w-]+) ", truth["bad"])} - {"python"}
    needed = {need.name for need in found.needs} - {"pytest"}
    assert needed <= installed | {"numpy"}
    assert needed or not installed
    assert found.quote != Quote() or b"assert " in found.script
