"""Judges a suite's cell by its tests: each one's signature, and the status and log of the whole."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from compatlab.judge.cause import lines_of, shortened
from compatlab.judge.diagnostics import diagnostic
from compatlab.judge.normalise import message, without_places
from compatlab.judge.observation import errors_in
from compatlab.judge.scripts import Scripts
from compatlab.judge.signature import frames, signature_of
from compatlab.judge.suites import pytest_cause
from compatlab.model.outcome import Outcome, SuiteOutcome
from compatlab.model.result import FailedTest, Result, Step, content_name
from compatlab.model.status import Status
from compatlab.model.tests import (
    FAILING_TEST,
    PASSING,
    SESSION,
    Ended,
    counts_of,
    heading,
    pack,
)

_STATUSES = {
    Ended.CRASHED: Status.CRASH,
    Ended.TIMED_OUT: Status.TIMEOUT,
    Ended.FLAKY: Status.FLAKY,
}
_WORST_FIRST = (Status.CRASH, Status.TIMEOUT, Status.FAIL, Status.FLAKY)
_LOG_SIZE = 64 << 10
"""Once the log is this long, only a report with a new signature is added, up to twice that."""
_REPORT_SIZE = 12_000
_CAPTURED = re.compile(r"^--- Captured .+ ---$", re.MULTILINE)
_ADDRESS = re.compile(r"(?:(?<=at )|(?<=hread ))0x[0-9a-f]{6,}")
_FAILED_CHECK = re.compile(
    r"\S:\d+: (?:Failure|FAILED:|(?:FATAL )?ERROR:)\s+(.+(?:\n  +\S.*){0,4})"
)
"""How GoogleTest, Catch2 and doctest report one. Their last lines only count the failures."""
_MOST_REASONS = 10
_GIT = re.compile(r"""(?i)not a git repos|GitRepository|["']git["' ]|\.git\b""")
_NO_GIT = (
    "a failing test speaks of git: tests run in a copy of the project, without .git and without "
    "the files that git ignores; skip such a test where .git is absent"
)


def merged(attempts: Sequence[SuiteOutcome]) -> SuiteOutcome:
    """Return one outcome for several runs of a suite. A test that went both ways is flaky."""
    ended: dict[str, Ended] = {}
    failures: dict[str, Outcome] = {}
    for attempt in reversed(attempts):
        ended |= {test: it for test, it in attempt.ended.items() if it is not Ended.NOT_RUN}
        failures |= attempt.failures
    for test in failures:
        seen = [attempt.ended.get(test, Ended.PASSED) for attempt in attempts]
        flaky = Ended.FLAKY in seen or not PASSING.isdisjoint(seen)
        ended[test] = Ended.FLAKY if flaky else next(it for it in seen if it in FAILING_TEST)
    repeats = sum(attempt.repeats + 1 for attempt in attempts) - 1
    return replace(attempts[0], ended=attempts[0].ended | ended, failures=failures, repeats=repeats)


def _libraries(report: str) -> tuple[str, ...]:
    """Return each library in a report's tracebacks once, apart from the test runner."""
    inward = [name for error in errors_in(report) for name in error.libraries]
    outward = dict.fromkeys(it for it in reversed(inward) if it not in ("_pytest", "pluggy"))
    return tuple(reversed(outward))


def with_tests(
    result: Result, attempts: Sequence[Outcome], scripts: Scripts, logs: dict[str, str]
) -> tuple[Result, Mapping[str, Ended]]:
    """Return the result of a suite's runs, without its verdicts, and how each test ended."""
    suite, process = merged([each.suite for each in attempts if each.suite]), attempts[0]
    failed = tuple(
        FailedTest(
            id=test,
            signature=_signature(suite.ended[test], outcome, scripts)
            if suite.runner == "pytest"
            else _native_signature(test, outcome),
            status=_STATUSES.get(suite.ended[test], Status.FAIL),
            libraries=_libraries(outcome.output),
        )
        for test, outcome in sorted(suite.failures.items())
    )
    counts = counts_of(suite.ended)
    not_run = [*suite.ended.values()].count(Ended.NOT_RUN)
    status, signature = status_of_tests(failed, counts, not_run)
    summary = ", ".join(f"{count:,} {name}" for name, count in counts.items())
    log = _log(summary, failed, suite.failures)
    name, texts = pack(suite.ended)
    logs |= texts | {content_name(log.encode()): log}
    step = Step(
        status=Status.FAIL if status is Status.FLAKY else status,
        seconds=round(process.seconds, 3),
        exit_code=process.exit_code,
        signal=process.signal,
        log=content_name(log.encode()),
    )
    notes = list(suite.notes)
    if not_run and failed:
        notes.append(f"{suite.runner} ended before it ran {not_run:,} of the tests")
    if any(_GIT.search(each.output) for each in suite.failures.values()):
        notes.append(_NO_GIT)
    reasons = Counter(shortened(without_places(each)) for each in suite.skip_reasons.values())
    result = replace(
        result,
        status=status,
        signature=signature,
        detail=f"tests: {summary}" if failed else None,
        phase="run" if failed else None,
        failed_run=1 if failed else None,
        runs=(step,),
        attempts=len(attempts) + (status is Status.FLAKY and len(attempts) == 1),
        failures=sum(bool(each.suite and each.suite.failures) for each in attempts),
        seconds=round(sum(each.seconds for each in attempts), 3),
        notes=(*result.notes, *notes),
        confirmed=bool(failed and suite.repeats),
        caveats=tuple(f"{path} gave no test" for path in suite.empty),
        test_counts=counts,
        skip_reasons=dict(reasons.most_common(_MOST_REASONS)),
        failed_tests=failed,
        tests=name,
        test_repeats=suite.repeats if failed else 0,
    )
    return result, suite.ended


def status_of_tests(
    failed: Sequence[FailedTest], counts: Mapping[str, int], not_run: int
) -> tuple[Status, str | None]:
    """Return the worst status of the tests, and the commonest signature among those with it."""
    for status in _WORST_FIRST:
        if signatures := Counter(each.signature for each in failed if each.status is status):
            return status, signatures.most_common(1)[0][0]
    if not_run:
        return Status.ERROR, f"pytest ended before it ran {not_run:,} of the tests"
    if counts["passed"]:
        return Status.PASS, None
    if counts["skipped"]:
        return Status.UNSUPPORTED, "every test was skipped"
    return Status.UNSUPPORTED, "the test does not exist here"  # a whole suite's is an error


def _signature(ended: Ended, outcome: Outcome, scripts: Scripts) -> str:
    if outcome.signal or outcome.stopped:
        return signature_of(outcome, None, scripts)
    if ended is Ended.CRASHED:
        said = re.search(r"^!+ (?:_pytest\.outcomes\.)?(.+?) !+$", outcome.output, re.MULTILINE)
        how = message(said[1]).signature if said else f"exit status {outcome.exit_code}"
        return shortened(f"ended pytest: {how}")
    report = _CAPTURED.split(outcome.output)[0]
    if outcome.seconds:  # the output of a whole process, which no test is to blame for
        report = re.sub(r"(?m)^INTERNALERROR> ?", "", report)
        if said := re.search(r"(?m)^(?:FAIL|ERROR):? .+", report):
            return shortened(message(said[0]).signature)
        if not re.search(r"(?m)^E {3}", report):
            return signature_of(replace(outcome, output=report), None, scripts)
    cause = pytest_cause(lines_of(report), scripts)
    return shortened(cause.signature) if cause and cause.signature else "failed"


def _native_signature(test: str, outcome: Outcome) -> str:
    """Return the signature of a program's failure. Unless it gave a reason, that names the test."""
    lines = lines_of(outcome.output)
    reason = not outcome.stopped and diagnostic(lines)
    if reason and outcome.signal in (None, "SIGABRT"):
        return signature_of(outcome, None)
    said = signature_of(outcome, None)
    if outcome.exit_code and (check := _FAILED_CHECK.search(outcome.output)):
        said = message(" ".join(check[1].split())).signature
    return shortened(f"{said}; in {test}")


def _log(summary: str, failed: Sequence[FailedTest], failures: Mapping[str, Outcome]) -> str:
    """Return the failed tests' reports. Without times and addresses, equal runs share one log."""
    firsts = {each.signature: each.id for each in reversed(failed)}
    reports: dict[str, str] = {}
    size = 0
    for test in sorted(failed, key=lambda each: firsts[each.signature] != each.id):
        if size < _LOG_SIZE * (2 if firsts[test.signature] == test.id else 1):
            reports[test.id] = _ADDRESS.sub("0x", _report(test.id, failures[test.id]))
            size += len(reports[test.id])
    lines = [f"{heading(test)}\n{report}\n" for test, report in sorted(reports.items())]
    if len(reports) < len(failed):
        summary += f"; the log has room for {len(reports):,} of the failures"
    return "\n".join([summary, *lines]) if lines else f"{summary}\n"


def _report(test: str, outcome: Outcome) -> str:
    """Of a process that died, only the stack belongs to the test. The rest is about the others."""
    if test == SESSION or not frames(outcome.output):
        return outcome.output[-_REPORT_SIZE:].strip("\n")
    stack = [
        f'  File "{each.file}", line {each.line} in {each.function}'
        for each in frames(outcome.output)
        if not re.search(r"/(_pytest|pluggy)/|[./_]compatlab[-_]", each.file)
    ]
    what = {"time": "At the time limit", "memory": "At the memory limit"}.get(outcome.stopped or "")
    return "\n".join([f"{what or outcome.signal}, most recent call first:", *stack])
