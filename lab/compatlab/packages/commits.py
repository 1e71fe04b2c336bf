"""The commits of a git repository between two refs."""

import tempfile
from typing import NamedTuple

from compatlab.model.availability import Unavailable
from compatlab.model.cell import without_credentials
from compatlab.model.status import Reason
from compatlab.packages import index, sources
from compatlab.packages.context import Context


class Commit(NamedTuple):
    id: str
    subject: str
    url: str
    """As a `pkg` axis takes it."""


def between(context: Context, url: str, first: str, last: str) -> list[Commit]:
    """From `first` to `last`, both included, along first parents: a merge counts as one change."""
    repository = sources.split_git_url(url)[0]
    where = without_credentials(repository)
    with tempfile.TemporaryDirectory(prefix="compatlab-history-") as scratch:
        folder = str(index.local_path(repository) or scratch)
        if folder == scratch:
            with context.announce(f"fetching the history of {where}"):
                sources.git(
                    repository, "clone", "--bare", "--filter=tree:0", "--", repository, folder
                )

        def git(*arguments: str) -> list[str]:
            return sources.git(repository, "-C", folder, *arguments).splitlines()

        def commit_of(ref: str) -> str:
            found = git("rev-parse", "--revs-only", "--end-of-options", f"{ref}^{{commit}}")
            if not found or ref.startswith("-"):
                raise Unavailable(Reason.NO_RELEASE, f"{where} has no commit, branch or tag {ref}")
            return found[-1]

        start, end = commit_of(first), commit_of(last)
        if git("rev-list", "-1", start, f"^{end}"):
            summary = f"{first} is no ancestor of {last}; write the older one first"
            raise Unavailable(Reason.NO_RELEASE, summary)
        log = ("log", "--no-show-signature", "--format=%H %s")
        descendants = set(git("rev-list", "--ancestry-path", f"{start}..{end}"))
        later = git(*log, "--first-parent", "--reverse", f"{start}..{end}", "--")
        lines = git(*log, "-1", start, "--")
        lines += [line for line in later if line.partition(" ")[0] in descendants]
    pairs = (line.partition(" ")[::2] for line in lines)
    return [Commit(commit, subject, f"git+{repository}@{commit}") for commit, subject in pairs]
