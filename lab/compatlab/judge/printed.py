"""Reads what a cell printed in the light of its result and its subject's settings."""

from collections.abc import Callable

from msgspec.structs import replace

from compatlab.judge.cause import shortened
from compatlab.judge.output import (
    Comparison,
    Likeness,
    Printed,
    Tolerance,
    check_expected,
    read_output,
)
from compatlab.model.case import Subject
from compatlab.model.result import Result
from compatlab.model.status import RAN, Status


def printed_by(result: Result, text: str) -> Printed:
    """Return a cell's output with the versions that the lab gave it."""
    return Printed(text, measured=result.measured)


def printed_in_all_runs(result: Result, log: Callable[[str], str | None]) -> Printed:
    """Return the output of a cell's runs, one after the other. `log` reads one by its name."""
    return printed_by(result, "".join(log(step.log) or "" for step in result.runs if step.log))


def tolerance_of(subject: Subject) -> Tolerance:
    return Tolerance(subject.rtol, subject.atol)


def ran_to_its_end(result: Result) -> bool:
    """Whether the script succeeded in each of its runs, whatever it printed."""
    return result.status in RAN and all(step.status is Status.PASS for step in result.runs)


def wrong_output(subject: Subject, text: str) -> Comparison | None:
    """Return how an output differs from what the subject expects, if it does."""
    if subject.expect is None:
        return None
    found = check_expected(read_output(text), subject.expect, tolerance_of(subject))
    return None if found.agrees else found


def rounding_notes(subject: Subject, text: str) -> tuple[str, ...]:
    """Return a note if an output is as expected only within rounding."""
    if subject.expect is None:
        return ()
    found = check_expected(read_output(text), subject.expect, tolerance_of(subject))
    if found.likeness is not Likeness.ROUNDING:
        return ()
    change = next(each for each in found.lines if each.gap == found.gap)
    printed, expected = _one_line(change.second), _one_line(change.first)
    return (f"it printed {printed} for {expected}: set aside as {change.excuse}",)


def with_wrong_output(result: Result, subject: Subject, text: str) -> Result:
    """Return the result with the signature of its wrong output, if that is wrong.

    The signature names the right line, since a wrong one may change from run to run.
    """
    if (found := wrong_output(subject, text)) is None:
        return result
    change = found.lines[0]
    signature = f"wrong output: expected {_one_line(change.first)}"
    detail = f"it printed {_one_line(change.second)}"
    if change.second and _one_line(change.second) == _one_line(change.first):
        detail = f"it printed {shortened(repr(change.second))}"  # to show its white space
    if change.gap:
        detail += f", which is off by {change.gap}"
    if found.partial:
        detail += "; the middle of its output was too long to keep, and may hold the text"
    return replace(
        result,
        signature=signature,
        detail=detail,
        phase="run",
        failed_run=len(result.runs),
    )


def _one_line(text: str | None) -> str:
    return "nothing" if text is None else shortened(" ".join(text.split()))
