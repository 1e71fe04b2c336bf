import json
import subprocess
import sys
from pathlib import Path

import pytest

from compatlab.errors import BadInput
from compatlab.scaffold import WORKFLOW, scaffold, source_url

ROOT = Path(__file__).parents[2]


def call(folder, module, *arguments):
    command = [sys.executable, "-m", module, *arguments]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_a_new_lab_runs_and_has_its_sessions_and_jobs(tmp_path):
    call(tmp_path, "compatlab", "init", "--from", str(ROOT))
    assert (tmp_path / "compatlab-requirements.txt").read_text() == f"compatlab @ {ROOT.as_uri()}\n"
    assert (tmp_path / WORKFLOW).read_text() == (ROOT / WORKFLOW).read_text()

    call(tmp_path, "compatlab", "run", "-a", "python=system")
    assert json.loads(call(tmp_path, "compatlab", "export"))["status"] == "pass"
    listed = call(tmp_path, "nox", "--list", "--json", "-s", "local", "nightly", "publish")
    assert [each["name"] for each in json.loads(listed)] == ["local", "nightly", "publish"]
    runners = [job["runner"] for job in json.loads(call(tmp_path, "compatlab", "jobs"))]
    assert runners == [["ubuntu-24.04"], ["ubuntu-24.04-arm"], ["macos-15"]]


def test_no_file_is_replaced(tmp_path):
    (tmp_path / "noxfile.py").write_text("mine")
    assert scaffold(tmp_path, "file:///x").kept == ["noxfile.py"]
    assert scaffold(tmp_path, "file:///x") == ([], ["noxfile.py"])
    assert (tmp_path / "noxfile.py").read_text() == "mine"


@pytest.mark.parametrize(
    ("written", "url"),
    [
        ("https://git.example/lab.git@v1", "git+https://git.example/lab.git@v1"),
        ("git+https://me:secret@git.example/lab.git", "git+https://git.example/lab.git"),
        ("git+ssh://git@git.example/lab.git", "git+ssh://git@git.example/lab.git"),
    ],
)
def test_a_git_url_is_kept_without_its_credentials(written, url):
    assert source_url(written) == url


def test_compatlab_is_never_asked_of_an_index():
    with pytest.raises(BadInput, match="neither a git URL"):
        source_url("compatlab")
