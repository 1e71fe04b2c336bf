from datetime import UTC, datetime

import pytest

from compatlab.judge import Origin, exit_code, judge
from compatlab.model.case import Case, Known, Subject
from compatlab.model.cell import make_cell
from compatlab.model.outcome import Blocked, Environment, Outcome, Trial
from compatlab.model.status import Evidence, Reason, Status

PASS = Outcome(exit_code=0)
BOOM = Outcome(exit_code=1, output="boom", hits={"bo+m": "boom"})
OTHER = Outcome(exit_code=1, output="something else")
SEGV = Outcome(signal="SIGSEGV")
DECLINE = Outcome(exit_code=77, output="no bf16 here")
KNOWN = Known(when={"cc": ("clang<15",)}, status=Status.FAIL, matches="bo+m", reason="old clang")


def place(cc="clang-14.0.6", evidence=Evidence.NATIVE):
    return Environment(path=(), measured={"cc": cc}, identity="", evidence=evidence)


def judged(*attempts, known=(), places=None, steps=({},), blocked=None):
    case = Case(name="c", title="", subjects={"s": Subject(name="s", steps=steps)}, known=known)
    runs = tuple(each if isinstance(each, tuple) else (each,) for each in attempts)
    trial = Trial(environments=places or (place(),), attempts=runs, blocked=blocked)
    origin = Origin("run", "host", datetime.now(UTC))
    return judge(make_cell("c", "s", {"cc": "system"}), case, trial, origin).result


@pytest.mark.parametrize(
    ("outcome", "known", "status", "verdict"),
    [
        (PASS, (), "pass", "expected"),
        (BOOM, (), "fail", "unexpected"),
        (DECLINE, (), "unsupported", "expected"),
        (BOOM, (KNOWN,), "fail", "expected"),
        (OTHER, (KNOWN,), "fail", "changed"),
        (SEGV, (KNOWN,), "crash", "changed"),
        (DECLINE, (KNOWN,), "unsupported", "changed"),
        (PASS, (KNOWN,), "pass", "fixed"),
        (SEGV, (KNOWN, Known(matches="SIGSEGV")), "crash", "expected"),
        (BOOM, (Known(subject="another"),), "fail", "unexpected"),
        (BOOM, (Known(when={"cc": ("clang>=15",)}),), "fail", "unexpected"),
        (BOOM, (Known(when={"evidence": ("emulated",)}),), "fail", "unexpected"),
        (PASS, (Known(status=Status.FLAKY),), "pass", "expected"),
    ],
)
def test_status_and_verdict(outcome, known, status, verdict):
    result = judged(outcome, known=known)
    assert (result.status, result.verdict) == (status, verdict)
    assert (result.signature is None) == (status == "pass")


def test_attempts_that_disagree_are_flaky_and_counted():
    result = judged(PASS, BOOM, PASS, known=(KNOWN,))
    assert (result.status, result.failures, result.attempts) == ("flaky", 1, 3)
    assert (result.signature, result.verdict) == ("boom", "changed")


def test_a_second_run_bug_is_not_flaky_and_names_its_run():
    steps = ({"cc": "clang-19"}, {})
    places = (place("clang-19.1.7", Evidence.EMULATED), place())
    result = judged((PASS, BOOM), (PASS, BOOM), known=(KNOWN,), places=places, steps=steps)
    assert (result.status, result.failed_run, result.verdict) == ("fail", 2, "expected")
    assert [step.measured["cc"] for step in result.runs] == ["clang-19.1.7", "clang-14.0.6"]
    assert (result.measured["cc"], result.evidence) == ("clang-14.0.6", "emulated")


def test_exit_codes():
    absent = Blocked(status=Status.UNAVAILABLE, reason=Reason.NO_WHEEL, summary="no wheel")
    unavailable = judged(blocked=absent, known=(Known(),))
    error = judged(blocked=Blocked(status=Status.ERROR, summary="oops"))
    passed, failed, declined = judged(PASS), judged(BOOM), judged(DECLINE)
    assert (unavailable.verdict, unavailable.evidence) == ("unknown", None)
    assert exit_code([passed, declined]) == 0
    assert exit_code([passed, unavailable], [Reason.NO_WHEEL]) == 0
    assert exit_code([failed, error]) == 1
    assert exit_code([passed, unavailable], [Reason.NETWORK]) == 3
    assert exit_code([passed, error], list(Reason)) == 3
    assert exit_code([declined, unavailable], list(Reason)) == exit_code([]) == 3
