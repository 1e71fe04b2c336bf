from datetime import UTC, datetime

import pytest

from compatlab.judge import Origin, exit_code, judge, patterns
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


@pytest.mark.parametrize(("other", "status", "failures"), [(PASS, "pass", 0), (BOOM, "fail", 1)])
def test_an_attempt_that_declined_does_not_count(other, status, failures):
    result = judged(DECLINE, other)
    assert (result.status, result.failures, result.attempts) == (status, failures, 1)
    assert result.notes == ("1 of 2 attempts declined with exit 77 and do not count",)


def slower(times):
    return Outcome(exit_code=1, output=f"AssertionError: {times} times slower")


def test_the_real_numbers_stay_in_the_detail():
    result = judged(slower(11))
    assert result.signature == "AssertionError: <n> times slower"
    assert result.detail == "AssertionError: 11 times slower"


def traceback(source, last, hits=()):
    output = (
        f'Traceback (most recent call last):\n  File "a.py", line 1, in f\n    {source}\n{last}'
    )
    return Outcome(exit_code=1, output=output, hits=dict.fromkeys(hits, source))


def test_a_pattern_that_the_first_release_saved_still_matches():
    saved = Known(matches="OSError: .*: cannot open")
    outcome = traceback("load()", "OSError: /opt/libx.so: cannot open")
    assert judged(outcome, known=(saved,)).verdict == "expected"


@pytest.mark.parametrize(("matches", "verdict"), [("wrong", "changed"), ("trapz", "expected")])
def test_a_known_failure_is_not_matched_by_a_message_that_was_only_quoted(matches, verdict):
    outcome = traceback('assert np.trapz(x), "wrong shape"', "NameError: x", hits=[matches])
    assert judged(outcome, known=(Known(matches=matches),)).verdict == verdict


def raised(function, last):
    return f'Traceback (most recent call last):\n  File "a.py", line 1, in {function}\n{last}\n'


CLOSED = "ConnectionError: pool is closed"
LOGGED, UNRELATED = raised("get", CLOSED), raised("<module>", "TypeError: no len")
SAVED = Known(matches=patterns.pattern_of(CLOSED), reason=CLOSED)
BY_HAND = Known(matches="pool is closed")


@pytest.mark.parametrize(
    ("output", "entry", "verdict"),
    [
        (raised("<module>", CLOSED), SAVED, "expected"),
        (LOGGED + UNRELATED, SAVED, "changed"),
        (UNRELATED + LOGGED, SAVED, "changed"),
        (f"{CLOSED}\n{UNRELATED}", SAVED, "changed"),
        (LOGGED + UNRELATED, BY_HAND, "changed"),
        (f"{CLOSED}\n{UNRELATED}", BY_HAND, "expected"),
        (LOGGED + raised("check", "KeyError: 1"), BY_HAND, "expected"),
        (raised("<module>", CLOSED) + raised("<module>", "AssertionError"), BY_HAND, "expected"),
        (f"{LOGGED}\nDuring handling of the above exception\n\n{UNRELATED}", BY_HAND, "expected"),
    ],
)
def test_a_known_failure_is_not_matched_by_an_error_that_was_survived(output, entry, verdict):
    outcome = Outcome(exit_code=1, output=output, hits={entry.matches: CLOSED})
    assert judged(outcome, known=(entry,)).verdict == verdict


def test_a_catastrophic_pattern_is_given_up(monkeypatch, caplog):
    monkeypatch.setattr(patterns, "SECONDS", 0.05)
    known = (Known(matches="(x|xx)+$"),)
    said = f"{'x' * 150}!"
    build = Blocked(status=Status.FAIL, summary="", output=said)
    assert judged(Outcome(exit_code=1, output=said), known=known).verdict == "changed"
    assert judged(blocked=build, known=known).verdict == "changed"
    assert "too slow" in caplog.text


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
