"""The ways in beside the command line: pytest, nox, and the installed package."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from compatlab.store import Store
from labs import ROOT
from support import need

BIN = Path(sys.executable).parent


def call(folder, *command, code=0):
    environ = {name: value for name, value in os.environ.items() if "PYTEST" not in name}
    done = subprocess.run(command, cwd=folder, env=environ, capture_output=True, text=True)
    assert code is None or done.returncode == code, done.stdout + done.stderr
    return done


@pytest.fixture
def three(lab):
    lab.profile('[axes]\nenv.N = ["ok", "known", "new one"]')
    script = "import os; assert os.environ['N'] == 'ok', 'not ok'"
    lab.case("c", script, subject='axes = ["env.N"]', known='[[known]]\nwhen = { env.N = "known" }')
    return lab


@pytest.mark.slow
@pytest.mark.parametrize("workers", ["0", "2"])
def test_cells_are_pytest_items(three, workers):
    def pytest_run(*arguments, code):
        return call(three.root, BIN / "pytest", "-n", workers, *arguments, code=code).stdout

    said = pytest_run("matrix/local.toml", code=1)
    assert "1 failed, 1 passed, 1 xfailed" in said and "site/index.html" in said
    assert "FAILED matrix/local.toml::c/s[env.N=new%20one]" in said
    assert len(three.results()) == 3
    pytest_run("matrix", "--lf", code=1)
    assert list(three.results()) == ["c/s[env.N=new%20one]"]
    pytest_run("matrix/local.toml::c/s[env.N=ok]", code=0)
    assert list(three.results()) == ["c/s[env.N=ok]"]


def test_pytest_stops_at_the_first_surprise_and_the_rest_is_missing(three):
    three.profile('[axes]\nenv.N = ["bad", "ok"]')
    call(three.root, BIN / "pytest", "matrix/local.toml", "-x", code=1)
    assert [each.status for each in three.results().values()] == ["fail", "missing"]


def test_an_advisory_known_failure_fails_no_pytest_run(lab):
    known = '[[known]]\nmatches = "predicted"\nadvisory = true'
    lab.case("passes", "", known=known)
    lab.case("differs", "raise KeyError", known=known)
    said = call(lab.root, BIN / "pytest", "matrix/local.toml").stdout
    assert "1 xfailed, 1 xpassed" in said
    assert [each.verdict for each in lab.results().values()] == ["changed", "fixed"]


@pytest.mark.slow
def test_the_nox_fan_out_is_one_run_with_one_matrix(lab):
    noxfile = "from pathlib import Path\nfrom compatlab.sessions import register\n"
    lab.write("noxfile.py", noxfile + "register(Path(__file__).parent)")
    lab.profile('[axes]\ndevice = ["interp", "cpu"]')
    lab.profile("descripton = 1", name="broken")
    script = "import os; assert os.environ['COMPATLAB_DEVICE'] == 'cpu'"
    lab.case("a", script, subject='axes = ["python", "device"]')
    lab.case("b", "")
    listed = call(lab.root, BIN / "nox", "-l").stdout
    assert "* local" in listed and "- cells(python=system,device=interp)" in listed
    call(lab.root, BIN / "nox", "-s", "cells", "-j", "3", code=1)
    (run,) = Store(lab.store).runs()
    assert sorted(each.status for each in run.results) == ["fail", "pass", "pass"]
    assert (lab.store / "site/index.html").exists()
    call(lab.root, BIN / "nox", "--", "-k", "cpu")
    assert list(lab.results()) == ["a/s[device=cpu,python=system]"]
    assert (
        "1 of 1 cells are done" in call(lab.root, BIN / "nox", "--", "-k", "cpu", "--resume").stdout
    )


@pytest.mark.slow
@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_installed_elsewhere_it_runs_the_bundled_lab(tmp_path, origin):
    uv, source = BIN / "uv", tmp_path / "source"
    source.mkdir()
    for name in ("lab", "cases", "matrix", ".github"):
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    if origin == "wheel":
        built = call(source, uv, "build", "--out-dir", tmp_path, code=None)
        need("error sending request" not in built.stderr, "a package index")
        (requirement,) = tmp_path.glob("*.whl")
    else:
        call(source, "git", "init", "-q")
        call(source, "git", "add", ".")
        call(source, "git", "-c", "user.name=t", "-c", "user.email=t@t.invalid", "commit", "-qm.")
        requirement = f"git+{source.as_uri()}"
    call(tmp_path, uv, "venv", "--python", sys.executable, "env")
    installed = call(tmp_path, uv, "pip", "install", "--python", "env", requirement, code=None)
    need("error sending request" not in installed.stderr, "a package index")
    shutil.rmtree(source)

    selection = ("-k", "refrt interp", "-a", "python=system")
    said = call(tmp_path, tmp_path / "env/bin/compatlab", "run", *selection).stdout
    assert f"Matrix: {tmp_path}/reports/site/index.html" in said
    results = Store(tmp_path / "reports").latest().results
    assert len({each.case for each in results}) == 5
