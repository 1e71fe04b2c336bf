"""Looks up and checks out commits of the git repositories that axes name."""

import re
import weakref
from contextlib import ExitStack
from pathlib import Path

from compatlab import git
from compatlab.files import temporary_folder
from compatlab.git.clone import Clone, explained, is_partial
from compatlab.memo import Memo
from compatlab.model.availability import Unavailable
from compatlab.model.cell import without_credentials
from compatlab.model.status import Reason
from compatlab.packages.network import Announce
from compatlab.packages.urls import local_path, split_git_url


class Repositories:
    def __init__(self, announce: Announce) -> None:
        self._announce = announce
        self._pinned: Memo[str, str] = Memo()
        self._clones: Memo[str, Clone] = Memo()
        self._cloned: set[str] = set()
        self._checkouts: Memo[str, Path] = Memo()
        self._folders = ExitStack()
        weakref.finalize(self, self._folders.close)

    def pin(self, url: str) -> str:
        """Returns the URL with the commit that its ref names now. Raises `Unavailable`."""
        return self._pinned.get(url, lambda: _pin(url))

    def clone(self, url: str) -> Clone:
        """Returns a private clone, which lasts as long as this object. Raises `Unavailable`."""
        repository = split_git_url(url).repository
        public = without_credentials(repository)

        def make() -> Clone:
            folder = self._folders.enter_context(temporary_folder("clone"))
            with self._announce(f"reading the history of {public}"):
                made = Clone(local_path(repository) or repository, folder)
            self._cloned.add(public)
            return made

        return self._clones.get(public, make)

    def own_checkout(self, url: str) -> Path | None:
        """Returns a checkout of a pinned URL, or None where uv may fetch it.

        uv cannot fetch from a partial clone, nor the commits that only a private clone has.
        """
        repository, commit, _ = split_git_url(url)
        folder = local_path(repository)
        if without_credentials(repository) not in self._cloned and not is_partial(folder):
            return None

        def check_out() -> Path:
            clone = self.clone(url)
            tree = clone.new_folder()
            clone.check_out(clone.commit_of(commit or "HEAD"), tree)
            return tree

        return self._checkouts.get(url, check_out)


def _pin(url: str) -> str:
    repository, ref, fragment = split_git_url(url)
    if not re.fullmatch("[0-9a-f]{40}", ref or ""):
        names = [ref, f"{ref}^{{}}"] if ref else ["HEAD"]
        with explained(repository):
            refs = git.run("ls-remote", "--", repository, *names).splitlines()
        listed = dict(line.split()[::-1] for line in refs)
        order = [f"refs/tags/{ref}^{{}}", f"refs/tags/{ref}", f"refs/heads/{ref}", names[0]]
        commit = next((listed[name] for name in order if name in listed), None)
        if not commit and not re.fullmatch("[0-9a-f]{4,39}", ref or ""):
            summary = f"{without_credentials(repository)} has no branch or tag {ref or 'HEAD'}"
            raise Unavailable(Reason.NO_RELEASE, summary)
        ref = commit or ref
    return f"git+{repository}@{ref}{fragment}"
