"""Asks tox or nox about a project."""

import json
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from compatlab import processes
from compatlab.packages import snapshots
from compatlab.packages.build_environment import build_environment
from compatlab.packages.services import Services

_TIMEOUT = 120


class NoAnswer(Exception):
    """Its text is the tool's last line."""


def copy_project(folder: Path, services: Services, scratch: Path) -> Path:
    """Return a copy for the tool to work in, since it may write there."""
    return snapshots.fresh_copy(services.snapshots.take(folder, "tests").path, scratch / "project")


def ask(arguments: Sequence[str], copy: Path, answer: Path | None = None) -> Any:
    """Run `python -m ARGUMENTS` without credentials. Return the JSON of `answer` or its output."""
    try:
        done = processes.run(
            [sys.executable, "-P", "-m", *arguments],
            input=b"",
            env=build_environment() | {"HOME": str(copy.parent)},
            cwd=copy,
            capture_output=True,
            timeout=_TIMEOUT,
        )
    except subprocess.TimeoutExpired:
        raise NoAnswer(f"no answer in {_TIMEOUT} s") from None
    try:
        return json.loads(answer.read_bytes() if answer else done.stdout.splitlines()[-1])
    except (OSError, ValueError, IndexError):
        lines = (done.stdout + done.stderr).decode(errors="replace").strip().splitlines()
        raise NoAnswer(lines[-1].replace(f"{copy}/", "") if lines else "no answer") from None
