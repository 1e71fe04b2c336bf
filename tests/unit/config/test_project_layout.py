"""Where the lab keeps its folders in someone's Python project."""

import subprocess

import pytest

from compatlab.config.lab import HIDDEN_STORE, LAB_FOLDER, Lab
from nights import Nights

FLAT = '[project]\nname = "mylib"\nversion = "1"\n'


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "pyproject.toml").write_text(FLAT)
    (tmp_path / "mylib").mkdir()
    (tmp_path / "mylib/__init__.py").touch()
    return tmp_path


def add_run(store):
    Nights(store).add({"bug/lib[]": "pass"})


def test_the_store_of_a_project_is_hidden_from_its_build_and_from_git(project):
    assert Lab.find().default_store == project / HIDDEN_STORE
    add_run(project / HIDDEN_STORE)
    status = subprocess.getoutput("git init -q && git status --short --untracked-files=all")
    assert "mylib" in status and HIDDEN_STORE not in status


def test_the_store_is_hidden_within_a_package_too(project, monkeypatch):
    monkeypatch.chdir("mylib")
    assert Lab.find().default_store.name == HIDDEN_STORE


def test_a_store_that_exists_is_found_but_other_reports_are_left_alone(project):
    (project / "reports/runs").mkdir(parents=True)
    assert Lab.find().default_store == project / HIDDEN_STORE
    add_run(project / "reports")
    assert Lab.find().default_store == project / "reports"


def test_outside_a_project_the_store_is_reports(project):
    (project / "pyproject.toml").unlink()
    assert Lab.find().default_store == project / "reports"


def test_a_project_keeps_its_store_when_it_gets_a_lab(project):
    for part in ("cases", "matrix"):
        (project / LAB_FOLDER / part).mkdir(parents=True)
    assert Lab.find() == Lab.find(project) == Lab(project / LAB_FOLDER)
    assert Lab.find().default_store == project / HIDDEN_STORE


@pytest.mark.parametrize(
    ("name", "text", "nested"),
    [
        ("README", "", True),
        ("pyproject.toml", f"{FLAT}[tool.setuptools.packages.find]", True),
        ("pyproject.toml", f'{FLAT}[tool.setuptools]\npackages = ["mylib"]', False),
        ("pyproject.toml", f'{FLAT}[build-system]\nbuild-backend = "hatchling.build"', False),
        ("pyproject.toml", "[tool.ruff]", False),
        ("pyproject.toml", "not toml", False),
        ("setup.py", "setup(packages=find_packages())", False),
        ("src/mylib.py", "", False),
        ("cases/old/case.toml", "", False),
    ],
)
def test_a_lab_is_nested_only_where_it_would_be_taken_for_packages(project, name, text, nested):
    (project / name).parent.mkdir(parents=True, exist_ok=True)
    (project / name).write_text(text)
    assert Lab.in_project(project).root == (project / LAB_FOLDER if nested else project)
