"""`try`, `--save` and `accept`, through the real command line."""

import json
import shutil
import tomllib

import pytest

from indexes import make_project
from support import need

BREAKS = """
import os
assert not (os.environ["A"] == "2" and os.environ["B"] != "x"), "the gears (1 of 2) ground"
"""
AXES = ("-a", "env.A=1,2", "-a", "env.B=x,y,z*")


def test_it_prints_the_grid_the_failures_and_why(lab):
    printed = lab.cli("try", lab.write("bug.py", BREAKS), *AXES, "-j", "1", code=1).stdout
    assert "bug/script[env.A=1,env.B=x]" in lab.results()
    assert "env.B=y   pass  FAIL A" in printed
    assert "A  2 cells: AssertionError: the gears (1 of 2) ground" in printed
    assert "fails when env.A is 2 and env.B is y or z*" in printed
    assert f"Matrix: {lab.store / 'site/index.html'}" in printed

    markdown = lab.cli("explain", "--markdown").stdout
    assert "| --- |" in markdown and "fails when env.A is 2 and env.B is y or z*" in markdown
    assert "nearest passing cell: `env." in markdown
    (failure,) = json.loads(lab.cli("explain", "--json").stdout)["failures"]
    assert failure["rules"] == [{"env.A": ["2"], "env.B": ["y", "z*"]}]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "script"),
    [
        ("r.c", '#include "n.h"\nint main(int c, char **v) { return v[1][0] != N; }'),
        ("r.sh", 'grep -q "$1" n.h'),
        ("r", '#!/usr/bin/env python3\nimport sys; assert sys.argv[1] in open("n.h").read()'),
    ],
)
def test_other_languages_get_their_arguments_and_files(lab, tried, name, script):
    need(shutil.which("cc") or name != "r.c", "a C compiler")
    lab.write("n.h", "#define N '7'\n")
    assert tried(script, "--", "7", name=name)[""].status == "pass"
    assert tried(script, "--", "-8", name=name, code=1)[""].status == "fail"


def test_a_second_run_bug_is_not_flaky_and_a_flaky_one_is(tried, tmp_path):
    once = "import os; os.mkdir(os.path.expanduser('~/cache'))"
    result = tried(once, "--runs", "2", "--repeat", "3", code=1)[""]
    assert (result.status, result.failed_run, result.failures) == ("fail", 2, 3)
    result = tried(f"import os; os.mkdir({str(tmp_path / 'mark')!r})", "--repeat", "3", code=1)[""]
    assert (result.status, result.failures) == ("flaky", 2)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("repro.py -a pyhton=3.12 -a pkg.thing=1.0", "did you mean 'python'"),
        ("absent.py", "absent.py: No such file"),
        ("repro.py -a pkg.thing=2.0..1.0", "backwards"),
        ("repro.py -a pkg.absent=1.0", "no package named 'absent'"),
        ("repro.py --with absent", "no package named 'absent'"),
        ("repro.py --fail-on (", "not a regular expression"),
        ("repro.py --save ../out", "a case's name"),
        ("repro.py --save local", "never overwrites"),
    ],
)
def test_bad_input_gets_one_line_and_installs_nothing(lab, index, own_cache, arguments, said):
    index.wheel("thing", "1.0")
    lab.write("repro.py", "")
    (line,) = lab.cli("try", *arguments.split(), code=2).stderr.splitlines()
    assert said in line
    assert not lab.store.exists() and not (own_cache / "entries").exists()


@pytest.mark.slow
def test_saving_makes_a_lab_that_reruns_the_cells(lab, index, tmp_path):
    index.wheel("thing", "1.0", "GOOD = True")
    make_project(lab.root / "checkout", "thing", "2.0", "GOOD = False")
    lab.write("helper.py", "from thing import GOOD")
    script = lab.write("repro.py", "import helper; assert helper.GOOD")
    new = tmp_path / "new"
    flags = ("-a", "pkg.thing=1.0,1.5,./checkout", "--lab", new, "-j", "1")
    lab.cli("try", script, *flags, "--save", "bug", code=1)
    saved = (new / "cases/bug/case.toml").read_text()
    assert tomllib.loads(saved)["axes"] == {"pkg": {"thing": ["1.0", "1.5", "../lab/checkout"]}}
    for profile in ([], ["bug"]):
        lab.cli("run", *profile, "--lab", new, "-j", "1")
        statuses = [each.status for each in lab.results(new / "reports").values()]
        assert statuses == ["pass", "unavailable", "fail"]

    lab.cli("try", script, *flags, "--save", "bug", code=2)
    assert (new / "cases/bug/case.toml").read_text() == saved


@pytest.mark.slow
@pytest.mark.parametrize("sample", [(), ("--sample", "pairwise", "-a", "env.C=1,2")])
def test_saving_into_a_lab_leaves_its_other_cases_as_they_were(lab, tried, sample):
    lab.case("old", "", subject='axes = ["env.A"]')
    profile = lab.profile('# Mine.\ncases = ["old"]  # for now\n[axes]\nenv.A = ["7"]\n')
    before = tried(BREAKS, *AXES, *sample, "--save", "new", code=1)
    assert len(before) == 6
    cells = {each.cell.replace("repro/", "new/") for each in before.values()}
    assert set(lab.run("-j", "1")) == {"old/s[env.A=7]", *cells}
    assert "# Mine." in profile.read_text() and "# for now" in profile.read_text()


@pytest.mark.slow
def test_a_saved_case_takes_over_the_cells_that_were_tried(lab, tried):
    def matrix():
        lines = lab.cli("export", "--matrix", "--format", "jsonl").stdout.splitlines()
        cells = sorted(json.loads(line)["cell"] for line in lines)
        page = json.loads((lab.store / "site/data.json").read_text())
        assert sorted(each["result"]["cell"] for each in page["cells"]) == cells
        return cells

    script, flags = "import os; assert os.environ['A'] == '1'", ("-a", "env.A=1,2")
    tried(script, *flags, "--timeout", "9", "--save", "bug", code=1)
    tried(script, *flags, "--runs", "2", name="twice.py", code=1)
    other = ["twice/script[env.A=1]", "twice/script[env.A=2]"]
    lab.run("-a", "env.A=2")
    assert matrix() == ["bug/script[env.A=2]", "repro/script[env.A=1]", *other]
    lab.run()
    saved = ["bug/script[env.A=1]", "bug/script[env.A=2]"]
    assert matrix() == [*saved, *other]
    tried(script, "-a", "env.A=2", "--timeout", "9", code=1)
    assert matrix() == [*saved, "repro/script[env.A=2]", *other]


KNOWN = """
# Above the first.
[[known]]
when = { env.A = ["1", "2"] }  # beside the first
matches = "old"
reason = "the reason stays"

# Above the second.
[[known]]  # beside its head
when = { env.A = "3" }  # beside the second

# Above the third.
[[known]]
when = { env.A = "4" }
matches = "old"

# For another machine.
[[known]]
when = { arch = "sparc" }
"""
OUTCOMES = """
import os, sys
sys.exit({"1": "old", "4": "different", "5": "new"}.get(os.environ["A"]))
"""


@pytest.mark.slow
def test_accept_takes_every_kind_of_surprise_and_keeps_the_comments(lab):
    path = lab.case("bug", OUTCOMES, subject='axes = ["env.A"]', known=KNOWN)
    lab.profile("[axes]\nenv.A = [1, 2, 3, 4, 5, 6]")
    before = path.read_text()
    printed = lab.cli("run", "-j", "1", code=1).stdout
    assert "bug/s, 1 cell: new\n     fails when env.A is 5" in printed
    assert "Would accept 4 surprises" in lab.cli("accept", "--dry-run").stdout
    assert path.read_text() == before

    lab.cli("accept")
    after = path.read_text()
    assert all(line[line.index("#") :] in after for line in before.splitlines() if "#" in line)
    assert "# For another machine.\n[[known]]\nwhen = { arch" in after
    assert [(k["when"], k.get("reason")) for k in tomllib.loads(after)["known"]] == [
        ({"env": {"A": "1"}}, "the reason stays"),
        ({"arch": "sparc"}, None),
        ({"env": {"A": "4"}}, "different"),
        ({"env": {"A": "5"}}, "new"),
    ]
    assert "Nothing to accept" in lab.cli("accept").stdout
    lab.run("-j", "1")


def test_accepting_a_selection_says_nothing_of_the_other_cells(lab):
    lab.case("bug", OUTCOMES, subject='axes = ["env.A"]')
    lab.profile("[axes]\nenv.A = [5, 6]")
    lab.run("-k", "5", code=1)
    lab.cli("accept")
    lab.run("-j", "1")


def test_a_known_failure_that_matches_no_cell_is_warned_of(lab):
    known = '[[known]]\nwhen = { env.A = "5" }\n[[known]]\nwhen = { env.A = "55" }'
    lab.case("bug", OUTCOMES, subject='axes = ["env.A"]', known=known)
    lab.profile("[axes]\nenv.A = [5, 6]")
    for narrowing in ((), ("-a", "env.A=6")):
        said = lab.cli("run", "-j", "1", *narrowing).stderr
        warnings = [line for line in said.splitlines() if line.startswith("warning")]
        assert warnings == ["warning: known failure 2 of bug matches no cell: env.A is 55"]
    assert "warning" not in lab.cli("run", "-k", "6").stderr


def test_saving_in_a_flat_project_adds_no_folder_that_looks_like_a_package(lab, tmp_path):
    lab.root = tmp_path / "project"
    lab.write("pyproject.toml", '[project]\nname = "mylib"\nversion = "1"')
    lab.write("mylib/__init__.py", "")
    script = lab.write("r.sh", 'test "$1" = https://me:hunter2@db.invalid/')
    done = lab.cli("try", script, "--save", "x", "--", "https://me:hunter2@db.invalid/")
    assert "Saved compat-lab/cases/x with 0 known failures: compatlab run x\n" in done.stdout
    assert "a password or token was not saved" in done.stderr
    assert "hunter2" not in (lab.root / "compat-lab/cases/x/case.toml").read_text()
    lab.env["DATABASE"] = "https://me:hunter2@db.invalid/"
    lab.cli("run", "x")
    folders = {each.name for each in lab.root.iterdir() if each.is_dir()}
    assert folders == {"mylib", "compat-lab", ".compatlab-reports"}
