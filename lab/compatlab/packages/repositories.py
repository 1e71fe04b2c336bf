"""Looks up commits in the git repositories that package axes name."""

import re
from pathlib import Path
from typing import NamedTuple

from compatlab import git
from compatlab.files import temporary_folder
from compatlab.memo import Memo
from compatlab.model.availability import Unavailable
from compatlab.model.cell import without_credentials
from compatlab.model.status import Reason
from compatlab.packages.network import Announce
from compatlab.packages.urls import local_path, split_git_url

_CLONE_SECONDS = 1800
_NO_REPOSITORY = re.compile(
    "not found|(not|to be) a git repository|does not exist|cannot change to"
)


class Commit(NamedTuple):
    id: str
    subject: str
    url: str
    """As a `pkg` axis takes it."""


class Repositories:
    def __init__(self, announce: Announce) -> None:
        self._announce = announce
        self._pinned: Memo[str, str] = Memo()

    def pin(self, url: str) -> str:
        """Returns the URL with the commit that its ref names now. Raises `Unavailable`."""
        return self._pinned.get(url, lambda: _pin(url))

    def commits_between(self, url: str, first: str, last: str) -> list[Commit]:
        """Returns the commits from `first` to `last`, both included.

        It follows first parents, so a merge counts as one change.
        """
        repository = split_git_url(url).repository
        if folder := local_path(repository):
            return _history(repository, folder, first, last)
        with temporary_folder("history") as scratch:
            with self._announce(f"fetching the history of {without_credentials(repository)}"):
                clone = ("clone", "--bare", "--filter=tree:0", "--", repository, str(scratch))
                _git(repository, *clone, timeout=_CLONE_SECONDS)
            return _history(repository, scratch, first, last)


def _pin(url: str) -> str:
    repository, ref, fragment = split_git_url(url)
    if not re.fullmatch("[0-9a-f]{40}", ref or ""):
        names = [ref, f"{ref}^{{}}"] if ref else ["HEAD"]
        refs = _git(repository, "ls-remote", "--", repository, *names)
        listed = dict(line.split()[::-1] for line in refs)
        order = [f"refs/tags/{ref}^{{}}", f"refs/tags/{ref}", f"refs/heads/{ref}", names[0]]
        commit = next((listed[name] for name in order if name in listed), None)
        if not commit and not re.fullmatch("[0-9a-f]{4,39}", ref or ""):
            summary = f"{without_credentials(repository)} has no branch or tag {ref or 'HEAD'}"
            raise Unavailable(Reason.NO_RELEASE, summary)
        ref = commit or ref
    return f"git+{repository}@{ref}{fragment}"


def _history(repository: str, clone: Path, first: str, last: str) -> list[Commit]:
    def ask(*arguments: str) -> list[str]:
        return _git(repository, *arguments, folder=clone)

    def commit_of(ref: str) -> str:
        found = ask("rev-parse", "--revs-only", "--end-of-options", f"{ref}^{{commit}}")
        if not found or ref.startswith("-"):
            summary = f"{without_credentials(repository)} has no commit, branch or tag {ref}"
            raise Unavailable(Reason.NO_RELEASE, summary)
        return found[-1]

    start, end = commit_of(first), commit_of(last)
    if ask("rev-list", "-1", start, f"^{end}"):
        summary = f"{first} is not an ancestor of {last}; write the older one first"
        raise Unavailable(Reason.NO_RELEASE, summary)
    log = ("log", "--no-show-signature", "--format=%H %s")
    descendants = set(ask("rev-list", "--ancestry-path", f"{start}..{end}"))
    later = ask(*log, "--first-parent", "--reverse", f"{start}..{end}", "--")
    lines = ask(*log, "-1", start, "--")
    lines += [line for line in later if line.partition(" ")[0] in descendants]
    pairs = (line.partition(" ")[::2] for line in lines)
    return [Commit(commit, subject, f"git+{repository}@{commit}") for commit, subject in pairs]


def _git(
    repository: str, *arguments: str, folder: Path | None = None, timeout: int = 120
) -> list[str]:
    """Returns the lines that git prints. Raises `Unavailable`, which names the repository."""
    where = without_credentials(repository)
    try:
        return git.run(*arguments, folder=folder, timeout=timeout).splitlines()
    except git.GitMissing:
        raise Unavailable(Reason.NO_TOOL, "git is not installed") from None
    except git.GitTimeout:
        raise Unavailable(Reason.NETWORK, f"{where} did not answer") from None
    except git.GitError as error:
        if _NO_REPOSITORY.search(error.stderr):
            summary = f"{where} is not a git repository"
            raise Unavailable(Reason.NO_RELEASE, summary, error.stderr) from None
        raise Unavailable(Reason.NETWORK, f"{where} is out of reach", error.stderr) from None
