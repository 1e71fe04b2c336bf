"""The lines of commits that a search follows, each commit a child of the one before."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from compatlab.git.clone import Clone
from compatlab.model.availability import Unavailable
from compatlab.model.status import Reason


class Commit(NamedTuple):
    id: str
    parents: tuple[str, ...]
    subject: str

    @property
    def label(self) -> str:
        return f"{self.id[:10]} {self.subject}".strip()


Line = list[Commit]


class History:
    def __init__(self, clone: Clone) -> None:
        self._clone = clone
        self._branches: dict[tuple[str, str], list[Line]] = {}
        self._commits: dict[str, Commit] = {}

    def commit(self, commit: str) -> Commit:
        return self._commits.get(commit) or self._log("-1", commit)[commit]

    def between(self, first: str, last: str) -> list[Line]:
        """Returns the line from one commit to a later one. Raises `Unavailable`.

        If `first` lies on a branch of its own, as a patch release may, there are two lines. Both
        begin where the branches part, and the first leads to `last`.
        """
        clone = self._clone
        start, end = clone.commit_of(first), clone.commit_of(last)
        if cut := clone.shallow_commits:
            apart = clone.git("rev-list", f"{start}...{end}").split()
            if cut.intersection(apart) and not clone.fetch() and not self._fork(start, end):
                summary = f"{clone.name} is shallow, and has no remote with the rest of its history"
                raise Unavailable(Reason.NO_RELEASE, summary)
        fork = self._fork(start, end)
        if not fork:
            raise Unavailable(Reason.NO_RELEASE, f"{first} and {last} have no common ancestor")
        if fork == end != start:
            summary = f"{first} is not an ancestor of {last}; write the older one first"
            raise Unavailable(Reason.NO_RELEASE, summary)
        return [self._line(fork, tip) for tip in (end, *([start] if fork != start else []))]

    def merged_into(self, parent: Commit, merge: Commit) -> list[Line]:
        """Returns each other branch of a merge, from where it parted from `parent`."""
        key = parent.id, merge.id
        if key not in self._branches:
            forks = {tip: self._fork(parent.id, tip) for tip in merge.parents}
            lines = [self._line(fork, tip) for tip, fork in forks.items() if fork not in ("", tip)]
            self._branches[key] = lines
        return self._branches[key]

    def changed_files(self, line: Sequence[Commit]) -> list[list[str]] | None:
        """Returns the files that each commit after the first changed. None if that takes long."""
        if (self._clone.filter or "").startswith("tree:"):
            return None
        pairs = "".join(f"{new.id} {old.id}\n" for old, new in pairwise(line))
        options = ("--stdin", "--always", "-r", "-z", "--name-only", "--no-renames")
        ids, changed = {each.id for each in line}, list[list[str]]()
        for word in self._clone.git("diff-tree", *options, stdin=pairs.encode()).split("\0")[:-1]:
            if word in ids:
                changed.append([])
            else:
                changed[-1].append(word)
        return changed

    def _fork(self, first: str, second: str) -> str:
        return self._clone.ask("merge-base", first, second)

    def _line(self, start: str, end: str) -> Line:
        """Follows first parents back from `end`, as far as those descend from `start`."""
        found = self._log("--ancestry-path", f"{start}..{end}") | self._log("-1", start)
        line = [found[end]]
        while line[-1].id != start:
            line.append(next(found[each] for each in line[-1].parents if each in found))
        return line[::-1]

    def _log(self, *which: str) -> dict[str, Commit]:
        printed = self._clone.git("log", "-z", "--encoding=UTF-8", "--format=%H %P\t%s", *which)
        commits = {}
        for row in printed.encode(errors="replace").decode().split("\0")[:-1]:
            ids, _, subject = row.partition("\t")
            own, *parents = ids.split()
            commits[own] = Commit(own, tuple(parents), subject)
        self._commits |= commits
        return commits
