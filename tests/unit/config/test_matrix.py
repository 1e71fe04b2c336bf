"""What `check` takes from a project's tox settings, noxfile, workflows and lock file."""

import textwrap

import pytest
from packaging.requirements import Requirement

from compatlab.config.matrix import pytest_arguments
from compatlab.config.matrix.record import python_value
from compatlab.config.pyproject import CONTAINED, read_project, subject_of
from compatlab.config.suite_requirements import Choice
from compatlab.errors import BadInput

PYPROJECT = """
    [project]
    name = "demo"
    version = "1"
    [project.optional-dependencies]
    fast = ["six"]
    yaml = ["PyYAML"]
    all = ["six", "PyYAML", "torch"]
    [dependency-groups]
    test = ["pytest", "heavy"]
    unit = ["pytest", "light"]
"""


@pytest.fixture
def read(tmp_path):
    def read(files, **choice):
        for name, text in ({"pyproject.toml": PYPROJECT} | files).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(textwrap.dedent(text))
        return read_project(tmp_path, choice=Choice(**choice))

    return read


def installed(project, python="3.12"):
    lines = (Requirement(each.line) for each in project.test_requirements)
    return {
        it.name for it in lines if not it.marker or it.marker.evaluate({"python_version": python})
    }


@pytest.mark.parametrize(
    ("written", "value"),
    [
        *[("py39", "3.9"), ("py3.14t", "3.14t"), ("3.10", "3.10"), ("3.15-dev", "3.15")],
        *[("pypy-3.11", "pypy3.11"), ("pypy3", "pypy3"), ("python3", None), ("3.x", None)],
    ],
)
def test_spellings_of_interpreters(written, value):
    assert python_value(written) == value


def test_tox_gives_interpreters_requirements_variables_and_arguments(read, monkeypatch):
    monkeypatch.setenv("PRIVATE", "hunter2")
    tox = """
        [tox]
        requires = a-plugin-that-is-not-installed
        env_list = lint, py{311,312}, py312-min, pypy3
        [testenv]
        extras = fast
        dependency_groups = unit
        deps =
            py311: backport
            min: old==1
        set_env =
            DATA = {tox_root}/data
            MINE = {env:PRIVATE:unset}
            OUT = {env_tmp_dir}/out
        commands = coverage run -m pytest -x --cov demo -m "not slow" {posargs:checks}
        [testenv:lint]
        commands = ruff check
    """
    project = read({"tox.ini": tox, "checks/test_a.py": ""})
    assert project.matrix.pythons == {"tox.ini": ("3.11", "3.12", "pypy3")}
    assert installed(project) == {"pytest", "light", "six"}
    assert installed(project, "3.11") == {"pytest", "light", "six", "backport"}
    suite = subject_of(project, "tests").suite
    assert dict(suite.variables) == {"DATA": "<project>/data", "MINE": "unset"}
    assert (suite.paths, suite.options) == (("checks",), ("-m", "not slow"))
    assert subject_of(project, "tests", args=["checks/test_a.py::test"]).suite.paths == ()
    said = " ".join(project.matrix.not_followed)
    assert "py312-min" in said and "the variable OUT" in said


def test_settings_that_tox_cannot_read_are_named(read):
    project = read({"tox.toml": "env_list = 3\nenv_run_base = 4"})
    assert "tox.toml" in project.matrix.not_followed[0]
    assert installed(project) == {"pytest", "heavy"}


def test_arguments_that_need_toxs_folders_are_not_guessed(tmp_path):
    words = ["--doctest-modules", "<tox>/lib/demo"]
    found = pytest_arguments.split(words, "<project>", tmp_path)
    assert not found.options and "--doctest-modules" in found.not_followed[0]


def test_nox_lists_the_interpreters_of_test_sessions(read):
    noxfile = """
        import nox
        print("noise")
        @nox.session(python=["3.10", "3.14t"])
        def tests(session): ...
        @nox.session(python="3.9")
        def lint(session): ...
    """
    assert read({"noxfile.py": noxfile}).matrix.pythons == {"noxfile.py": ("3.10", "3.14t")}


def test_a_workflows_matrix(read):
    workflow = """
        jobs:
          build:
            strategy:
              matrix:
                os: [ubuntu-latest]
                python-version: [3.10, "3.12"]
                include: [{python-version: pypy-3.9, os: macos-15}]
            steps: [{run: pytest}]
          docs:
            strategy: {matrix: {python: ["3.8"]}}
            steps: [{run: sphinx-build}]
    """
    matrix = read({".github/workflows/ci.yml": workflow, ".github/workflows/b.yml": "a: ["}).matrix
    assert matrix.pythons == {".github/workflows/ci.yml": ("3.10", "3.12", "pypy3.9")}
    assert matrix.runners == ("ubuntu-latest", "macos-15")
    assert "b.yml" in matrix.not_followed[0]


@pytest.mark.parametrize(
    ("source", "added"),
    [
        ('pytest.importorskip("yaml")', {"PyYAML"}),
        ("try:\n    import six\nexcept ImportError:\n    pass", {"six"}),
        ('@pytest.mark.skipif(not HAS, reason="requires six")', {"six"}),
        ("import json  # six of them", set()),
    ],
)
def test_the_smallest_extra_that_a_skip_asks_for_is_installed(read, source, added):
    assert installed(read({"tests/test_a.py": source})) == {"pytest", "heavy", *added}


def test_flags_override_the_project(read):
    files = {"tests/test_a.py": 'pytest.importorskip("torch")'}
    assert installed(read(files, no_group=True)) == {"pytest"}
    assert installed(read(files, extras=["fast"])) == {"pytest", "heavy", "six"}
    with pytest.raises(BadInput, match="fast"):
        read(files, extras=["fsat"])


def test_no_code_of_a_contained_project_runs(read, tmp_path):
    code = f"import nox\nopen({str(tmp_path / 'ran')!r}, 'w')\n# setup()"
    files = dict.fromkeys(["setup.py", "noxfile.py", "toxfile.py"], code)
    files |= {"pyproject.toml": "", "PKG-INFO": "Name: demo\n", CONTAINED: ""}
    project = read(files | {"tox.ini": "[testenv]\ndeps = light"})
    assert (project.package, installed(project)) == ("demo", {"pytest", "light"})
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("command", "flags", "others"),
    [
        ("python -bb -W error -m pytest -W ignore", ("-b", "-b", "-Werror"), []),
        ("/bin/python3.12 -Xdev -Im coverage run -m pytest", ("-Xdev",), []),
        ("xvfb-run python -S -mpytest", (), ["-S"]),
        ("pytest -W error", (), []),
    ],
)
def test_the_interpreters_options(command, flags, others):
    assert pytest_arguments.python_flags(command.split()) == (flags, others)
