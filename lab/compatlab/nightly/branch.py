"""Keeps a store on a git branch, and pushes changes to it."""

import os
import random
import time
from collections.abc import Callable
from pathlib import Path

from compatlab import git
from compatlab.errors import BadInput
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


class Branch:
    """Works in a repository of its own in `folder`, and never touches the caller's."""

    def __init__(self, remote: str, name: str, folder: Path) -> None:
        self.folder = folder
        self._ref = f"refs/heads/{name}"
        self._run("init", "--quiet")
        if git.output("check-ref-format", self._ref) is None:
            raise BadInput(f"{name!r} is not a valid name for a git branch")
        self._url = _address(remote)

    def update(self, change: Callable[[Path], str]) -> None:
        """Commits and pushes what `change` does to the store. `change` returns the message.

        If another publisher got there first, it starts again from what that one pushed. It never
        forces a push.
        """
        for attempt in range(1, _TRIES + 1):
            tip = self._check_out()
            message = change(self.folder)
            self._run("add", "--all", "--force")
            if not self._run("status", "--porcelain"):
                return
            self._run("commit", "--quiet", "--message", message)
            try:
                self._run("push", "--quiet", "--", self._url, f"HEAD:{self._ref}")
                return
            except git.GitError:
                time.sleep(random.uniform(0.1, 0.5 * attempt))
                if attempt == _TRIES or self._tip() == tip:
                    raise

    def _tip(self) -> str:
        return self._run("ls-remote", "--", self._url, self._ref).partition("\t")[0]

    def _check_out(self) -> str:
        """Checks out the branch, and returns its commit. Empty if the branch does not exist."""
        if not self._tip():
            return ""
        self._run("fetch", "--quiet", "--depth=1", "--", self._url, self._ref)
        entries = set(self._run("ls-tree", "--name-only", "FETCH_HEAD").splitlines())
        if entries and layout.RUNS not in entries:
            raise BadInput(f"{self._ref} holds something other than a store; choose another branch")
        self._run("reset", "--quiet", "--hard", "FETCH_HEAD")
        return self._run("rev-parse", "HEAD")

    def _run(self, *arguments: str) -> str:
        return git.run(*arguments, folder=self.folder, settings=_SETTINGS, timeout=_TIMEOUT).strip()


def _address(remote: str) -> str:
    """Returns where a remote of the current repository, a path or a URL leads."""
    named = git.output("remote", "get-url", "--push", "--", remote)
    address = named.strip() if named else remote
    if os.path.exists(address):
        return os.path.abspath(address)
    if ":" not in address:
        raise BadInput(f"{remote!r} is neither a git remote here, nor a path, nor a URL")
    return address
