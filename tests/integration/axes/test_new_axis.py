"""A new axis is one class and one table entry, even if its versions are not PEP 440."""

import calendar
import re
from typing import NamedTuple

import pytest

import compatlab
from compatlab import axes
from compatlab.analyse.rules.explain import explain
from compatlab.errors import BadInput
from compatlab.model.versions import Scheme

MONTHS = [name.lower() for name in calendar.month_abbr[1:]]


class Month(NamedTuple):
    year: int
    number: int

    def __str__(self):
        return f"{self.year}{MONTHS[self.number]}"


class Months(Scheme):
    example = "2024nov"

    def version(self, text):
        found = re.fullmatch(rf"(\d{{4}})({'|'.join(MONTHS)})", text.lower())
        return Month(int(found[1]), MONTHS.index(found[2])) if found else None


class Edition(axes.Axis):
    scheme = Months()
    default = "2025jan"

    def releases(self, first, last, day, catalog):
        low, high = self.scheme.version(first), self.scheme.version(last)
        months = (Month(year, n) for year in range(low.year, high.year + 1) for n in range(12))
        return [str(month) for month in months if low <= month <= high]

    def variables(self, value):
        return {"EDITION": value}


SCRIPT = """
    import os
    assert os.environ["EDITION"] in ("2024oct", "2024nov", "2024dec"), "too new"
"""


@pytest.fixture(autouse=True)
def edition(monkeypatch, lab):
    monkeypatch.setitem(axes.AXES, "edition", Edition)
    monkeypatch.chdir(lab.root)


def test_cells_run_along_it_with_a_range_selectors_and_a_rule(lab):
    known = '[[known]]\nwhen = { edition = ">2024dec" }\nmatches = "too new"'
    lab.case("c", SCRIPT, subject='axes = ["edition"]', known=known)
    lab.profile('axes.edition = "2024OCT..2025mar"\n[[exclude]]\nedition = ">=2025mar"')
    run = compatlab.run(lab=lab.root, jobs=1)
    results = sorted(run.results, key=lambda each: axes.sort_key("edition", each.axes["edition"]))
    assert [f"{each.axes['edition']} {each.status} {each.verdict}" for each in results] == [
        "2024oct pass expected",
        "2024nov pass expected",
        "2024dec pass expected",
        "2025jan fail expected",
        "2025feb fail expected",
    ]
    assert "fails when edition >= 2025jan" in [each.text for each in explain(run.results)]


def test_bisect_searches_it(lab):
    answer = compatlab.bisect(lab.write("repro.py", SCRIPT), over="edition=2024oct..2025jun")
    assert [(each.old, each.new) for each in answer.changes] == [("2024dec", "2025jan")]


def test_its_values_are_checked():
    with pytest.raises(BadInput, match="write one like 2024nov"):
        axes.clean_value("edition", "2024.11")
    with pytest.raises(BadInput, match=r"backwards; write 2024sep\.\.2024dec"):
        axes.clean_value("edition", "2024dec..2024sep")
    with pytest.raises(BadInput, match="did you mean 'edition'"):
        axes.clean_name("editoin")
