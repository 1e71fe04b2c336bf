"""Runs the commands of a CMake or cargo project, one after another, in a cell's folder."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from msgspec.structs import replace

from compatlab.agent_client import Journal
from compatlab.errors import LabError
from compatlab.model.case import File, Subject
from compatlab.model.outcome import Outcome
from compatlab.model.tests import Ended

BUILD_JOBS = str(max(2, (os.cpu_count() or 1) // 2))
"""For each cell, of which several build side by side."""

_OUTPUT = ".compatlab-journal"
_BUILD_SECONDS, _BUILD_MEMORY = 3600.0, 16 << 30


class Finished(NamedTuple):
    test: str
    ended: Ended
    outcome: Outcome = Outcome()
    """How a test that failed ended. For one that was skipped, the output is the reason."""


@dataclass(kw_only=True)
class Shell:
    subject: Subject
    files: Mapping[str, File]
    variables: Mapping[str, str]
    """Those of the cell's axes."""
    measured: Mapping[str, str]
    start: Callable[[Journal | None, Subject], Outcome]
    """Runs a subject's command within its limits."""
    clean: Callable[[str], str]
    echo: Callable[[bytes], None] | None
    seconds: float = 0.0
    """The time that all commands have taken."""

    def run(self, argv: Sequence[str]) -> Outcome:
        """Run a command within the limits of one test."""
        return self._run(argv, None, self.subject)

    def read(self, argv: Sequence[str], grace: float = 0) -> tuple[Outcome, str]:
        """Also return the whole standard output, unscrubbed. Each line renews the time limit."""
        return self._read(argv, replace(self.subject, timeout=self.subject.timeout + grace))

    def build(self, argv: Sequence[str]) -> tuple[Outcome, str]:
        """As `read`, within the wider limits of a build. Raises `LabError` if it reaches one."""
        memory = max(self.subject.memory, _BUILD_MEMORY)
        outcome, text = self._read(
            argv, replace(self.subject, timeout=_BUILD_SECONDS, memory=memory)
        )
        if outcome.stopped or outcome.signal:
            cause = outcome.signal or f"the lab's {outcome.stopped} limit"
            raise LabError(f"the project's build was ended by {cause}")
        return outcome, text

    def show(self, text: str) -> None:
        """Pass output on to a user who is watching, as with `repro`."""
        if self.echo:
            self.echo(text.encode())

    def _read(self, argv: Sequence[str], limits: Subject) -> tuple[Outcome, str]:
        written = bytearray()
        redirected = ["sh", "-c", f'exec "$@" >> {_OUTPUT}', "sh", *argv]
        outcome = self._run(redirected, Journal(_OUTPUT, "", written.extend), limits)
        return outcome, written.decode(errors="replace")

    def _run(self, argv: Sequence[str], journal: Journal | None, limits: Subject) -> Outcome:
        outcome = self.start(journal, replace(limits, command=tuple(argv), args=(), suite=None))
        self.seconds += outcome.seconds
        return outcome
