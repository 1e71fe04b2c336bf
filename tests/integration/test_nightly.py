"""Rehearses nights with the workflow's own commands, against a local bare git repository."""

import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import yaml

from compatlab.config.lab import Lab
from compatlab.errors import BadInput, LabError
from compatlab.publish.branch import Branch
from compatlab.publish.jobs import chosen_jobs
from compatlab.scaffold import WORKFLOW, scaffold
from compatlab.store import Store
from nights import Nights
from support import missing

ROOT = Path(__file__).parents[2]
STEPS = yaml.safe_load((ROOT / WORKFLOW).read_text())["jobs"]
BRANCH = "compatlab-history"

PROFILE = """
[axes]
env.SIZE = ["1", "2", "3", "4"]

[[jobs]]
host = "linux"
runner = "ubuntu-24.04"
shards = 2

[[jobs]]
host = "special"
runner = ["self-hosted", "special"]
opt_in = true
axes = { env.SIZE = ["5", "6"] }
exclude = [{ env.SIZE = "6" }]
"""
CASE = 'title = "Sizes"\n[subjects.sh]\ncommand = ["sh", "run.sh"]\naxes = ["env.SIZE"]\n'
THIS_ENVIRONMENT = (
    f"import os, sys; os.execv({sys.executable!r}, [{sys.executable!r}, '-m', *sys.argv[1:]])"
)


def git(*arguments):
    return subprocess.run(["git", *arguments], check=True, capture_output=True, text=True).stdout


@pytest.fixture
def remote(tmp_path):
    git("init", "--bare", tmp_path / "remote.git")
    return tmp_path / "remote.git"


def history(remote, folder):
    git("clone", "--branch", BRANCH, remote, folder)
    return Store(folder)


class Rehearsal:
    """Stands in for GitHub: it gives each job a temp folder, and carries the artifacts."""

    def __init__(self, folder, remote):
        self.folder = folder
        self.lab = folder / "lab"
        scaffold(self.lab, "file:///unused")
        shutil.rmtree(self.lab / "cases/example")
        (self.lab / "cases/sizes").mkdir()
        (self.lab / "cases/sizes/case.toml").write_text(CASE)
        (self.lab / "matrix/nightly.toml").write_text(PROFILE)
        (self.lab / "bootstrap.py").write_text(THIS_ENVIRONMENT)
        git("init", self.lab)
        git("-C", self.lab, "remote", "add", "origin", remote)

    def step(self, job, temp, **variables):
        """Runs the step of a job that calls the lab. A local remote needs no login from `gh`."""
        (script,) = [s["run"] for s in STEPS[job]["steps"] if "bootstrap.py" in s.get("run", "")]
        temp.mkdir(parents=True, exist_ok=True)
        files = {"GITHUB_OUTPUT": f"{temp}/output", "GITHUB_STEP_SUMMARY": f"{temp}/summary"}
        done = subprocess.run(
            ["bash", "-eo", "pipefail", "-c", f"gh() {{ :; }}\n{script}"],
            cwd=self.lab,
            env=os.environ | files | variables | {"RUNNER_TEMP": str(temp)},
            capture_output=True,
            text=True,
        )
        print(done.stdout, done.stderr)
        return done.returncode

    def night(self, name, script, enabled="", lose=None):
        """The last job's exit code and summary, and the site's data."""
        (self.lab / "cases/sizes/run.sh").write_text(script)
        temp, run = self.folder / name, {"COMPATLAB_RUN_ID": name}
        assert self.step("plan", temp, ENABLED=enabled, **run) == 0
        for job in json.loads((temp / "output").read_text().removeprefix("jobs=")):
            if job["name"] != lose:
                own = temp / job["name"]
                shutil.copytree(temp / "night/plans", own / "night/plans")
                self.step("run", own, HOST=job["host"], SHARD=job["shard"], **run)
                shutil.copytree(own / "store", temp / "night", dirs_exist_ok=True)
        code = self.step("publish", temp, **run)
        data = json.loads((self.lab / "_site/data.json").read_text())
        return code, (temp / "summary").read_text(), data


def test_a_green_night_a_regression_and_a_lost_shard(tmp_path, remote):
    github = Rehearsal(tmp_path, remote)

    code, summary, data = github.night("green", "true", enabled="special")
    assert (code, data["counts"]) == (0, {"pass": 5})
    assert "No surprises in 5 cells" in summary

    code, summary, data = github.night("red", 'test $SIZE != 3 || { echo "error: big"; exit 1; }')
    assert code != 0
    assert (data["latest_run"], data["counts"]) == ("red", {"unexpected": 1, "pass": 4})
    assert "**Got worse**, 1 cell" in summary
    assert "`sizes/sh[env.SIZE=3]`" in summary
    assert "error: big" in (github.lab / "_site/feed.xml").read_text()

    code, summary, data = github.night("lost", "true", lose="linux-2")
    assert code != 0
    assert data["runs"][-1]["counts"] == {"lost": 2, "pass": 2}
    assert "2 cells without a result" in summary
    assert "missing" not in data["statuses"]  # the earlier results stand in the matrix

    assert history(remote, tmp_path / "clone").run_ids() == ["green", "red", "lost"]
    assert git("-C", remote, "rev-list", "--count", BRANCH).strip() == "3"


def publish(store, remote, *flags):
    out = ["--out", store.parent / f"{store.name}-site", "--remote", remote]
    command = [sys.executable, "-m", "compatlab", "publish", store, *out, *flags]
    return subprocess.run(command, capture_output=True, text=True)


def one_run(root, number, outcome="pass"):
    nights = Nights(root)
    nights.count = number - 1
    nights.add({"bug/lib[]": outcome})
    return root


def test_publishers_at_once_lose_nothing(tmp_path, remote):
    stores = [one_run(tmp_path / f"store{number}", number) for number in (1, 2, 3)]
    with ThreadPoolExecutor(3) as pool:
        done = list(pool.map(lambda store: publish(store, remote), stores))
    assert [(each.returncode, each.stderr) for each in done] == [(0, "")] * 3
    assert history(remote, tmp_path / "clone").run_ids() == ["n1", "n2", "n3"]


@pytest.mark.parametrize("branch_exists", [False, True])
def test_a_publisher_that_is_overtaken_starts_again(tmp_path, remote, branch_exists):
    def add(number, before=None):
        def change(folder):
            if before and not Store(folder).run_ids().count("n2"):
                before()
            shutil.copytree(store, folder, dirs_exist_ok=True)
            return "Add a run"

        store = one_run(tmp_path / f"store{number}", number)
        (tmp_path / f"work{number}").mkdir()
        Branch(str(remote), BRANCH, tmp_path / f"work{number}").update(change)

    if branch_exists:
        add(1)
    add(3, before=lambda: add(2))
    wanted = {"n2", "n3"} | ({"n1"} if branch_exists else set())
    assert set(history(remote, tmp_path / "clone").run_ids()) == wanted


def test_exit_codes_and_publishing_twice(tmp_path, remote):
    assert publish(one_run(tmp_path / "gap", 1, None), remote).returncode == 3
    red = one_run(tmp_path / "red", 2, "fail")
    assert [publish(red, remote).returncode for _ in range(2)] == [1, 1]
    assert git("-C", remote, "rev-list", "--count", BRANCH).strip() == "2"
    # When even the plan job died, the site still shows the history.
    assert publish(tmp_path / "absent", remote).returncode == 3
    assert (tmp_path / "absent-site/index.html").is_file()


def test_a_branch_of_code_and_a_refused_push_are_clear_errors(tmp_path, remote):
    def add_code(folder):
        (folder / "README").write_text("code")
        return "Add code"

    for name in ("first", "second", "third"):
        (tmp_path / name).mkdir()
    Branch(str(remote), "main", tmp_path / "first").update(add_code)
    with pytest.raises(BadInput, match="something other than a store"):
        Branch(str(remote), "main", tmp_path / "second").update(add_code)
    git("-C", remote, "config", "receive.maxInputSize", "1")
    with pytest.raises(LabError, match="git push failed"):
        Branch(str(remote), BRANCH, tmp_path / "third").update(add_code)


def test_only_opt_in_jobs_use_self_hosted_runners():
    profile = Lab(ROOT).profile("nightly")
    usual = chosen_jobs(profile, [])
    assert {job.runner[0] for job in usual} >= {"ubuntu-24.04", "ubuntu-24.04-arm", "macos-15"}
    assert all(("self-hosted" in job.runner) == (job not in usual) for job in profile.jobs)
    assert len(chosen_jobs(profile, ["m4", "cuda"])) == len(usual) + 2
    with pytest.raises(BadInput, match="did you mean 'cuda'"):
        chosen_jobs(profile, ["cdua"])


@pytest.mark.parametrize("linter", [["actionlint"], ["zizmor", "--offline", "--pedantic"]])
def test_the_workflow_is_clean(linter):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    program = shutil.which(linter[0], path=path)
    if not program:
        missing(linter[0])
    done = subprocess.run(
        [program, *linter[1:], WORKFLOW], cwd=ROOT, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_nightly_profile_has_each_librarys_latest():
    lab = Lab(ROOT)
    profile = lab.profile("nightly")
    subjects = [each for case in lab.cases(profile).values() for each in case.subjects.values()]
    libraries = {axis for subject in subjects for axis in subject.axes if axis.startswith("pkg.")}
    followed = {axis for axis, values in profile.axes.items() if "latest" in values}
    assert libraries - followed == {"pkg.patiencediff"}  # the profile says why
