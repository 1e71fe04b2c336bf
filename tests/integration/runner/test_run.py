"""`compatlab run` and its neighbours, on small labs."""

import json
import shutil
import sys

import pytest

from compatlab import __version__
from labs import Lab


@pytest.mark.slow
def test_every_status_with_its_verdict_and_exit_code(lab):
    script = """
        import os, signal, sys, time
        way = os.environ["WAY"]
        if way == "crash": os.kill(os.getpid(), signal.SIGKILL)
        if way == "timeout": time.sleep(600)
        sys.exit({"pass": 0, "fail": "boom", "unsupported": 77}[way])
    """
    ways = ["pass", "fail", "crash", "timeout", "unsupported"]
    lab.profile(f"[axes]\nenv.WAY = {ways}")
    known = '[[known]]\nwhen = { env.WAY = "fail" }\nmatches = "boom"'
    lab.case("c", script, top="timeout = 3", subject='axes = ["env.WAY"]', known=known)
    done = lab.cli("run", "--host-label", "my-box", "--run-id", "first", code=1)
    assert "2 surprises" in done.stdout
    assert done.stdout.splitlines()[-1] == f"Matrix: {lab.store}/site/index.html"
    lines = lab.exported()
    assert [line["status"] for line in lines] == ways
    assert [line["verdict"] == "expected" for line in lines] == [True, True, False, False, True]
    assert lines[0].items() >= {
        "schema": 1,
        "run": "first",
        "host": "my-box",
        "cell": "c/s[env.WAY=pass]",
        "case": "c",
        "subject": "s",
        "axes": {"env.WAY": "pass"},
        "signature": None,
        "evidence": "native",
    }.items()  # fmt: skip
    assert list(lab.run("-a", "env.WAY=pass,fail")) == [line["cell"] for line in lines[:2]]
    lab.run("-k", "unsupported", code=3)


def test_unavailable_needs_leave(lab):
    lab.case("c", "", subject='axes = ["python"]')
    arguments = ("-a", "python=system,3.5")
    absent = lab.run(*arguments, code=3)["c/s[python=3.5]"]
    assert (absent.status, absent.reason, absent.evidence) == ("unavailable", "no-tool", None)
    lab.run(*arguments, "--allow-unavailable")
    lab.profile('allow_unavailable = ["no-tool"]')
    lab.run(*arguments)


@pytest.mark.slow
@pytest.mark.parametrize(
    "arguments",
    [
        ["run", "lcoal"],
        ["run", "-a", "cc=gcc"],
        ["run", "-a", "python"],
        ["run", "--cell", "c/s[env.X=1]"],
        ["run", "--shard", "3/2"],
        ["run", "--run-id", "../up"],
        ["run", "--lab", "nowhere"],
        ["run", "--plan", "nothing.json"],
        ["run", "-j", "0"],
        ["repro", "c/t[]"],
        ["list", "lcoal"],
        ["nonsense"],
    ],
    ids=" ".join,
)
def test_bad_usage_exits_2_and_runs_nothing(lab, arguments):
    lab.case("c", "")
    done = lab.cli(*arguments, code=2)
    assert done.stderr and not done.stdout and not lab.store.exists()


def test_a_script_is_plain_and_its_folder_travels(tmp_path):
    lab = Lab(tmp_path / "mon labo à moi")
    script = """
        import os, pickle, sys, helper
        class Local: pass
        assert __name__ == "__main__" and os.path.samefile(__file__, "the script.py")
        assert sys.argv == ["the script.py", "--flag"]
        assert pickle.loads(pickle.dumps(Local)) is Local
        assert open("data/é.txt").read() == helper.TEXT
        assert os.environ["COMPATLAB_DEVICE"] == "interp"
        assert os.environ["COMPATLAB_OPT_LANGUAGE_VERSION"] == "3.1"
        assert os.environ["URL"] == "https://me:pw@example.org/, x"
    """
    subject = 'args = ["--flag"]\naxes = ["device", "opt.language-version", "env.URL"]'
    lab.case("cas é", script, subject=subject, file="the script.py")
    lab.write("cases/cas é/helper.py", "TEXT = 'text'")
    lab.write("cases/cas é/data/é.txt", "text")
    url = "env.URL=https://me:pw@example.org/\\, x"
    axes = ["-a", "device=interp", "-a", "opt.language-version=3.1", "-a", url]
    cell = "cas%20é/s[device=interp,env.URL=https://{}example.org/%2C%20x,opt.language-version=3.1]"
    results = lab.run(*axes, "--cell", cell.format("me:pw@"))
    assert list(results) == [cell.format("me:withheld-c7854500@")]
    assert not list((lab.root / "cases").rglob("__pycache__"))


def test_runs_share_a_home_and_attempts_do_not(lab):
    script = """
        import os, pathlib
        cached = pathlib.Path.home() / "kernel"
        assert not cached.exists(), f"{cached.read_text()} poisoned {os.environ['WHO']}"
        cached.write_text(os.environ["WHO"])
    """
    lab.profile('[axes]\nenv.WHO = ["a", "b"]')
    lab.case("once", script, subject='axes = ["env.WHO"]')
    steps = 'steps = [{ set = { env.WHO = "first" } }, {}, {}]'
    lab.case("steps", script, subject=f'axes = ["env.WHO"]\n{steps}')
    results = lab.run("--repeat", "2", code=1)
    assert [each.status for each in results.values()] == ["pass", "pass", "fail", "fail"]
    second = results["steps/s[env.WHO=b]"]
    assert (second.failed_run, second.signature) == (2, "AssertionError: first poisoned b")
    assert lab.output(second).count('  File "') == 1  # no frame of the lab's own


def test_a_program_that_is_not_there_is_no_failure(lab):
    lab.write("cases/c/case.toml", '[subjects.s]\ncommand = ["no-such-compiler", "x"]')
    (result,) = lab.run(code=3).values()
    assert (result.status, result.reason) == ("unavailable", "no-tool")


def test_only_is_checked_again_against_the_real_machine(lab):
    lab.case("c", "raise SystemExit(1)", subject='only = { os = "plan9" }', known="[[known]]")
    (result,) = lab.run(code=3).values()
    assert (result.status, result.verdict) == ("unsupported", "expected")


@pytest.mark.slow
def test_changed_reuses_only_what_has_the_same_inputs(lab, tmp_path):
    lab.use_wheels(("dep", "1.0"))
    tally = tmp_path / "tally"
    for name in "abc":
        lab.case(name, f"open({str(tally)!r}, 'a').write({name!r})\nprint('hello')")
    lab.case("d", f"open({str(tally)!r}, 'a').write('d')", subject='requires = ["dep"]')

    def ran():
        tally.write_text("")
        results = lab.run("--changed")
        letters = "".join(sorted(tally.read_text()))
        assert letters == "".join(each.case for each in results.values() if not each.reused)
        return letters

    assert ran() == "abcd"
    first = lab.results()["c/s[]"].run
    assert ran() == ""
    lab.write("cases/a/data.txt", "a new file")
    assert ran() == "a"
    lab.use_wheels(("dep", "1.1"))
    assert ran() == "d"
    lab.use_wheels(("dep", "1.1", "rebuilt = True"))
    assert ran() == "d"
    assert lab.results()["c/s[]"].reused == first
    assert lab.output(lab.results()["c/s[]"]) == "hello\n"


def test_repro_shows_the_output_and_stores_nothing(lab):
    lab.case("c", "import os; print('got', os.environ['X']); 1 / 0", subject='axes = ["env.X"]')
    done = lab.cli("repro", "c/s[env.X=a%2Cb]", code=1)
    assert done.stdout.startswith("got a,b\nTraceback")
    assert "fail: ZeroDivisionError: division by zero" in done.stdout
    assert not lab.store.exists()
    shell = lab.cli(
        "repro", "--shell", "c/s[env.X=7]", stdin="ls; echo $X; python script.py", code=1
    )
    assert shell.stdout == "script.py\n7\ngot 7\n"


def test_a_plan_file_runs_without_its_lab(lab):
    lab.case("c", "", subject='axes = ["env.N"]')
    lab.cli("plan", "--out", "plan.json", "-a", "env.N=1,2")
    listed = lab.cli("list", "local", "-a", "env.N=1,2").stdout.split()
    shutil.rmtree(lab.root / "cases")
    assert list(lab.run("--plan", "plan.json")) == listed
    assert json.loads((lab.root / "plan.json").read_text())["schema"] == 1


@pytest.mark.slow
def test_the_cache_is_shown_and_pruned(lab, own_cache):
    lab.use_wheels(("dep", "1.0"))
    lab.case("c", "import dep", subject='requires = ["dep"]')
    lab.run()
    (own_cache / "notes.txt").write_text("not the lab's")
    lab.cli("cache", "prune")
    assert "environment with dep==1.0" in lab.cli("cache").stdout
    lab.cli("cache", "prune", "--all")
    assert "dep==1.0" not in lab.cli("cache", "size").stdout and (own_cache / "notes.txt").exists()
    lab.run()


def test_doctor_names_what_is_broken_and_the_mend(lab):
    lab.use_wheels()
    lab.case("c", "")
    assert ".".join(map(str, sys.version_info[:3])) in lab.cli("doctor").stdout
    lab.env["COMPATLAB_CACHE"] = str(lab.write("a-file", "") / "cache")
    assert "to fix: set COMPATLAB_CACHE" in lab.cli("doctor", code=1).stdout
    assert "cannot use the cache" in lab.cli("run", code=3).stderr


def test_version(lab):
    assert lab.cli("--version").stdout == f"compatlab {__version__}\n"
