"""The shell scripts of CI."""

import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SCRIPTS = [".ci/run", ".ci/start-services", ".ci/nest-cgroups", ".github/workflows/nightly.yml"]
EARLY_READER = re.compile(r"(?<!\|)\|\s+(?:head\b|grep\s+-\w*[qm]|awk\b[^|\n]*\bexit\b).*")


@pytest.mark.parametrize("name", SCRIPTS)
def test_no_pipe_ends_in_a_reader_that_leaves_early(name):
    """Under pipefail the writer then dies of SIGPIPE, but only now and then."""
    assert EARLY_READER.findall((ROOT / name).read_text()) == []


def nest_cgroups(top, files):
    """Runs the script on a plain folder with a cgroup's files. Returns the files it changed."""
    for name, text in files.items():
        (top / name).write_text(text)
    subprocess.run(["bash", ROOT / ".ci/nest-cgroups", top], check=True)
    after = {
        str(path.relative_to(top)): path.is_file() and path.read_text() for path in top.rglob("*")
    }
    return {name: text for name, text in after.items() if files.get(name) != text}


V2_ROOT = {
    "cgroup.procs": "1\n7\n",
    "cgroup.controllers": "cpu memory pids\n",
    "cgroup.subtree_control": "",
}


def test_in_a_container_the_processes_move_down_and_the_controllers_are_enabled(tmp_path):
    assert nest_cgroups(tmp_path, V2_ROOT | {"cgroup.type": "domain\n"}) == {
        "init": False,
        "init/cgroup.procs": "1\n7\n",
        "cgroup.subtree_control": "+cpu +memory +pids\n",
    }


@pytest.mark.parametrize(
    "files",
    [{}, V2_ROOT, V2_ROOT | {"cgroup.type": "domain\n", "cgroup.procs": ""}],
    ids=["cgroup v1", "a host on v2", "nested already"],
)
def test_other_cgroups_are_left_alone(tmp_path, files):
    assert nest_cgroups(tmp_path, files) == {}
