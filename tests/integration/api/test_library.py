"""The Python interface: what it takes and returns, and what it leaves alone."""

import asyncio
import json
import os
import pkgutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import compatlab
from compatlab.events import CellFinished, WorkStarted
from labs import processes_with

SCRIPT = "import os\nprint('N is', os.environ['N'])\nassert os.environ['N'] != '2', 'two'\n"


@pytest.fixture(autouse=True)
def _in_the_lab(lab, monkeypatch):
    lab.write("repro.py", SCRIPT)
    lab.case("c", SCRIPT, subject='axes = ["env.N"]')
    lab.profile('[axes]\nenv.N = ["1", "2"]')
    monkeypatch.chdir(lab.root)


def python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)


@pytest.mark.slow
def test_a_result_has_the_keys_of_the_export_and_the_commands_print_the_same(lab):
    run = compatlab.try_script(Path("repro.py"), axes={"env.N": range(1, 3)}, store=lab.store)
    assert run.exit_code == compatlab.load(lab.store).exit_code == 1
    for result, record in zip(run.results, lab.exported(), strict=True):
        assert all(hasattr(result, key) for key in record)
        assert (result.cell, result.status) == (record["cell"], record["status"])
    assert run.output(run.results[0]) == "N is 1\n"
    assert run.to_frame().set_index("env.N")["status"].to_dict() == {"1": "pass", "2": "fail"}
    assert run.render().is_file()

    for command in (["run"], ["try", "repro.py", "-a", "env.N=1,2"]):
        printed = json.loads(lab.cli(*command, "--json", code=1).stdout)
        assert printed["exit_code"] == 1 and printed["results"] == lab.exported()
        assert printed["failures"][0]["rules"] == [{"env.N": ["2"]}]


def test_one_value_stands_for_a_list(lab):
    run = compatlab.run(lab=str(lab.root), axes={"env.N": 1.5}, cells="c/s[env.N=1.5]")
    assert [(each.cell, each.status) for each in run.results] == [("c/s[env.N=1.5]", "pass")]


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"script": "absent.py"}, "absent.py"),
        ({"script": None}, "script takes a path"),
        ({"script": "a\0.py"}, "NUL"),
        ({"axes": {"python": [3.10]}}, '"3.10"'),
        ({"axes": {"python": []}}, "empty"),
        ({"axes": {"python": [None]}}, "python takes a string"),
        ({"axes": {"env.N": [["1"]]}}, "env.N takes a string"),
        ({"axes": 7}, "NAME=VALUE"),
        ({"requires": {"numpy": "2"}}, "requires takes a string"),
        ({"jobs": 0}, "jobs takes a whole number"),
        ({"repeat": "3"}, "repeat takes a whole number"),
        ({"timeout": float("nan")}, "timeout takes"),
        ({"memory": "lots"}, "lots"),
        ({"as_of": "yesterday"}, "yesterday"),
        ({"sample": "random"}, "pairwise"),
        ({"store": "repro.py"}, "repro.py"),
        ({"store": "repro.py/below"}, "repro.py"),
        ({"wheels": "absent"}, "absent"),
        ({"run_id": "../up"}, "../up"),
        ({"host_label": "a\nb"}, "printable"),
        ({"on_event": "print"}, "on_event takes a function"),
    ],
)
def test_bad_input_is_a_lab_error_that_names_it(keywords, words):
    with pytest.raises(compatlab.LabError) as raised:
        compatlab.try_script(**{"script": "repro.py"} | keywords)
    assert words in str(raised.value)


def test_nothing_is_printed_not_even_a_warning(lab):
    lab.write("cases/misnamed/cases.toml", "")
    assert "warning:" in lab.cli("list").stderr
    done = python("import compatlab; compatlab.explain(compatlab.run()); compatlab.diagnose('x')")
    assert (done.stdout, done.stderr) == ("", "")


def test_it_works_off_the_main_thread_and_in_an_event_loop():
    async def in_a_notebook():
        return compatlab.run(k="N=1")

    with ThreadPoolExecutor() as pool:
        other = pool.submit(compatlab.try_script, "repro.py", axes="env.N=1,3", jobs=2, store="b")
        assert asyncio.run(in_a_notebook()).exit_code == 0
        assert other.result().exit_code == 0


@pytest.mark.slow
@pytest.mark.parametrize("xdist", [False, True])
@pytest.mark.parametrize("error", [ZeroDivisionError, KeyboardInterrupt])
def test_an_error_in_a_run_ends_its_cells_and_nothing_of_the_callers(lab, error, xdist):
    token = os.urandom(8).hex()
    script = "import os, time\ntime.sleep(0 if os.environ['N'] == '1' else 600)"
    lab.case("c", script, subject=f'axes = ["env.N"]\nargs = ["{token}"]')

    def fail(event):
        if isinstance(event, CellFinished):
            raise error

    def state():
        handlers = [signal.getsignal(s) for s in (signal.SIGINT, signal.SIGTERM, signal.SIGALRM)]
        return handlers, dict(os.environ), os.getcwd()

    before = state()
    child = subprocess.Popen(["sleep", "600"])
    signal.setitimer(signal.ITIMER_REAL, 3600, 3600)
    try:
        with pytest.raises(error) as raised:
            compatlab.run(jobs=2, xdist=xdist, on_event=fail)
        assert child.poll() is None
        assert signal.getitimer(signal.ITIMER_REAL)[1] == 3600
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        child.kill()
        child.wait()
    assert state() == before
    assert processes_with(token) == []
    if error is KeyboardInterrupt:
        assert [each.status for each in raised.value.run.results] == ["pass", "missing"]


@pytest.mark.parametrize("function", ["try_script", "bisect"])
def test_an_error_of_the_callback_during_an_install_is_the_callers_and_no_cells(lab, function):
    name, mine = f"thing{os.urandom(4).hex()}", FileNotFoundError("the caller's log")
    lab.use_wheels((name, "1.0"), (name, "2.0"))

    def fail(event):
        if isinstance(event, WorkStarted):
            raise mine

    over = {"over" if function == "bisect" else "axes": f"pkg.{name}=1.0..2.0"}
    with pytest.raises(FileNotFoundError) as raised:
        getattr(compatlab, function)(
            "repro.py", **over, wheels=lab.root / "wheels", store=lab.store, on_event=fail
        )
    assert raised.value is mine
    assert "error" not in {each.status for each in lab.results().values()}


def test_the_public_names_load_on_first_use_and_no_module_hides_one():
    code = "import sys, compatlab; print([m for m in sys.modules if m.startswith('compatlab.')])"
    assert python(code).stdout == "[]\n"
    assert all(getattr(compatlab, name).__name__ == name for name in compatlab.__all__)
    modules = {module.name for module in pkgutil.iter_modules(compatlab.__path__)}
    assert not modules & set(compatlab.__all__)
