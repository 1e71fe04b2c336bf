"""bootstrap.py under a real Python 3.9, with the real uv."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from uv import find_uv_bin

import refrt_parts
from labs import ROOT

CHOOSE = "import sys, bootstrap; print(bootstrap._get_python(sys.argv[1]))"


@pytest.fixture
def choose(tmp_path):
    """Asks for the interpreter of .venv, on a machine whose PATH has only tmp_path/bin."""
    old = os.path.realpath(refrt_parts.environment(python="3.9").python)
    (tmp_path / "bootstrap.py").write_bytes((ROOT / "bootstrap.py").read_bytes())
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/python3").symlink_to(old)
    environ = {"PATH": str(tmp_path / "bin"), "HOME": str(tmp_path), "UV_OFFLINE": "1"}
    command = [old, "-c", CHOOSE, find_uv_bin()]
    return lambda: subprocess.run(
        command, cwd=tmp_path, env=environ, capture_output=True, text=True
    )


def test_a_newer_python_on_the_machine_is_used(choose, tmp_path):
    newer = Path(sys.executable).resolve()
    (tmp_path / f"bin/python3.{sys.version_info.minor}").symlink_to(newer)
    done = choose()
    assert Path(done.stdout.strip()).resolve() == newer, done.stderr


def test_with_none_to_find_or_download_it_says_what_to_install(choose):
    done = choose()
    assert done.returncode == 1
    assert "This is 3.9." in done.stderr and "brew install python" in done.stderr
    assert "Traceback" not in done.stderr
