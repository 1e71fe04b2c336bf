"""Runs a suite of operator checks: the cell computes, and the lab then judges what it wrote.

The verdicts are handed to `run_suite` as the events of a pytest journal, so a crash or a hang is
dealt with as that of any test.
"""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import msgspec
from msgspec.structs import replace

from compatlab.agent_client import Journal
from compatlab.cache import Cache
from compatlab.execute.suite import Patience, Start, run_suite
from compatlab.model.case import File, Subject, digest
from compatlab.model.operators import FAILING_CHECK, Accuracy, Dialect, OpCheck, OpsOutcome
from compatlab.model.outcome import Outcome
from compatlab.model.tests import Ended
from compatlab.operators import SCRIPT
from compatlab.operators.calls import calls_of, in_memory
from compatlab.operators.cell.program import CHECKS as CHECKS_FILE
from compatlab.operators.cell.program import JOURNAL
from compatlab.operators.judging import Answer, Rules, blank, judged, stopped_at
from compatlab.operators.libraries import CELL, LIBRARIES, OF_THE_USER, module_of
from compatlab.operators.table import CHECKS, Check, selected

_PACKAGE = "_compatlab_ops"
_PATIENCE = Patience(repeats=0, crashes=len(CHECKS), hangs=50)
"""A repeat would compile every failing kernel again; `--repeat` asks for that."""


def _checks_of(subject: Subject) -> list[Check]:
    """Return the checks to run. A test that is asked for runs even if `-k` had left it out."""
    assert subject.suite
    only, wanted = set(subject.suite.only), selected(subject.args)
    named = [it for it in CHECKS if only & {it.id, it.id.partition("[")[0]}]
    return [it for it in named if it in wanted] or named if only else wanted


def files_of(subject: Subject, cache: Cache) -> tuple[dict[str, File], str]:
    """Return the cell's program and the operands of its checks, with a hash of them."""
    assert subject.suite and subject.suite.library
    places: dict[bytes, tuple[int, int]] = {}
    size = 0

    def place_of(data: bytes) -> tuple[int, int]:
        nonlocal size
        if data not in places:
            places[data] = size, (size := size + len(data))
        return places[data]

    def described(check: Check) -> Iterator[dict[str, Any]]:
        for call in calls_of(check, cache):
            dense = [in_memory(each, call.view) for each in call.operands]
            typed = zip(check.operand_types, dense, strict=True)
            operands = [(type, it.shape, *place_of(it.tobytes())) for type, it in typed]
            rest = {"view": call.view, "axis": call.axis, "essential": call.essential}
            yield {"operands": operands, **rest}

    checks = [
        {
            "id": it.id,
            "op": it.op,
            "types": it.types,
            "result": it.result,
            "calls": [*described(it)],
        }
        for it in _checks_of(subject)
    ]
    library = subject.suite.library
    adapter = LIBRARIES.get(library, OF_THE_USER).adapter
    plan = {"library": module_of(library), "adapter": adapter, "checks": checks}
    files = {f"{_PACKAGE}/{path.name}": File(path.read_bytes()) for path in CELL.glob("*.py")}
    files[SCRIPT] = File(f"from {_PACKAGE}.program import main\n\nmain()\n".encode())
    files[JOURNAL] = File(b'{"skip": []}\n')  # for `repro --shell`
    files[CHECKS_FILE] = File(b"".join([msgspec.json.encode(plan), b"\n", *places]))
    return files, digest(library, subject.args, subject.suite.only)


def run_checks(
    subject: Subject, cache: Cache, device: str, start: Start, clean: Callable[[str], str]
) -> Outcome:
    """Return how the first process ended, with the outcome and the record of every check."""
    assert subject.suite
    reader = _Reader(subject, cache, device, clean)

    def start_and_judge(journal: Journal) -> Outcome:
        written = bytearray()
        process = start(journal._replace(receive=written.extend))
        for event in reader.events(written, process):
            journal.receive(msgspec.json.encode(event) + b"\n")
        return process

    outcome = run_suite(subject.suite, start_and_judge, clean, _PATIENCE)
    assert outcome.suite
    if reader.absent:
        return replace(outcome, exit_code=1, unavailable=clean(reader.absent))
    return replace(outcome, suite=replace(outcome.suite, ops=reader.outcome()))


class _Reader:
    """Reads the journals of one attempt, and judges each check that they complete."""

    def __init__(
        self, subject: Subject, cache: Cache, device: str, clean: Callable[[str], str]
    ) -> None:
        self.absent: str | None = None
        self._checks = {check.id: check for check in _checks_of(subject)}
        self._cache, self._clean = cache, clean
        self._rules = Rules(on_gpu=device not in ("cpu", "interp"), follows_standard=False)
        self._about = OpsOutcome()
        self._records: dict[str, OpCheck] = {}

    def outcome(self) -> OpsOutcome:
        records = (self._records[id] for id in self._checks if id in self._records)
        return replace(self._about, checks=tuple(records))

    def events(self, written: bytearray, process: Outcome) -> Iterator[list[Any]]:
        """Yield the events of a pytest journal that one process's own stand for."""
        check, code, number, refusal = None, "", 0, ""
        answers: dict[int, Answer] = {}
        for event in _decoded(written):
            match event:
                case ["absent", reason]:
                    self.absent = reason
                case ["declined", reason]:
                    self._about = replace(self._about, declined=self._clean(reason))
                case ["library", dialect, device, follows_standard]:
                    named = device and self._clean(device)
                    self._about = OpsOutcome(
                        dialect=msgspec.convert(dialect, Dialect), device=named
                    )
                    self._rules = self._rules._replace(follows_standard=follows_standard)
                case ["collected", ids] if self._about.declined or self.absent:
                    yield event
                    reason = self._about.declined or ""
                    yield from (["end", id, Ended.SKIPPED, reason, ""] for id in ids)
                case ["start", id]:
                    check, code, number, refusal, answers = self._checks[id], "", 0, "", {}
                    yield event
                case ["refused", refusal]:
                    pass
                case ["code", code]:
                    pass
                case ["call", number]:
                    pass
                case ["answer", number, answer]:
                    answers[number] = msgspec.convert(answer, Answer)
                case ["checked"] if check:
                    yield self._judge(check, code, refusal, answers)
                    check = None
                case _:
                    yield event
        if check:
            raised = answers[number].error if number in answers else ""
            record = stopped_at(
                check, calls_of(check, self._cache), number, raised or _end(process)
            )
            self._keep(record, code)

    def _judge(
        self, check: Check, code: str, refusal: str, answers: dict[int, Answer]
    ) -> list[Any]:
        if refusal:
            record = blank(check, Accuracy.UNSUPPORTED, refusal)
        else:
            record = judged(check, calls_of(check, self._cache), answers, self._rules)
        self._keep(record, code)
        if record.status is Accuracy.UNSUPPORTED:
            return ["end", check.id, Ended.SKIPPED, "the library lacks the operator or type", ""]
        if record.status not in FAILING_CHECK:
            return ["end", check.id, Ended.PASSED, "", ""]
        if record.status is Accuracy.ERROR:
            assert record.call is not None
            printed = f"--- Captured output ---\n{answers[record.call].report}"
            return ["end", check.id, Ended.FAILED, f"E   {record.reason}", printed]
        rule = "; ".join(filter(None, [record.reason.replace(" 754", ""), record.extent]))
        return ["end", check.id, Ended.FAILED, f"{record.finding}\nE   WrongResult: {rule}", ""]

    def _keep(self, record: OpCheck, code: str) -> None:
        code = code if record.input is not None else ""
        self._records[record.id] = replace(record, reason=self._clean(record.reason), code=code)


def _decoded(written: bytearray) -> Iterator[Any]:
    for line in written.splitlines():
        with contextlib.suppress(msgspec.DecodeError):  # torn by a crash
            yield msgspec.json.decode(line)


def _end(process: Outcome) -> str:
    """Return in words how a process ended in the middle of a check."""
    if process.stopped:
        return f"it passed the {process.stopped} limit"
    return f"it crashed with {process.signal or f'exit status {process.exit_code}'}"
