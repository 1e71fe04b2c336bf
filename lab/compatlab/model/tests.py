"""The outcome of each test of a suite, and the form in which a store keeps them all.

A cell's ids are sorted and cut into parts, at places that the ids themselves decide. Each part is
named by its content. So cells and runs share their parts, and a new test changes only one.
"""

import re
import zlib
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from enum import StrEnum
from itertools import chain, takewhile

import msgspec
from msgspec.structs import replace

from compatlab.model.result import FailedTest, FormerFailure, Result, content_name
from compatlab.model.status import SURPRISES, Status

PART = "tests/"
"""Starts the name of a part among the texts that travel with a result; the others are logs."""
SESSION = "(session)"
"""The id of a failure that no test is to blame for, such as a crash at exit."""
OVERLAY = "+"
"""Joins the names of several runs' outcomes, oldest first, into the name of their `overlay`."""
_POSITION = re.compile(r"\[#\d+\]$")
"""Ends the id of a test whose own id changes from process to process."""
_IDS_IN_A_PART = 1024
"""On average."""
_HEADING = re.compile(r"^_{8} (.+) _{8}$", re.MULTILINE)
_LEVEL = re.compile("::|/")


class Ended(StrEnum):
    """How one test ended. Each value is its letter in the store."""

    PASSED = "."
    XPASSED = "X"
    SKIPPED = "s"
    XFAILED = "x"
    FAILED = "F"
    ERROR = "E"
    """In its set-up or tear-down, or a file or class that could not be collected."""
    CRASHED = "C"
    TIMED_OUT = "T"
    FLAKY = "R"
    """It failed, and passed when it was repeated."""
    NOT_RUN = "-"
    """It was collected, but pytest ended before it. It is in none of the counts."""


PASSING = frozenset({Ended.PASSED, Ended.XPASSED})
SKIPPING = frozenset({Ended.SKIPPED, Ended.XFAILED})
FAILING_TEST = frozenset(Ended) - PASSING - SKIPPING - {Ended.NOT_RUN}
_BY_LETTER = {each.value: each for each in Ended}
_LETTERS = re.compile(f"[{re.escape(''.join(Ended))}]+")


class State(StrEnum):
    """What one result says of one test. The first five are spelt as a cell's status is."""

    PASS = "pass"
    FAIL = "fail"
    CRASH = "crash"
    TIMEOUT = "timeout"
    FLAKY = "flaky"
    SKIPPED = "skipped"
    ABSENT = "absent"
    """The suite has no such test."""
    NOT_RUN = "not run"
    """Its file could not be collected, or pytest ended before it."""
    UNKNOWN = "unknown"
    """It did not fail, and the store has lost the other outcomes."""


FAILED_STATES = frozenset({State.FAIL, State.CRASH, State.TIMEOUT, State.FLAKY})


def is_of_session(test: str) -> bool:
    """Whether a failure's id stands for the whole of pytest's run, as that of a conftest does."""
    return test == SESSION or test.rpartition("/")[2] == "conftest.py"


def counts_of(outcomes: Mapping[str, Ended]) -> dict[str, int]:
    """Return a result's `test_counts`."""
    seen = Counter(outcomes.values())
    kinds = {"passed": PASSING, "failed": FAILING_TEST, "skipped": SKIPPING}
    return {name: sum(seen[each] for each in kind) for name, kind in kinds.items()}


def pack(outcomes: Mapping[str, Ended]) -> tuple[str, dict[str, str]]:
    """Return a result's `tests`, and the texts to store with it by their names."""
    texts: dict[str, str] = {}

    def keep(content: object) -> str:
        encoded = msgspec.json.encode(content)
        texts[PART + content_name(encoded)] = encoded.decode()
        return content_name(encoded)

    parts: list[list[str]] = [[]]
    for test in sorted(outcomes):
        parts[-1].append(test)
        if zlib.crc32(test.encode()) % _IDS_IN_A_PART == 0:
            parts.append([])
    table = [(keep(ids), "".join(outcomes[test] for test in ids)) for ids in parts if ids]
    return keep(table), texts


class Outcomes(Mapping[str, Ended]):
    """What `pack` was given, in the order of the ids. It shares its lists with other cells'."""

    def __init__(self, parts: Sequence[tuple[Sequence[str], str]]) -> None:
        self.parts = parts
        """Sorted ids, with a letter for each."""
        self._firsts = [ids[0] for ids, _ in parts]

    @classmethod
    def of(cls, outcomes: Mapping[str, Ended]) -> "Outcomes":
        if isinstance(outcomes, Outcomes):
            return outcomes
        ids = sorted(outcomes)
        return cls([(ids, "".join(map(outcomes.__getitem__, ids)))] if ids else [])

    def __getitem__(self, test: str) -> Ended:
        if at := bisect_right(self._firsts, test):
            ids, letters = self.parts[at - 1]
            if ids[place := bisect_right(ids, test) - 1] == test:
                return _BY_LETTER[letters[place]]
        raise KeyError(test)

    def __iter__(self) -> Iterator[str]:
        return chain.from_iterable(ids for ids, _ in self.parts)

    def __len__(self) -> int:
        return sum(len(ids) for ids, _ in self.parts)

    def starting(self, start: str) -> Iterator[str]:
        """Yield the ids that start so."""
        at = max(bisect_right(self._firsts, start) - 1, 0)
        following = (
            ids[place]
            for ids, _ in self.parts[at:]
            for place in range(bisect_left(ids, start), len(ids))
        )
        return takewhile(lambda test: test.startswith(start), following)

    def differing(self, other: "Outcomes") -> set[str]:
        """Return the tests that ended differently in `other`, or that only one of the two has."""

        def own(one: Outcomes, two: Outcomes) -> set[tuple[str, str]]:
            theirs = dict(zip(two._firsts, two.parts, strict=True))
            parts = (part for part in one.parts if theirs.get(part[0][0]) != part)
            return {pair for part in parts for pair in zip(*part, strict=True)}

        return {test for test, _ in own(self, other) ^ own(other, self)}


def unpack(
    name: str, read: Callable[[str], str | None], seen: dict[str, list[str]] | None = None
) -> Outcomes | None:
    """Return what `pack` was given, or None if `read` lacks a part. `seen` keeps lists of ids."""
    seen, parts = {} if seen is None else seen, []
    try:
        for part, letters in msgspec.json.decode(read(name) or "", type=list[tuple[str, str]]):
            if part not in seen:
                seen[part] = msgspec.json.decode(read(part) or "", type=list[str])
            if len(seen[part]) != len(letters) or not _LETTERS.fullmatch(letters):
                return None
            parts.append((seen[part], letters))
    except msgspec.DecodeError:
        return None
    return Outcomes(parts)


def overlay(old: Outcomes, new: Outcomes) -> Outcomes:
    """Return the outcomes of `new`, with those of `old` for the tests that it did not run."""
    ran = {test: ended for test, ended in new.items() if ended is not Ended.NOT_RUN}
    # A file that could not be collected has since been. A crash at exit may need any test.
    kept = {
        test: ended
        for test, ended in old.items()
        if test == SESSION or state_of(test, {}, new) in (State.ABSENT, State.NOT_RUN)
    }
    return Outcomes.of({**new, **kept, **ran})


def is_suite(result: Result) -> bool:
    """Whether the result tells which of a suite's tests failed."""
    counts = result.test_counts or {}
    return any(counts.values()) and bool(counts.get("failed")) == bool(result.failed_tests)


def without_tests(result: Result) -> Result:
    """Return the result of the cell itself, which passes if only its tests failed."""
    if result.test_counts is None:
        return result
    status = Status.PASS if result.failed_tests else result.status
    return replace(result, status=status, test_counts=None, failed_tests=())


def failures_of(result: Result) -> dict[str, FailedTest]:
    return {each.id: each for each in result.failed_tests}


def surprising_tests(result: Result) -> list[FailedTest | FormerFailure]:
    """Return the tests of a result that did not go as its known failures say."""
    failed = [each for each in result.failed_tests if each.verdict in SURPRISES]
    return [*failed, *result.no_longer_failing]


def state_of(test: str, failures: Mapping[str, FailedTest], outcomes: Outcomes | None) -> State:
    """Return what a suite's result says of a test, or of a file that once failed to be collected.

    `outcomes` is None if the store has lost them.
    """
    if test in failures:
        return State(failures[test].status)
    if outcomes is None:
        return State.UNKNOWN
    if ended := outcomes.get(test):
        if ended in PASSING:
            return State.PASS
        return State.SKIPPED if ended in SKIPPING else State.NOT_RUN
    if any(test[: found.start()] in failures for found in _LEVEL.finditer(test)):
        return State.NOT_RUN
    if len(outcomes) == len(failures) and any(map(is_of_session, failures)):
        return State.NOT_RUN  # pytest did not come as far as any test
    if is_of_session(test):
        return State.PASS
    if position := _POSITION.search(test):  # had it failed here, it would have this id
        siblings = {outcomes[each] for each in outcomes.starting(f"{test[: position.start()]}[")}
        if siblings & (PASSING | SKIPPING):
            return State.PASS if siblings & PASSING else State.SKIPPED
    collected = any(outcomes.starting(f"{test}::")) or any(outcomes.starting(f"{test}/"))
    return State.PASS if collected else State.ABSENT


def heading(test: str) -> str:
    """Return the line that starts a failed test's report in a suite's log."""
    return f"{'_' * 8} {test} {'_' * 8}"


def reports_in(log: str) -> dict[str, str]:
    """Return the report of each failed test that a suite's log has room for."""
    _, *rest = _HEADING.split(log)
    return {test: text.strip("\n") for test, text in zip(rest[::2], rest[1::2], strict=True)}
