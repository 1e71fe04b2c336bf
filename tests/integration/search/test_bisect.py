"""`bisect`, through the real command line."""

import json
import shlex

import pytest

from indexes import make_repository

SOURCES = {
    ".": "",
    "B": "raise ValueError(f'wrong sum in {VERSION}')",
    "o": "import something_else",
}


def publish(index, history):
    """Releases 1.0, 1.1, ...: `.` works, `B` has the bug, `o` another, and `_` has no wheel."""
    for number, mark in enumerate(history):
        tag = "cp27-cp27m-win32" if mark == "_" else None
        index.wheel("thing", f"1.{number}", SOURCES.get(mark, ""), tag=tag)
    return f"pkg.thing=1.0..1.{len(history) - 1}"


def bisect(lab, over, *arguments, code=0, script="repro.py"):
    lab.write("repro.py", "import thing")
    found = json.loads(
        lab.cli("bisect", script, "--over", over, "--json", *arguments, code=code).stdout
    )
    keys = ("from", "to", "before", "after")
    return found["tried"], [tuple(change[key] for key in keys) for change in found["changes"]]


@pytest.mark.slow
def test_a_break_among_many_releases_takes_few_cells(lab, index):
    tried, changes = bisect(lab, publish(index, "." * 11 + "B" * 21))
    assert changes == [("1.10", "1.11", "pass", "fail")]
    assert tried <= 5 + 3


@pytest.mark.slow
def test_a_fix_among_releases_that_cannot_be_installed_is_a_range(lab, index):
    lab.write("repro.py", "import thing")
    printed = lab.cli("bisect", "repro.py", "--over", publish(index, "_B__.")).stdout
    assert "Fixed after pkg.thing 1.1, and no later than 1.4" in printed
    assert "2 values cannot run here" in printed


@pytest.mark.slow
def test_the_answer_owns_up_to_untried_releases_and_other_failures(lab, index):
    lab.write("repro.py", "import thing")
    printed = lab.cli("bisect", "repro.py", "--over", publish(index, ".o..o.BBB")).stdout
    assert "1.6 .. 1.8 (2 of 3 tried)  fail: ValueError" in printed
    assert "Broke in pkg.thing 1.6" in printed and "also fails in another way" in printed


@pytest.mark.slow
def test_the_named_bug_is_found_past_an_unrelated_failure(lab, index):
    changes = bisect(lab, publish(index, "..oB."), "--bug", "wrong sum")[1]
    assert changes == [("1.1", "1.3", "pass", "fail"), ("1.3", "1.4", "fail", "pass")]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("history", "budget", "code"), [("...", 9, 1), ("....", 3, 3), ("_._", 9, 3)]
)
def test_no_boundary_is_told_from_no_answer(lab, index, history, budget, code):
    assert bisect(lab, publish(index, history), "--budget", budget, code=code) == (3, [])


@pytest.mark.slow
def test_a_cell_of_the_lab_keeps_its_other_axes(lab, index):
    over = publish(index, "BB.")
    script = "import os\nif os.environ['A'] == '1':\n    import thing"
    lab.case("bug", script, subject='axes = ["env.A", "pkg.thing"]')
    cell = "bug/s[env.A=1,pkg.thing=1.0]"
    assert bisect(lab, over, script=cell)[1] == [("1.1", "1.2", "fail", "pass")]
    assert "has no axis env.B" in lab.cli("bisect", cell, "--over", "env.B=1,2", code=2).stderr


@pytest.mark.slow
@pytest.mark.parametrize("pinned", [False, True])
def test_the_command_from_diff_searches_a_dependency_that_moved(lab, index, pinned):
    index.wheel("top", "1.0", "import thing", requires=["thing"])
    for history, code in ((".", 0), ("..BB", 1)):
        index.files.pop("thing", None)
        publish(index, history)
        requires = [f"thing==1.{len(history) - 1}"] if pinned else []
        lab.case("bug", "import top", subject=f'axes = ["pkg.top"]\nrequires = {requires}')
        lab.run(code=code)
    (change,) = json.loads(lab.cli("diff", "--json", code=1).stdout)["changes"]
    printed = lab.cli(*shlex.split(change["bisect"])[1:]).stdout
    assert "Broke in pkg.thing 1.2; 1.1 is the last that passes" in printed


@pytest.mark.slow
def test_latest_follows_the_date_in_the_range_and_in_the_cell(lab, index):
    for year, source in ((2020, ""), (2021, "1 / 0"), (2022, "")):
        index.wheel("thing", str(year), source, date=f"{year}-06-01")
        index.wheel("other", str(year), date=f"{year}-06-01")
    script = "import other, thing\nassert other.VERSION == '2021'"
    lab.case("bug", script, subject='axes = ["pkg.other", "pkg.thing"]')
    lab.run(code=1)
    cell = "bug/s[pkg.other=latest,pkg.thing=latest]"
    found = bisect(lab, "pkg.thing=2020..latest", "--as-of", "2021-12-31", script=cell)
    assert found == (2, [("2020", "2021", "pass", "fail")])


@pytest.mark.slow
def test_commits_of_a_repository(lab, index, tmp_path):
    folder = tmp_path / "repository"
    commits = make_repository(folder, "thing", ["", "", "", "1 / 0", "1 / 0"])
    url = f"git+{folder.as_uri()}"
    expected = [(f"{url}@{commits[2]}", f"{url}@{commits[3]}", "pass", "fail")]
    assert bisect(lab, f"pkg.thing={url}@v0..main")[1] == expected
    printed = lab.cli("bisect", "repro.py", "--over", "pkg.thing=../repository@v1..HEAD").stdout
    assert f"Broke in pkg.thing {commits[3][:10]} Change 3" in printed
    for ends, said in {"v3..v1": "an ancestor of", "v0..v9": "no commit, branch or tag v9"}.items():
        over = f"pkg.thing={url}@{ends}"
        assert said in lab.cli("bisect", "repro.py", "--over", over, code=2).stderr


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("--over pkg.thing=1.1..1.0", "backwards"),
        ("--over pkg.absent=1..2", "no package named"),
        ("--over pkg.thing=1.0", "only 1.0 to try"),
        ("--over pkg.thing=1.0..1.1 -a env.A=1,2", "takes one value"),
    ],
)
def test_bad_input_gets_one_line(lab, index, arguments, said):
    publish(index, ".B")
    lab.write("repro.py", "")
    (line,) = lab.cli("bisect", "repro.py", *arguments.split(), code=2).stderr.splitlines()
    assert said in line


def counting(tmp_path, condition):
    """A script that fails when `condition` holds for `n`, its run at this value, and `v`."""
    return (
        "import os, pathlib\n"
        "v = int(os.environ['V'])\n"
        f"tally = pathlib.Path({str(tmp_path)!r}, f'runs-{{v}}')\n"
        "with tally.open('a') as file: file.write('.')\n"
        "n = tally.stat().st_size\n"
        f"assert not ({condition}), 'wrong sum'\n"
    )


def test_a_script_that_is_flaky_everywhere_has_no_boundary(lab, tmp_path):
    lab.write("toss.py", counting(tmp_path, "(n + (v > 2)) % 2 == 0"))
    printed = lab.cli("bisect", "toss.py", "--over", "env.V=1,2,3,4", code=1).stdout
    assert "Broke" not in printed and "It is flaky" in printed


@pytest.mark.slow
def test_a_bug_that_shows_only_sometimes_is_placed_unasked(lab, tmp_path):
    lab.write("rare.py", counting(tmp_path, "v >= 3 and n % 3 == 0"))
    found = json.loads(lab.cli("bisect", "rare.py", "--over", "env.V=1,2,3,4", "--json").stdout)
    (change,) = found["changes"]
    assert [change[key] for key in ("from", "to", "before", "after")] == ["2", "3", "pass", "flaky"]
    assert found["tried"] == 4 < sum(cell["attempts"] for cell in found["cells"])


@pytest.mark.slow
def test_the_named_bug_is_not_found_in_source_that_pytest_quotes(lab):
    source = """
        import os
        def test_limits():
            level = int(os.environ["V"])
            assert level < 4, "far too high"
            assert level < 2, "too high for now"
    """
    lab.write("test_limits.py", source)
    arguments = ("env.V=1,2,3,4,5", "--bug", "far too high")
    assert bisect(lab, *arguments, script="test_limits.py")[1] == [("1", "4", "pass", "fail")]


def test_a_file_reaches_a_cell_of_the_lab(lab):
    script = "import os\nassert int(os.environ['V']) < int(open('limit.txt').read())"
    lab.case("bug", script, subject='axes = ["env.V"]')
    lab.write("limit.txt", "3")
    found = bisect(lab, "env.V=1,2,3", "--file", "limit.txt", script="bug/s[env.V=1]")
    assert found[1] == [("2", "3", "pass", "fail")]
