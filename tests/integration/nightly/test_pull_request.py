"""Runs the steps of the pull-request workflow that `init` writes, in a real git repository."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from compatlab.authoring.init import scaffold
from support import missing

THIS_ENVIRONMENT = (
    f"import os, sys; os.execv({sys.executable!r}, [{sys.executable!r}, '-m', *sys.argv[1:]])"
)


class Repository:
    def __init__(self, folder):
        self.root, self.temp = folder / "repository", folder / "temp"
        self.root.mkdir()
        self.temp.mkdir()
        self.git("init", "--initial-branch", "main")

    def git(self, *arguments):
        who = [
            "-c",
            "user.name=test",
            "-c",
            "user.email=test@invalid",
            "-c",
            "commit.gpgsign=false",
        ]
        return subprocess.check_output(["git", *who, *arguments], cwd=self.root, text=True).strip()

    def commit(self, files):
        for name, text in files.items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_text(text)
        self.git("add", "--all")
        self.git("commit", "--allow-empty", "--message", "change")

    def init(self, axes):
        self.workflow = self.root / scaffold(self.root, "file:///unused").pull_request
        for bootstrap in self.root.rglob("bootstrap.py"):
            bootstrap.write_text(THIS_ENVIRONMENT)
        (self.temp / "uvx").write_text(f'#!/bin/sh\nshift 2\nexec "{sys.executable}" -m "$@"\n')
        (self.temp / "uvx").chmod(0o755)
        next(self.root.rglob("matrix/local.toml")).write_text(f"[axes]\n{axes}\n")

    def run_workflow(self):
        """Merges the current branch as GitHub does. Returns the job's exit code and summary."""
        self.git("switch", "--detach", "main")
        self.git("merge", "--no-ff", "--no-edit", "change")
        workflow, outputs = yaml.safe_load(self.workflow.read_text()), {}
        given = os.environ | workflow["env"]
        given |= {"RUNNER_TEMP": str(self.temp), "GITHUB_SHA": self.git("rev-parse", "HEAD")}
        given["PATH"] = f"{self.temp}{os.pathsep}{given['PATH']}"
        given["GITHUB_STEP_SUMMARY"] = str(self.temp / "summary")
        for step in (each for each in workflow["jobs"]["compare"]["steps"] if "run" in each):
            output = self.temp / f"output-{step.get('id')}"
            own = {name: outputs[value] for name, value in step.get("env", {}).items()}
            command = ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]]
            env = given | own | {"GITHUB_OUTPUT": str(output)}
            if code := subprocess.run(command, cwd=self.root, env=env).returncode:
                break
            for key, value in re.findall("(.+)=(.*)", output.read_text() if "id" in step else ""):
                outputs[f"${{{{ steps.{step['id']}.outputs.{key} }}}}"] = value
        return code, (self.temp / "summary").read_text()


PYPROJECT = '[project]\nname = "mylib"\nversion = "1"\n'
TESTS = "import mylib\n" + "".join(
    f"def test_{name}():\n    assert {name!r} not in mylib.BROKEN\n" for name in ("old", "new")
)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("broken", "code", "heading"),
    [(["old", "new"], 1, "## 1 test in 1 cell got worse"), (["old"], 0, "## Nothing got worse")],
)
def test_only_what_got_worse_fails_the_job(tmp_path, broken, code, heading):
    """The pull request also adds the lab, which the base branch therefore lacks."""
    repository = Repository(tmp_path)
    files = {"pyproject.toml": PYPROJECT, "mylib.py": "BROKEN = ['old']", "tests/test_it.py": TESTS}
    repository.commit(files)
    repository.git("switch", "--create", "change")
    repository.init('python = "system"\nresolution = "latest"')
    repository.commit({"mylib.py": f"BROKEN = {broken}  # edited"})
    ended, summary = repository.run_workflow()
    assert (ended, summary.splitlines()[0]) == (code, heading)
    assert "test_old" not in summary.partition("Fails differently")[0]
    assert ("`tests/test_it.py::test_new`" in summary) == bool(code)


def test_a_pull_request_that_cannot_be_run_fails_the_job(tmp_path):
    repository = Repository(tmp_path)
    repository.init('python = "system"')
    repository.commit({})
    repository.git("switch", "--create", "change")
    repository.commit({"matrix/local.toml": "not TOML"})
    code, summary = repository.run_workflow()
    assert code == 1 and "could not be run" in summary


@pytest.mark.parametrize("linter", [["actionlint"], ["zizmor", "--offline", "--pedantic"]])
def test_the_workflow_is_clean_and_can_only_read(tmp_path, linter):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    program = shutil.which(linter[0], path=path) or missing(linter[0])
    name = scaffold(tmp_path, "file:///unused").pull_request
    done = subprocess.run(
        [program, *linter[1:], name], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    text = (tmp_path / name).read_text()
    workflow = yaml.safe_load(text)
    assert workflow[True] == {"pull_request": None} and "secrets." not in text  # True is `on`
    permissions = [each["permissions"] for each in (workflow, *workflow["jobs"].values())]
    assert permissions == [{}, {"contents": "read"}]
