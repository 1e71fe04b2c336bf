"""Writes stores with chosen results, for the tests of history and reports."""

from datetime import UTC, datetime

from compatlab.judge.known_tests import judge_tests
from compatlab.model.case import Case, File, Known, Subject
from compatlab.model.cell import make_cell, parse_cell
from compatlab.model.plan import SCHEMA, Plan
from compatlab.model.result import FailedTest, Result, Step, content_name
from compatlab.model.status import CONCLUSIVE, FAILING, Evidence, Status, Verdict
from compatlab.model.tests import FAILING_TEST, Ended, counts_of, heading, pack
from compatlab.store import Store, Writer


def outcome(status="pass", **fields):
    """A cell's result, as `Nights.add` takes it. `output` becomes its log."""
    return {"status": status, **fields}


def suite(tests, known=(), **fields):
    """The result of a suite. `tests` maps each id to an `Ended` letter, or to a signature."""
    return {"suite": tests, "known_tests": known, **fields}


class Nights:
    """Adds runs named n1, n2, ... to a store."""

    def __init__(self, root):
        self.root = root
        self.count = 0

    @property
    def store(self):
        return Store(self.root)

    def add(self, outcomes, *, profile="nightly", host="linux", case_fields=None, **plan_fields):
        """`outcomes` maps each cell id to a status, an `outcome`, or None for no result."""
        self.count += 1
        run = f"n{self.count}"
        cells = tuple(map(parse_cell, outcomes))
        subjects = {cell.subject: Subject(name=cell.subject, script="run.py") for cell in cells}
        fields = {"title": "A bug", "files": {"run.py": File(b"print(1)\n")}} | (case_fields or {})
        cases = {cell.case: Case(name=cell.case, subjects=subjects, **fields) for cell in cells}
        writer = Writer(self.root, run)
        writer.add_plan(Plan(profile=profile, cases=cases, cells=cells, **plan_fields), host)
        for cell, given in zip(cells, outcomes.values(), strict=True):
            if given is not None:
                chosen = outcome(given) if isinstance(given, str) else given
                make = _suite_result if "suite" in chosen else _result
                writer.add_result(*make(run, host, cell, **chosen))
        return self.store.run(run)


def _result(run, host, cell, status, verdict=None, output=None, **fields):
    status = Status(status)
    usual = "unexpected" if status in FAILING else "expected" if status in CONCLUSIVE else "unknown"
    log = content_name(output.encode()) if output else None
    defaults = {
        "signature": None if status is Status.PASS else f"it ended as {status}",
        "evidence": Evidence.NATIVE if status in CONCLUSIVE else None,
        "runs": (Step(status=status, log=log),) if status in CONCLUSIVE else (),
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


def _suite_result(run, host, cell, suite, known_tests, **fields):
    ended = {test: Ended(how) if len(how) == 1 else Ended.FAILED for test, how in suite.items()}
    statuses = {Ended.CRASHED: Status.CRASH, Ended.FLAKY: Status.FLAKY}
    failed = tuple(
        FailedTest(id=test, signature=suite[test], status=statuses.get(how, Status.FAIL))
        for test, how in ended.items()
        if how in FAILING_TEST
    )
    name, parts = pack(ended)
    defaults = {
        "status": "fail" if failed else "pass",
        "signature": failed[0].signature if failed else None,
        "output": "\n".join(f"{heading(each.id)}\nE {each.signature}" for each in failed),
        "measured": dict(cell.axes),
    }
    tests = {"tests": name, "test_counts": counts_of(ended), "failed_tests": failed}
    result, logs = _result(run, host, cell, **defaults | tests | fields)
    return judge_tests(result, known_tests, ended), logs | parts


HOSTILE = (
    "=1+1 <img src=x onerror=alert(1)></script></noscript>]]> \"' `|` &amp; \x00\x1b\u202e\uffff"
)

EVERY_KIND = {
    "bug/lib[cc=clang-14,pkg.lib=1.0,python=3.9]": outcome(
        "fail", verdict="expected", signature="no such type", known="too old", output="it says no"
    ),
    "bug/lib[cc=clang-14,pkg.lib=1.0,python=3.12]": outcome("crash", signature="SIGSEGV"),
    "bug/lib[cc=clang-14,pkg.lib=2.0,python=3.9]": outcome("timeout", verdict="changed"),
    "bug/lib[cc=clang-14,pkg.lib=2.0,python=3.12]": outcome("flaky"),
    "bug/lib[cc=clang-19,pkg.lib=1.0,python=3.9]": outcome(verdict="fixed"),
    "bug/lib[cc=clang-19,pkg.lib=1.0,python=3.12]": outcome(measured={"cc": "clang-19.1.7"}),
    "bug/lib[cc=clang-19,pkg.lib=2.0,python=3.9]": outcome(evidence=Evidence.EMULATED),
    "bug/lib[cc=clang-19,pkg.lib=2.0,python=3.12]": outcome(evidence=Evidence.COMPILE_ONLY),
    "gpu/lib[device=cuda,python=3.9]": "unavailable",
    "gpu/lib[device=cuda,python=3.12]": "unsupported",
    "gpu/lib[device=metal,python=3.9]": "error",
    "gpu/lib[device=metal,python=3.12]": None,
}
"""Twelve cells, with every status and every verdict."""


def add_hostile_runs(nights):
    """Two runs with `HOSTILE` in every name and text. Returns the id of their one cell."""
    cell = make_cell(f"../{HOSTILE}".replace("/", "\\"), "<b>", {"env.X": HOSTILE}).id
    texts = dict.fromkeys(("title", "cause", "workaround"), HOSTILE)
    case = texts | {
        "source": "javascript:alert(1)",
        "files": {HOSTILE: File(HOSTILE.encode() + b"\xff")},
        "known": (Known(matches="<script>", reason=HOSTILE),),
    }
    said = dict.fromkeys(("signature", "output", "detail", "known"), HOSTILE)
    for result in (
        outcome(measured={"pkg.lib": "1"}),
        outcome("fail", measured={"pkg.lib": HOSTILE, HOSTILE: HOSTILE}, **said),
    ):
        nights.add({cell: result}, host=HOSTILE, profile=HOSTILE, case_fields=case)
    return cell
