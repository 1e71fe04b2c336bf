import json
import shlex
import subprocess
import tarfile

import pytest

import compatlab
from labs import make_wheel
from projects import BACKEND, Project, write_wheels

pytestmark = pytest.mark.slow
TESTS = """\
import demo

def test_uses_what_went():
    demo.old

def test_fine():
    pass

def test_always_failed():
    assert False
"""


@pytest.fixture
def project(tmp_path):
    """`demo`, whose release 0.9 has `old`, and whose working copy has not."""
    (wheels := tmp_path / "wheels").mkdir()
    make_wheel(write_wheels(wheels), "demo", "0.9", "old = 1")
    return Project(tmp_path / "demo", wheels)


def dependent(project, name="app", tests=TESTS, requires="demo"):
    (folder := project.root.parent / name).mkdir()
    (folder / "backend.py").write_text(BACKEND.replace("demo", name))
    (folder / "pyproject.toml").write_text(
        (project.root / "pyproject.toml")
        .read_text()
        .replace('"demo"', f'"{name}"')
        .replace("dep>=1.0", requires)
    )
    (folder / name).mkdir()
    (folder / name / "__init__.py").touch()
    (folder / "test_a.py").write_text(tests)
    return folder


def publish(folder):
    with tarfile.open(folder.parent / f"wheels/{folder.name}-1.0.tar.gz", "w:gz") as sdist:
        sdist.add(folder, f"{folder.name}-1.0")


def test_only_what_is_newly_broken_is_reported_and_the_baseline_is_kept(project):
    dependent(project)
    printed = project.cli("check", "--dependents", "../app", code=1).stdout
    assert "app: test_a.py::test_uses_what_went" in printed and "always" not in printed
    why = shlex.split(printed.partition("To find its cause: ")[2].partition("\n\n")[0])
    assert "Cause" in project.cli(*why[1:]).stdout

    again = json.loads(project.cli("check", "--dependents", "../app", "--json", code=1).stdout)
    assert again["broken"] == [{"project": "app", "id": "test_a.py::test_uses_what_went"}]
    assert [bool(each["reused"]) for each in again["results"]] == [True, False]

    project.write("demo/__init__.py", "old = 2")
    project.write("matrix/nightly.toml", 'dependents = ["../app"]')
    assert "none broken" in project.cli("check", "--dependents-in", "nightly").stdout


def test_one_that_cannot_run_is_never_a_pass(project):
    dependent(project, "pinned", requires="demo<1")
    dependent(project, "failing", tests="import absent")
    done = project.cli("check", "--dependents", "../pinned,../failing,nobody", "--yes", code=3)
    assert done.stdout.count("NOT TESTED") == 3 and "breaks no test" not in done.stdout


def test_an_sdist_needs_consent(project):
    folder = dependent(project, tests="from demo import old\ndef test_a(): open('.env').close()")
    (folder / ".env").touch()  # no secret, once it is published
    publish(folder)
    assert "stranger's code" in project.cli("check", "--dependents", "app", code=2).stderr
    run = compatlab.check(
        project.root,
        dependents=["app"],
        yes=True,
        wheels=project.root.parent / "wheels",
        store=project.store,
    )
    assert (run.exit_code, [(it.project, it.id) for it in run.broken]) == (
        1,
        [("app", "test_a.py")],
    )


def test_a_git_url(project):
    folder = dependent(project)
    for words in (["init"], ["add", "."], ["commit", "-m", "a"]):
        identity = ["-c", "user.name=a", "-c", "user.email=a@example.org"]
        subprocess.run(["git", *identity, *words], cwd=folder, check=True, capture_output=True)
    done = project.cli("check", "--dependents", f"git+{folder.as_uri()}", "--yes", code=1)
    assert "1 BROKEN" in done.stdout


def test_what_a_container_cannot_hold_is_refused(project):
    dependent(project)
    done = project.cli("check", "--dependents", "../app", "-a", "platform=docker:any", code=2)
    assert "built on this machine" in done.stderr


def test_a_test_whose_id_comes_from_the_project_is_broken_unless_it_failed_before(project):
    tests = """if True:
        import demo, pytest
        each = pytest.mark.parametrize("value", [getattr(demo, "old", 2)])
        @each
        def test_new(value): assert value == 1
        @each
        def test_always(value): assert False
    """
    dependent(project, tests=tests)
    checked = json.loads(project.cli("check", "--dependents", "../app", "--json", code=1).stdout)
    assert checked["broken"] == [{"project": "app", "id": "test_a.py::test_new[2]"}]
