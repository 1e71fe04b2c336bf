"""Runs the tests of a CMake or cargo project: the cell builds it, and then starts them.

Their outcomes are handed to `run_suite` as the events of a pytest journal, so that failing tests
are repeated as any others are.
"""

from collections.abc import Iterable
from typing import Protocol

import msgspec
from msgspec.structs import replace

from compatlab.agent_client import Journal
from compatlab.config.native import RUNNERS
from compatlab.execute.native.cargo import CargoTest
from compatlab.execute.native.ctest import CTest
from compatlab.execute.native.shell import Finished, Shell
from compatlab.execute.suite import run_suite
from compatlab.model.outcome import Outcome
from compatlab.model.tests import FAILING_TEST

__all__ = ["Shell", "run_native"]


class Harness(Protocol):
    """A project that has been built in a cell."""

    tests: list[str]
    """The ids of those that the subject's arguments choose."""
    notes: list[str]

    def run(self, tests: list[str]) -> Iterable[Finished]:
        """Run these tests once each."""


def run_native(shell: Shell) -> Outcome:
    """Return the outcome of every test. Raises `BuildFailed`, or `LabError` if there is no test."""
    suite = shell.subject.suite
    assert suite and suite.tool
    harness: Harness = CTest(shell) if suite.tool == "cmake" else CargoTest(shell)
    failures: dict[str, Outcome] = {}

    def start(journal: Journal) -> Outcome:
        def add(*event: object) -> None:
            journal.receive(msgspec.json.encode(event) + b"\n")

        tests = _chosen(harness.tests, set(msgspec.json.decode(journal.start)["only"]))
        add("collected", tests)
        before, code = shell.seconds, 0
        for test, ended, outcome in harness.run(tests) if tests else ():
            add("end", test, ended, outcome.output, "")
            if ended in FAILING_TEST:
                failures.setdefault(test, outcome)
                code = 1
        add("finished", code)
        return Outcome(exit_code=code, seconds=shell.seconds - before)

    whole = run_suite(suite, start, str)
    assert whole.suite
    tests = replace(
        whole.suite,
        failures={test: failures[test] for test in whole.suite.failures},
        runner=RUNNERS[suite.tool],
        notes=tuple(harness.notes),
    )
    return replace(whole, suite=tests)


def _chosen(tests: list[str], only: set[str]) -> list[str]:
    """Return the tests that are named, or that lie in a file or module which is. Else all."""
    starts = tuple(place + mark for place in only.difference(tests) for mark in ("::", "["))
    return [test for test in tests if not only or test in only or test.startswith(starts)]
