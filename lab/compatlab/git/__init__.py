"""Runs git, without prompts and apart from any repository that the caller's variables name."""

import os
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from compatlab import host, processes
from compatlab.errors import LabError
from compatlab.model.cell import without_credentials

_CALLERS_REPOSITORY = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY")
"""These are set within a git hook."""


class GitError(LabError):
    """A git command failed. `stderr` is what it said, without credentials."""

    def __init__(self, message: str, stderr: str = "") -> None:
        super().__init__(message)
        self.stderr = stderr


class GitMissing(GitError):
    """git is not installed."""


class GitTimeout(GitError):
    """A git command did not end in time."""


def run(
    *arguments: str, folder: Path | None = None, settings: Sequence[str] = (), timeout: int = 120
) -> str:
    """Returns what git prints. `settings` are `NAME=VALUE` pairs for its configuration."""
    printed = run_bytes(*arguments, folder=folder, settings=settings, timeout=timeout)
    return printed.decode(errors="replace")


def run_bytes(
    *arguments: str,
    folder: Path | None = None,
    settings: Sequence[str] = (),
    timeout: int = 120,
    stdin: bytes = b"",
    environ: Mapping[str, str] = {},
) -> bytes:
    """As `run`, for input and output that need not be text."""
    program = host.which("git")
    if program is None:
        raise GitMissing("git is not on PATH; install it")
    options = [word for setting in settings for word in ("-c", setting)]
    options += ["-C", str(folder)] if folder else []
    variables = {k: v for k, v in os.environ.items() if k not in _CALLERS_REPOSITORY}
    try:
        done: subprocess.CompletedProcess[bytes] = processes.run(
            [program, *options, *arguments],
            env=variables | {"GIT_TERMINAL_PROMPT": "0", "LC_ALL": "C", **environ},
            input=stdin,
            capture_output=True,
            timeout=timeout,
        )
    except subprocess.TimeoutExpired:
        raise GitTimeout(f"git {arguments[0]} did not end within {timeout} s") from None
    if done.returncode:
        stderr = without_credentials(done.stderr.decode(errors="replace"))
        raise GitError(f"git {arguments[0]} failed: {' '.join(stderr.split())}", stderr)
    return done.stdout


def output(*arguments: str, folder: Path | None = None) -> str | None:
    """Returns what git prints, or None if it fails in any way."""
    try:
        return run(*arguments, folder=folder)
    except GitError:
        return None
