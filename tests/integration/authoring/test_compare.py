"""`try` and `bisect` on scripts that have no assertion."""

import json

import pytest

import compatlab

SCRIPT = """
    import os, time, thing
    print("took", time.perf_counter() % 0.01, "s in", object())
    print("total:", thing.TOTAL, "from pid", os.getpid())
"""
TOTALS = ["120.0", "120.00000000000001", "119.0", "119.0", "7.0"]


@pytest.fixture
def releases(lab):
    lab.use_wheels(*(("thing", f"1.{n}", f"TOTAL = {total}") for n, total in enumerate(TOTALS)))
    lab.write("repro.py", SCRIPT)
    return ["repro.py", "-a", "pkg.thing=1.0,1.1,1.2"]


def test_without_the_flag_it_passes_and_says_that_outputs_differ(lab, releases):
    lab.write("repro.py", "import thing; print('total:', thing.TOTAL)")
    printed = lab.cli("try", *releases).stdout
    assert "The outputs differ" in printed and "+ total: 119.0" in printed
    assert {each["output_group"] for each in lab.exported()} == {None}


@pytest.mark.slow
def test_groups_reach_every_format_and_the_saved_case_keeps_checking(lab, releases):
    done = lab.cli("try", *releases, "--compare", "--json", "--save", "total", code=1)
    record = json.loads(done.stdout)
    assert [each["output_group"] for each in record["results"]] == ["A", "A", "B"]
    assert [each["difference"]["kind"] for each in record["output_groups"]] == [
        "rounding",
        "different",
    ]
    assert record["output_groups"][1]["rules"] == [{"pkg.thing": ["1.2"]}]
    run = compatlab.load(lab.store)
    assert (run.exit_code, list(run.to_frame()["output_group"])) == (1, ["A", "A", "B"])
    assert run.to_markdown().startswith("## 2 different outputs")
    assert "+ total: 119.0" in (lab.store / "site/index.html").read_text()
    assert "printed when pkg.thing" in lab.cli("explain").stdout

    assert [each.status for each in lab.run("total").values()] == ["pass", "pass", "fail"]
    saved = lab.root / "cases/total/repro.py"
    saved.write_text(saved.read_text().replace("thing.TOTAL", "120.0"))
    assert [each.verdict for each in lab.run("total", code=1).values()][2] == "fixed"


def test_expect_makes_a_wrong_output_a_failure(lab, releases):
    printed = lab.cli("try", *releases, "--expect", "total: 120 <any>", code=1).stdout
    assert "wrong output: expected total: 120 <any>" in printed
    assert [each.status for each in lab.results().values()] == ["pass", "pass", "fail"]


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--rtol", "0.1"], "need --compare or --expect"),
        (["--compare", "--atol", "nan"], "atol takes a number"),
        (["--expect", " "], "expect is empty"),
    ],
)
def test_bad_input_gets_one_line(lab, releases, flags, said):
    assert said in lab.cli("try", *releases, *flags, code=2).stderr


def changes(lab, *flags):
    found = lab.cli("bisect", "repro.py", "--over", "pkg.thing=1.0..1.4", "--json", *flags)
    return json.loads(found.stdout)["changes"]


@pytest.mark.slow
def test_bisect_reports_each_change_of_group_and_not_rounding(lab, releases):
    found = changes(lab, "--compare")
    assert [(each["from"], each["to"]) for each in found] == [("1.1", "1.2"), ("1.3", "1.4")]
    assert found[0]["before_group"] == "A" != found[0]["after_group"] == found[1]["before_group"]
    assert found[0]["lines"][0][1].startswith("total: 119.0")


def test_bisect_finds_where_the_expected_output_ends(lab, releases):
    (found,) = changes(lab, "--expect", "total: 120 <any>", "--rtol", "0.01")
    assert (found["to"], found["after"]) == ("1.4", "fail")


@pytest.mark.slow
def test_the_middle_of_a_long_output_is_compared_and_can_be_expected(lab):
    script = "import os; print('line\\n' * 30_000 + os.environ['V'] + '\\nline' * 30_000)"
    lab.write("long.py", script)
    cells = ["long.py", "-a", "env.V=right,wrong"]
    assert "+ wrong" in lab.cli("try", *cells, "--compare", code=1).stdout
    lab.cli("try", *cells, "--expect", "right", code=1)
    assert [each.status for each in lab.results().values()] == ["pass", "fail"]


@pytest.mark.slow
def test_bisect_shows_the_lines_of_the_two_releases_at_the_boundary(lab):
    lab.use_wheels(*(("drift", str(number), "") for number in range(1, 5)))
    script = lab.write(
        "repro.py", "import drift\nprint(f'{0.999 + int(drift.VERSION) / 1000:.3f}')"
    )
    done = lab.cli("bisect", script, "--over", "pkg.drift=1..4", "--compare", code=None)
    assert "- 1.001\n  + 1.002" in done.stdout and "drifts in small steps" in done.stdout
