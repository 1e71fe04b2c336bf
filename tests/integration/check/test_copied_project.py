"""A store that is copied or moved with its project speaks of the project that it is with."""

import copy
import json
import shutil

import pytest

import compatlab
from indexes import make_project
from projects import Project, write_wheels

CELL = "demo/tests[python=system,resolution=latest]"


@pytest.fixture
def project(tmp_path):
    (tmp_path / "wheels").mkdir()
    project = Project(tmp_path / "work/demo", write_wheels(tmp_path / "wheels"))
    project.write("tests/test_a.py", "def test_a(): assert 'original' == ''")
    return project


def at(lab, root):
    """The same lab, with its commands run in another folder."""
    other = copy.copy(lab)
    other.root = root
    return other


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.slow
@pytest.mark.parametrize("how", ["copied", "moved", "copied with an older store", "store apart"])
def test_accept_and_repro_use_the_copy(project, tmp_path, how):
    flags = ["--store", tmp_path / "store"] if how == "store apart" else []
    project.check(*flags)
    for path in project.store.glob("runs/*/plan-*.json") if "older" in how else ():
        plan = json.loads(path.read_text())
        del plan["relative_paths"]
        path.write_text(json.dumps(plan))
    (shutil.move if how == "moved" else shutil.copytree)(project.root, tmp_path / "second")
    second, before = at(project, tmp_path / "second"), files_in(project.root)
    second.write("tests/test_a.py", "def test_a(): assert 'edited' == ''")

    assert "'edited'" in second.cli("repro", CELL, *flags, code=1).stdout
    second.cli("accept", *flags)
    (case,) = second.root.rglob("case.toml")
    assert "test_a" in case.read_text() and "work" not in case.read_text().split("/")
    assert files_in(project.root) == before


@pytest.mark.slow
def test_a_store_keeps_to_the_project_that_was_named(project, tmp_path):
    """It lies in another checkout of the same project, from which it is also used."""
    shutil.copytree(project.root, tmp_path / "work/second")
    second = at(project, tmp_path / "work/second")
    second.write("tests/test_a.py", "def test_a(): pass")
    second.check("../demo")
    assert "'original'" in second.cli("repro", CELL, code=1).stdout

    shutil.copytree(second.root / ".compatlab-reports", tmp_path / "download/store")
    said = at(project, tmp_path).cli("repro", CELL, "--store", "download/store", code=1)
    assert "'original'" in said.stdout


@pytest.mark.slow
def test_a_relative_path_on_an_axis_leads_into_the_copy(lab, tmp_path):
    lab.use_wheels()
    make_project(lab.root / "lib", "mylib", "1.0", "PLACE = 'original'")
    lab.write("a.py", "import mylib\nprint(mylib.PLACE)")
    lab.cli("try", "a.py", "-a", "pkg.mylib=./lib")
    (cell,) = lab.results()
    shutil.copytree(lab.root, tmp_path / "second")
    shutil.rmtree(tmp_path / "second/lib")
    make_project(tmp_path / "second/lib", "mylib", "1.0", "PLACE = 'edited'")
    assert "edited" in at(lab, tmp_path / "second").cli("repro", cell).stdout


def test_a_run_finds_its_store_after_a_change_of_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.py").write_text("print('hello')")
    runs = [compatlab.try_script("a.py", store="store"), compatlab.load("store")]
    monkeypatch.chdir(tmp_path.parent)
    assert [run.output(run.results[0]) for run in runs] == ["hello\n"] * 2
    assert runs[0].render() == tmp_path / "store/site/index.html"
