"""A store that lives on a git branch."""

import os
import random
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

from compatlab.errors import BadInput, LabError
from compatlab.model.cell import without_credentials
from compatlab.store import layout

_TRIES = 10
_TIMEOUT = 900
_SETTINGS = (
    "user.name=compatlab",
    "user.email=compatlab@invalid",
    "commit.gpgsign=false",
    "core.autocrlf=false",  # a log is named after its exact bytes
    f"core.attributesFile={os.devnull}",
    f"core.hooksPath={os.devnull}",
    "gc.auto=0",
    "maintenance.auto=false",
)
_OF_THE_CALLER = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY")
"""Set within a git hook, and meant for the caller's repository."""


class Branch:
    """Works in a repository of its own in `folder`, and never touches the caller's."""

    def __init__(self, remote: str, name: str, folder: Path) -> None:
        self.folder = folder
        self._ref = f"refs/heads/{name}"
        if _git(folder, "check-ref-format", self._ref).returncode:
            raise BadInput(f"{name!r} is no name for a git branch")
        self._url = _address(remote)
        self._run("init", "--quiet")

    def update(self, change: Callable[[Path], str]) -> None:
        """Lets `change` edit the store and word the commit, then pushes. It never forces.

        If another publisher got there first, it starts again from what that one pushed.
        """
        for attempt in range(_TRIES):
            tip = self._check_out()
            message = change(self.folder)
            self._run("add", "--all", "--force")
            if not self._run("status", "--porcelain"):
                return
            self._run("commit", "--quiet", "--message", message)
            pushed = _git(self.folder, "push", "--quiet", "--", self._url, f"HEAD:{self._ref}")
            if not pushed.returncode:
                return
            time.sleep(random.uniform(0.1, 0.5 * (attempt + 1)))
            if self._tip() == tip:
                break
        raise _failure("push", pushed)

    def _tip(self) -> str:
        return self._run("ls-remote", "--", self._url, self._ref).partition("\t")[0]

    def _check_out(self) -> str:
        """The commit that the folder now holds. Empty if the branch is yet to be made."""
        if not self._tip():
            return ""
        self._run("fetch", "--quiet", "--depth=1", "--", self._url, self._ref)
        entries = set(self._run("ls-tree", "--name-only", "FETCH_HEAD").splitlines())
        if entries and layout.RUNS not in entries:
            raise BadInput(f"{self._ref} holds something other than a store; choose another branch")
        self._run("reset", "--quiet", "--hard", "FETCH_HEAD")
        return self._run("rev-parse", "HEAD")

    def _run(self, *arguments: str) -> str:
        done = _git(self.folder, *arguments)
        if done.returncode:
            raise _failure(arguments[0], done)
        return done.stdout.strip()


def _address(remote: str) -> str:
    """Where a remote of the current repository, a path or a URL leads."""
    named = _git(Path.cwd(), "remote", "get-url", "--push", "--", remote)
    address = remote if named.returncode else named.stdout.strip()
    if os.path.exists(address):
        return os.path.abspath(address)
    if ":" not in address:
        raise BadInput(f"{remote!r} is neither a git remote here, nor a path, nor a URL")
    return address


def _git(folder: Path, *arguments: str) -> subprocess.CompletedProcess[str]:
    variables = {name: value for name, value in os.environ.items() if name not in _OF_THE_CALLER}
    settings = [word for setting in _SETTINGS for word in ("-c", setting)]
    try:
        return subprocess.run(
            ["git", *settings, *arguments],
            cwd=folder,
            env=variables | {"GIT_TERMINAL_PROMPT": "0"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_TIMEOUT,
        )
    except FileNotFoundError:
        raise LabError("publishing needs git, which is not on PATH") from None
    except subprocess.TimeoutExpired:
        raise LabError(f"git {arguments[0]} did not end within {_TIMEOUT} s") from None


def _failure(verb: str, done: subprocess.CompletedProcess[str]) -> LabError:
    return LabError(f"git {verb} failed: {without_credentials(' '.join(done.stderr.split()))}")
