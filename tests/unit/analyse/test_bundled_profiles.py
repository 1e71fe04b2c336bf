"""No bundled profile draws a warning about a known failure, on any kind of machine."""

import pytest
from msgspec.structs import replace

from cells import result
from compatlab.analyse.unmatched import unmatched
from compatlab.config.lab import Lab
from compatlab.plan.expand import make_plan
from labs import ROOT

LAB = Lab(ROOT)
MACHINES = [
    {"os": "linux", "arch": "x86_64", "cc": "gcc-12.2.0", "python": "3.11.2"},
    {"os": "linux", "arch": "x86_64", "cc": "clang-19.1.7", "python": "3.13.5"},
    {"os": "linux", "arch": "aarch64", "cc": "gcc-14.2.0", "python": "3.13.5"},
    {"os": "macos", "arch": "aarch64", "cc": "apple-clang-17.0.0", "python": "3.12.4"},
]


class Catalog:
    """An index in which `latest` is far ahead of every release that a case names."""

    def __init__(self, machine):
        self.measure = machine.get

    def expand(self, axis, first, last, day):
        return [first, last]

    def pin(self, axis, value, day):
        return "99.0" if value == "latest" else None


def as_run(cell, machine):
    exact = {axis: value for axis, value in cell.axes.items() if value != "system"}
    measured = machine | {axis: value.replace("latest", "99.0") for axis, value in exact.items()}
    if "cc" not in cell.axes:
        del measured["cc"]
    return replace(result(cell.axes, measured=measured, subject=cell.subject), case=cell.case)


@pytest.mark.parametrize("machine", MACHINES, ids=lambda each: "-".join(each.values()))
def test_no_profile_draws_a_warning(machine):
    profiles = [LAB.profile(name) for name in LAB.profile_paths()]
    warned = []
    for profile in profiles:
        plan = make_plan(profile, LAB.cases(profile), {}, Catalog(machine))
        results = [as_run(cell, machine) for cell in plan.cells]
        found = unmatched(plan.cases, results, profiles)
        warned += [(profile.name, case.name, number, entry.when) for case, number, entry in found]
    assert warned == []
