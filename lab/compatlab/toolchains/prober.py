"""Runs the small commands that measure an interpreter or a compiler, on any machine."""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from compatlab import host
from compatlab.cache import Cache
from compatlab.memo import Memo
from compatlab.model.case import File, digest

PROBE_SECONDS = 120


class Probe(NamedTuple):
    argv: Sequence[str]
    files: Mapping[str, File] = {}
    """If there are any, the command runs in a new folder that holds them."""
    variables: Mapping[str, str] = {}


class Answer(NamedTuple):
    ok: bool
    output: str
    """Standard output and error together, or why the command did not start."""

    @property
    def last_line(self) -> str:
        return self.output.strip().rpartition("\n")[2]


class Prober:
    """Runs each probe once. On the host, answers can also be kept on disk between runs."""

    def __init__(self, run: Callable[[Probe], Answer], cache: Cache | None = None) -> None:
        """`run` starts a command on the machine. Only the host's prober gets a `cache`."""
        self._run = run
        self._cache = cache
        self._answers: Memo[str, Answer] = Memo()

    def ask(self, probe: Probe, depends_on: Sequence[str] = ()) -> Answer:
        """Return what a command prints.

        `depends_on` lists the programs that decide the answer. A success is then reused by later
        runs, until one of those files changes.
        """
        return self._answers.get(digest(probe), lambda: self._recall_or_run(probe, depends_on))

    def real_binary(self, program: str) -> str | None:
        """Return the file behind a program of the host, for `depends_on`.

        None for a script, which may start something else tomorrow, and on other machines.
        """
        with contextlib.suppress(OSError):
            if self._cache and host.is_binary(program):
                return host.stamp(program)[0]
        return None

    def _recall_or_run(self, probe: Probe, depends_on: Sequence[str]) -> Answer:
        if not (self._cache and depends_on):
            return self._run(probe)
        try:
            key = ("probe", probe, [host.stamp(program) for program in depends_on])
        except OSError as error:
            return Answer(False, str(error))
        if isinstance(output := self._cache.recall(key), str):
            return Answer(True, output)
        answer = self._run(probe)
        if answer.ok:
            self._cache.remember(key, answer.output)
        return answer
