"""Turns a trial into the record that is stored."""

import re
from datetime import datetime
from typing import Any, NamedTuple

from compatlab.incell.capture import Capture
from compatlab.judge.signature import build_signature, frames, normalise, signature_of
from compatlab.judge.verdict import applicable, verdict_of
from compatlab.model.case import Case, Subject
from compatlab.model.cell import Cell
from compatlab.model.outcome import Blocked, Environment, Outcome, Trial
from compatlab.model.plan import SCHEMA
from compatlab.model.result import Result, Step, content_name
from compatlab.model.selector import measured_facts
from compatlab.model.status import FAILING, Status, weakest

DECLINED = 77


class Origin(NamedTuple):
    run: str
    host: str
    finished: datetime
    inputs: str | None = None


class Judged(NamedTuple):
    result: Result
    logs: dict[str, str]
    """The output that the result names."""


def judge(cell: Cell, case: Case, trial: Trial, origin: Origin) -> Judged:
    logs: dict[str, str] = {}
    subject = case.subjects[cell.subject]
    if trial.blocked:
        fields, hits = _blocked(trial.blocked, case, logs)
    else:
        fields, hits = _ran(trial, subject, logs)

    evidence = {"evidence": fields["evidence"]} if fields["evidence"] else {}
    entries = []
    # A subject that does not apply to this environment is owed no known failure in it.
    if case.known and not (trial.blocked and fields["status"] is Status.UNSUPPORTED):
        facts = measured_facts(cell.axes, fields["measured"] | evidence)
        entries = applicable(case.known, cell.subject, facts)
    verdict, known = verdict_of(fields["status"], entries, hits, fields["signature"])
    result = Result(
        schema=SCHEMA,
        **origin._asdict(),
        cell=cell.id,
        case=cell.case,
        subject=cell.subject,
        axes=cell.axes,
        verdict=verdict,
        known=known.reason or "a known failure" if known else None,
        notes=trial.notes,
        **fields,
    )
    return Judged(result, logs)


def status_of(outcome: Outcome, fail_on: str | None) -> Status:
    if outcome.succeeded(fail_on):
        return Status.PASS
    if outcome.stopped == "time":
        return Status.TIMEOUT
    if outcome.stopped or outcome.signal:
        return Status.CRASH
    declined = outcome.exit_code == DECLINED and fail_on not in outcome.hits
    return Status.UNSUPPORTED if declined else Status.FAIL


def _blocked(blocked: Blocked, case: Case, logs: dict[str, str]) -> tuple[dict[str, Any], set[str]]:
    fields: dict[str, Any] = {
        "status": blocked.status,
        "signature": " ".join(blocked.summary.split()),
        "reason": blocked.reason,
        "measured": blocked.measured,
        "evidence": blocked.evidence,
    }
    if blocked.status is not Status.FAIL:
        return fields | {"detail": blocked.output.strip()[:4000] or None}, set()
    capture = Capture([known.matches for known in case.known if known.matches])
    capture.add(blocked.output.encode())
    step = Step(status=Status.FAIL, log=_keep(capture.finish(), logs))
    built = {"phase": "build", "runs": (step,), "attempts": 1, "failures": 1}
    return fields | built | {"signature": build_signature(blocked.output)}, set(capture.hits)


def _ran(trial: Trial, subject: Subject, logs: dict[str, str]) -> tuple[dict[str, Any], set[str]]:
    """With several attempts, the first that failed is the one that is shown."""
    statuses = [status_of(attempt[-1], subject.fail_on) for attempt in trial.attempts]
    index = next((i for i, status in enumerate(statuses) if status in FAILING), 0)
    shown, last = trial.attempts[index], trial.attempts[index][-1]
    failed = statuses[index] in FAILING
    always_failed = all(status in FAILING for status in statuses)
    steps = tuple(
        _step(outcome, subject, changes, environment, logs)
        for outcome, changes, environment in zip(
            shown, subject.steps, trial.environments, strict=False
        )
    )
    return {
        "status": statuses[index] if always_failed or len(set(statuses)) == 1 else Status.FLAKY,
        "signature": _signature(last, statuses[index], subject),
        "detail": _detail(last, subject),
        "evidence": weakest(*(each.evidence for each in trial.environments[: len(shown)])),
        "measured": _own_measurements(subject, trial.environments),
        "phase": "run" if failed else None,
        "failed_run": len(shown) if failed else None,
        "runs": steps,
        "attempts": len(statuses),
        "failures": sum(status in FAILING for status in statuses),
        "seconds": round(sum(run.seconds for attempt in trial.attempts for run in attempt), 3),
    }, set(last.hits)


def _step(
    outcome: Outcome,
    subject: Subject,
    changes: dict[str, str],
    environment: Environment,
    logs: dict[str, str],
) -> Step:
    several = len(subject.steps) > 1
    return Step(
        status=status_of(outcome, subject.fail_on),
        seconds=round(outcome.seconds, 3),
        exit_code=outcome.exit_code,
        signal=outcome.signal,
        log=_keep(outcome.output, logs),
        set=changes,
        measured=environment.measured if several else {},
        evidence=environment.evidence if several else None,
    )


def _signature(outcome: Outcome, status: Status, subject: Subject) -> str | None:
    if status is Status.PASS:
        return None
    if status is Status.UNSUPPORTED:
        return normalise(outcome.output.strip().rpartition("\n")[2]) or "declined with exit 77"
    return signature_of(outcome, subject.fail_on)


def _detail(outcome: Outcome, subject: Subject) -> str | None:
    limits = {
        "time": f"stopped after {subject.timeout:g} s",
        "memory": f"stopped at more than {subject.memory >> 20:,} MiB",
    }
    what = limits.get(outcome.stopped or "") or outcome.signal
    if what is None:
        return None
    stack = frames(outcome.output)
    own = [frame for frame in stack if frame.file.startswith("<cell>")]
    places = [
        f"{re.sub('.*/(?:site-packages|work)/', '', frame.file)}, line {frame.line}, "
        f"in {frame.function}"
        for frame in dict.fromkeys(stack[:1] + own[:1])
    ]
    return f"{what} at {'; called from '.join(places)}" if places else what


def _own_measurements(subject: Subject, environments: tuple[Environment, ...]) -> dict[str, str]:
    """Those of the last step that ran under the cell's own values, or came closest to it."""

    def distance(index: int) -> tuple[int, int]:
        changes = subject.steps[index]
        return sum(not axis.startswith(("env.", "opt.")) for axis in changes), -index

    return environments[min(range(len(environments)), key=distance)].measured


def _keep(output: str, logs: dict[str, str]) -> str | None:
    if not output:
        return None
    name = content_name(output.encode())
    logs[name] = output
    return name
