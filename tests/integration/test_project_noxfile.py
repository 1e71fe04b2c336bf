"""`register` in a noxfile that has sessions of its own."""

import os
import subprocess
import sys

import pytest

REGISTER = """
from pathlib import Path
from compatlab.sessions import register
register(Path(__file__).parent)
"""
OWN = """
import nox

@nox.session
def tests(session):
    print("tests run in", session.venv_backend)

@nox.session(default=False, venv_backend="none")
def publish(session):
    print("the project is released")

@nox.session(default=False, name="report")
def coverage(session):
    "The project's report."
"""


def nox(lab, *arguments, **variables):
    command = [sys.executable, "-W", "error::FutureWarning", "-m", "nox", *arguments]
    done = subprocess.run(
        command, cwd=lab.root, env=os.environ | variables, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(params=[REGISTER + OWN, OWN + REGISTER], ids=["lab first", "project first"])
def project(lab, request):
    lab.case("c", "")
    lab.write("noxfile.py", request.param)
    return lab


@pytest.mark.slow
def test_the_project_keeps_its_names_its_defaults_and_its_environments(project):
    listed = nox(project, "--list").splitlines()
    sessions = [line for line in listed if line.startswith(("* ", "- "))]
    assert [line for line in sessions if line.startswith("*")] == ["* tests"]
    assert "- report -> The project's report." in sessions
    assert {"local", "compatlab-publish", "compatlab-report"} < {s.split()[1] for s in sessions}

    said = nox(project, "-s", "tests", "publish", "compatlab-report", "--", "--help")
    assert "tests run in virtualenv" in said and "the project is released" in said
    assert "Usage: compatlab report" in said
    assert [path.name for path in (project.root / ".nox").glob("*/")] == ["tests"]
