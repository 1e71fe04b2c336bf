"""The largest error of each subject against a case's reference."""

from msgspec.structs import replace

from cells import result
from compatlab.analyse.reference import error_table
from compatlab.model.case import Case, Reference, Subject
from compatlab.model.result import Step

RIGHT = "[1.0, 0.25]"


def off_by(ulps):
    return f"[{1 + ulps * 2**-23}, 0.25]"


def cell(subject, text, outcome="pass", run="r", **axes):
    made = result(axes, outcome, subject=subject)
    return replace(made, run=run, runs=(Step(status=made.status, log=text),))


def table(*results, scripts=str, **settings):
    reference = Reference(subject="ref", when={"device": ("interp",)}, dtype="f32", **settings)
    subjects = {name: Subject(name=name) for name in ("ref", "lib")}
    case = Case(name="bug", title="", subjects=subjects, reference=reference)
    found = error_table(case, results, str, scripts)
    return found and {
        " ".join(value for _, value in place): [error and error.text for error in errors]
        for place, errors in found.rows
    }


def test_each_device_and_compiler_shows_its_worst_cell_against_the_preferred_reference():
    assert table(
        cell("ref", off_by(1), device="cpu", cc="gcc-12"),
        cell("ref", RIGHT, device="interp"),
        cell("lib", off_by(5), device="cpu", cc="gcc-12", python="3.11"),
        cell("lib", off_by(2), device="cpu", cc="gcc-12", python="3.12"),
        cell("lib", "[nan, 0.25]", device="cpu", cc="clang-19"),
        cell("lib", "[1.0]", device="cuda"),
    ) == {
        "cpu clang-19": [None, "not finite"],
        "cpu gcc-12": ["1", "5"],
        "cuda": [None, "another number of values: 1"],
    }


def test_the_values_of_a_failing_cell_count_if_lines_says_where_they_are():
    failed = cell("lib", f'{off_by(900)}\n  File "a.py", line 3', "AssertionError", device="cpu")
    results = cell("ref", RIGHT, device="interp"), failed
    assert table(*results, lines=r"^\[") == {"cpu": ["900"]}
    assert table(*results) is None


def test_a_cell_is_never_held_against_other_files_another_input_or_itself():
    reference = cell("ref", RIGHT, device="interp", **{"env.N": "1"})
    assert table(reference, cell("lib", RIGHT, run="later")) == {}
    assert table(reference, cell("lib", RIGHT, **{"env.N": "2"})) == {}
    assert table(reference, cell("lib", RIGHT, **{"env.N": "1"})) == {"1": ["0"]}


def test_a_run_without_the_reference_cell_shares_the_baseline_and_never_a_stand_in():
    gpu = [
        cell("ref", off_by(1), run="gpu", device="opencl"),
        cell("lib", RIGHT, run="gpu", device="cuda"),
    ]
    assert table(*gpu) == {}
    assert table(*gpu, cell("ref", RIGHT, device="interp"), scripts=lambda run: "the same") == {
        "cuda": [None, "0"],
        "opencl": ["1", None],
    }
