import json
import sys

import pytest

from labs import make_wheel
from projects import Project, write_wheels

pytestmark = pytest.mark.slow


@pytest.fixture
def project(tmp_path):
    (tmp_path / "wheels").mkdir()
    return Project(tmp_path / "demo", write_wheels(tmp_path / "wheels"))


def test_the_tests_run_as_tox_runs_them_and_with_the_lock(project):
    project.write(
        "tox.ini",
        """
        [testenv]
        set_env = DATA = {tox_root}/checks
        commands = pytest -k "not slow" checks
        """,
    )
    project.write(
        "pylock.toml", 'lock-version = "1.0"\n[[packages]]\nname = "dep"\nversion = "1.2"'
    )
    project.write("test_elsewhere.py", "def test_not_in_tox(): assert False")
    project.write(
        "checks/test_a.py",
        """
        import os

        def test_variable():
            assert os.path.samefile(os.environ["DATA"], os.path.dirname(__file__))

        def test_slow():
            assert False
        """,
    )
    done = project.cli("check", "--json", "-a", "python=system")
    results = {it["axes"]["resolution"]: it for it in json.loads(done.stdout)["results"]}
    versions = {name: it["measured"]["pkg.dep"] for name, it in results.items()}
    assert versions == {"lowest": "1.0", "latest": "1.5", "locked": "1.2"}
    assert results["locked"]["test_counts"] == {"passed": 1, "failed": 0, "skipped": 0}
    assert "from tox.ini: pytest checks -k 'not slow'" in done.stderr


def test_an_extra_that_only_the_run_shows_to_be_missing_is_installed(project):
    make_wheel(project.root.parent / "wheels", "speedups", "1.0")
    with (project.root / "pyproject.toml").open("a") as file:
        file.write('\noptional-dependencies.fast = ["speedups"]')
    project.write("helper.py", "import speedups")
    project.write("test_a.py", "import pytest\ndef test_a(): pytest.importorskip('helper')")
    (result,) = project.check(code=0)["results"]
    assert result["test_counts"] == {"passed": 1, "failed": 0, "skipped": 0}


def test_a_group_that_was_left_out_stays_out_of_the_accepted_case(project):
    with (project.root / "pyproject.toml").open("a") as file:
        file.write('\n[dependency-groups]\ntest = ["not-to-be-had"]')
    project.write("test_a.py", "def test_a(): assert False")
    project.check("--no-group")
    project.cli("accept")
    assert "1 fail" in project.cli("run").stdout


def test_locked_needs_a_lock(project):
    project.write("test_a.py", "def test_a(): pass")
    done = project.cli("check", "-a", "python=system", "-a", "resolution=locked", code=2)
    assert "uv.lock" in done.stderr


def test_an_interpreters_own_command_and_variables_are_followed(project):
    own = f"py3{sys.version_info.minor}"
    project.write(
        "tox.ini",
        f"""
        [tox]
        env_list = {own}, py399
        [testenv]
        set_env =
            {own}: MODE = own
            py399: MODE = other
        commands =
            {own}: python -Ibb -W error -m pytest checks
            {own}: lint
            py399: pytest test_other.py
        """,
    )
    project.write("test_other.py", "def test_other(): pass")
    project.write(
        "checks/test_a.py",
        """
        import os, warnings
        def test_mode(): assert os.environ["MODE"] == "own"
        def test_bytes(): str(b"")
        def test_warning(): warnings.warn("old", DeprecationWarning)
        """,
    )
    (result,) = project.check()["results"]
    assert result["test_counts"] == {"passed": 1, "failed": 2, "skipped": 0}
    assert result["caveats"] == ["not followed: the command `lint` in tox.ini"]
