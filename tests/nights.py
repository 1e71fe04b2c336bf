"""Writes stores with chosen results, for the tests of history and reports."""

from datetime import UTC, datetime

from compatlab.model.case import Case, File, Subject
from compatlab.model.cell import parse_cell
from compatlab.model.plan import SCHEMA, Plan
from compatlab.model.result import Result, Step, content_name
from compatlab.model.status import FAILING, REAL, Evidence, Status, Verdict
from compatlab.store import Store, Writer


def outcome(status="pass", **fields):
    """A cell's result, as `Nights.add` takes it. `output` becomes its log."""
    return {"status": status, **fields}


class Nights:
    """Adds runs named n1, n2, ... to a store."""

    def __init__(self, root):
        self.root = root
        self.count = 0

    @property
    def store(self):
        return Store(self.root)

    def add(self, outcomes, *, profile="nightly", host="linux", case_fields=None):
        """`outcomes` maps each cell id to a status, an `outcome`, or None for no result."""
        self.count += 1
        run = f"n{self.count}"
        cells = tuple(map(parse_cell, outcomes))
        subjects = {cell.subject: Subject(name=cell.subject, script="run.py") for cell in cells}
        fields = {"title": "A bug", "files": {"run.py": File(b"print(1)\n")}} | (case_fields or {})
        cases = {cell.case: Case(name=cell.case, subjects=subjects, **fields) for cell in cells}
        writer = Writer(self.root, run)
        writer.add_plan(Plan(profile=profile, cases=cases, cells=cells), host)
        for cell, given in zip(cells, outcomes.values(), strict=True):
            if given is not None:
                chosen = outcome(given) if isinstance(given, str) else given
                writer.add_result(*_result(run, host, cell, **chosen))
        return self.store.run(run)


def _result(run, host, cell, status, verdict=None, output=None, **fields):
    status = Status(status)
    usual = "unexpected" if status in FAILING else "expected" if status in REAL else "unknown"
    log = content_name(output.encode()) if output else None
    defaults = {
        "signature": None if status is Status.PASS else f"it ended as {status}",
        "evidence": Evidence.NATIVE if status in REAL else None,
        "runs": (Step(status=status, log=log),) if status in REAL else (),
        "finished": datetime.now(UTC),
    }
    result = Result(
        schema=SCHEMA,
        run=run,
        host=host,
        cell=cell.id,
        case=cell.case,
        subject=cell.subject,
        axes=cell.axes,
        status=status,
        verdict=Verdict(verdict or usual),
        **defaults | fields,
    )
    return result, {log: output} if log else {}
