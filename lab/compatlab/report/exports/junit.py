"""JUnit XML: a suite for each case. Surprises are failures, and known failures are skips."""

from collections import Counter
from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from compatlab.model.result import Result
from compatlab.report.grid import by_case
from compatlab.report.legend import SURPRISING, appearance_of
from compatlab.report.text import printable, readable_log, rerun_command
from compatlab.store import Run, Store


def write(run: Run, store: Store) -> str:
    root = Element("testsuites", _totals(run.id, run.results))
    for case, results in by_case(run.results).items():
        suite = SubElement(root, "testsuite", _totals(case, results))
        suite.extend(_test(result, store) for result in results)
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, encoding="unicode")}\n'


def _outcome(result: Result) -> str | None:
    tone = appearance_of(result).tone
    if tone in SURPRISING:
        return "failure"
    return {"pass": None, "lost": "error"}.get(tone, "skipped")


def _totals(name: str, results: Sequence[Result]) -> dict[str, str]:
    counts = Counter(map(_outcome, results))
    return {
        "name": printable(name),
        "tests": str(len(results)),
        "failures": str(counts["failure"]),
        "errors": str(counts["error"]),
        "skipped": str(counts["skipped"]),
        "time": f"{sum(result.seconds for result in results):.3f}",
    }


def _test(result: Result, store: Store) -> Element:
    test = Element(
        "testcase",
        classname=printable(f"{result.host}.{result.case}"),
        name=printable(result.cell),
        time=f"{result.seconds:.3f}",
    )
    properties = SubElement(test, "properties")
    for name in ("host", "status", "verdict", "evidence"):
        if value := getattr(result, name):
            SubElement(properties, "property", name=name, value=printable(str(value)))
    if outcome := _outcome(result):
        message = ": ".join(filter(None, [appearance_of(result).label, result.signature]))
        note = SubElement(test, outcome, type=result.status.value, message=printable(message))
        lines = [result.known, result.detail, rerun_command(result.cell)]
        note.text = printable("\n".join(filter(None, lines)))
        logs = [store.log(step.log) for step in result.runs if step.log]
        if output := "\n".join(filter(None, logs)):
            SubElement(test, "system-out").text = readable_log(output)
    return test
