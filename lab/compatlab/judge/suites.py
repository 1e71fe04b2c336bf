"""Reads the reports of pytest, unittest and doctest: which tests failed, and why."""

import re
from collections.abc import Iterator
from itertools import takewhile

from compatlab.judge.normalise import Cause, joined, message, verbatim
from compatlab.judge.scripts import Scripts
from compatlab.judge.tracebacks import (
    CHAINED,
    EXCEPTION,
    Frame,
    Raised,
    describe,
    exceptions,
    raised_from,
)

PYTEST_PART = re.compile(r"=+ (.+) =+$")
PYTEST_TEST = re.compile(r"_+ (?!_ )(?:ERROR at \w+ of |ERROR collecting )?(.+?) _+$")
PYTEST_CAPTURED = re.compile(r"-+ Captured .+ -+$")

_PYTEST_PLACE = re.compile(r"(\S+\.py):(\d{1,9}):(?: in (\S+)| [\w.]+)?$")
_PYTEST_SUMMARY = re.compile(r"(?:FAILED|ERROR) [^\s:]+\.py::(.+?)(?: - (.*))?$")
_UNITTEST = re.compile(r"(?:FAIL|ERROR): (\S+) \(\S+\)(.*)")
SUITE_END = re.compile(r"Ran \d+ tests? in |[= ]*\d+ (?:failed|errors?)\b.* in \d|\*{3}Test Failed")
_DOCTEST = "Failed example:"


def failed_tests(lines: list[str], scripts: Scripts) -> list[Cause]:
    """One cause for each test that failed, in an order that does not depend on the run's."""
    failures = [*_pytest(lines, scripts), *_unittest(lines, scripts), *_doctest(lines)]
    listed = list(_summary(lines))
    fullest = listed if len(listed) > len(failures) else failures
    return sorted({each.signature: each for each in fullest}.values())


def _in_test(cause: Cause | None, test: str) -> Cause:
    place = f"in {test}"
    if cause and cause.signature.endswith(f"; {place}"):
        return cause
    return joined(cause or verbatim("failed"), verbatim(place))


def _pytest(lines: list[str], scripts: Scripts) -> Iterator[Cause]:
    reports: list[tuple[str, list[str]]] = []
    among_failures = collecting = False
    for line in lines:
        if part := PYTEST_PART.match(line):
            among_failures, collecting = part[1] in ("FAILURES", "ERRORS"), False
        elif among_failures and (test := PYTEST_TEST.match(line)):
            reports.append((test[1], []))
            collecting = True
        elif PYTEST_CAPTURED.match(line):
            collecting = False
        elif collecting:
            reports[-1][1].append(line)
    for name, report in reports:
        yield _in_test(pytest_cause(report, scripts), name)


def pytest_cause(report: list[str], scripts: Scripts) -> Cause | None:
    """The cause in the report of one failed test."""
    links = [index for index, line in enumerate(report) if line.startswith(CHAINED)]
    last = _pytest_exception(report[links[-1] :] if links else report)
    if last:
        root = _pytest_exception(report[: links[0]]) if links else None
        return describe(last._replace(root=root), scripts)
    if native := exceptions(report):  # --tb=native, and every exception group
        return describe(native[-1], scripts)
    said = [line for line in report if line.startswith("E ")] or [*filter(None, report)]
    return message(said[0].removeprefix("E ")) if said else None


def _pytest_exception(report: list[str]) -> Raised | None:
    """The long style gives a frame's place after its source, and the short style before it."""
    frames: list[Frame] = []
    marked = ""
    for line, following in zip(report, [*report[1:], ""], strict=False):
        if line.startswith(">"):
            marked = line[1:].strip()
        elif place := _PYTEST_PLACE.match(line):
            source = following.strip() if place[3] else marked
            frames.append(Frame(place[1], int(place[2]), place[3] or "", source))
    said = [line[1:].strip() for line in report if line == "E" or line.startswith("E ")]
    for index, line in enumerate(said):
        if line.startswith("assert "):
            return Raised("AssertionError", [line], frames)
        found = EXCEPTION.match(line)
        if found and (found[2] or index == 0):
            return raised_from(found, said[index + 1 :], frames)
    return None


def _summary(lines: list[str]) -> Iterator[Cause]:
    """With `--tb=no` or `--tb=line`, only pytest's summary names the tests."""
    starts = [index for index, line in enumerate(lines) if " short test summary info " in line]
    for line in lines[starts[-1] :] if starts else ():
        if found := _PYTEST_SUMMARY.match(line):
            yield _in_test(message(found[2]) if found[2] else None, found[1].replace("::", "."))


def _unittest(lines: list[str], scripts: Scripts) -> Iterator[Cause]:
    starts = [index for index, line in enumerate(lines) if line == "=" * 70]
    for start, end in zip(starts, [*starts[1:], len(lines)], strict=False):
        report = lines[start + 1 : end]
        if report and (test := _UNITTEST.match(report[0])):
            ends = [index for index, line in enumerate(report) if line == "-" * 70][1:]
            raised = exceptions(report[: ends[0]] if ends else report)
            yield _in_test(describe(raised[-1], scripts) if raised else None, test[1] + test[2])


def _doctest(lines: list[str]) -> Iterator[Cause]:
    for index, line in enumerate(lines):
        if line == _DOCTEST:
            source = takewhile(lambda each: each.startswith(" "), lines[index + 1 : index + 20])
            yield verbatim(" ".join([_DOCTEST, *source]))
