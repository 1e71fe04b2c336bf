"""The outcome of each test of a suite, and the form in which a store keeps them all.

A cell's ids are sorted and cut into parts, at places that the ids themselves decide. Each part is
named by its content. So cells and runs share their parts, and a new test changes only one.
"""

import re
import zlib
from collections import Counter
from collections.abc import Callable, Mapping
from enum import StrEnum

import msgspec

from compatlab.model.result import content_name

PART = "tests/"
"""Starts the name of a part among the texts that travel with a result; the others are logs."""
_IDS_IN_A_PART = 1024
"""On average."""
_HEADING = re.compile(r"^_{8} (.+) _{8}$", re.MULTILINE)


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


def unpack(name: str, read: Callable[[str], str | None]) -> dict[str, Ended] | None:
    """Return what `pack` was given, or None if `read` lacks a part."""
    letters = {each.value: each for each in Ended}
    outcomes: dict[str, Ended] = {}
    try:
        for part, ended in msgspec.json.decode(read(name) or "", type=list[tuple[str, str]]):
            ids = msgspec.json.decode(read(part) or "", type=list[str])
            outcomes.update(zip(ids, map(letters.__getitem__, ended), strict=True))
    except (msgspec.DecodeError, KeyError, ValueError):
        return None
    return outcomes


def heading(test: str) -> str:
    """Return the line that starts a failed test's report in a suite's log."""
    return f"{'_' * 8} {test} {'_' * 8}"


def reports_in(log: str) -> dict[str, str]:
    """Return the report of each failed test that a suite's log has room for."""
    _, *rest = _HEADING.split(log)
    return {test: text.strip("\n") for test, text in zip(rest[::2], rest[1::2], strict=True)}
