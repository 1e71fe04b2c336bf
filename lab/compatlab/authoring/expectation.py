"""Turns the output groups of `try --compare` into an `expect`, for the case that `--save` makes."""

import logging
from collections.abc import Callable, Mapping, Sequence

from msgspec.structs import replace

from compatlab.authoring.script import SUBJECT, Draft
from compatlab.judge.output import Output, expectation_of, read_output
from compatlab.judge.printed import tolerance_of, with_wrong_output
from compatlab.model.result import Result
from compatlab.model.status import Status, Verdict

log = logging.getLogger(__name__)


def expecting_group_a(
    drafted: Draft,
    results: Sequence[Result],
    outputs: Mapping[str, Output],
    read_log: Callable[[str], str | None],
) -> tuple[Draft, list[Result]]:
    """Return a draft that expects the output of group A, and the results as it would judge them."""
    subject = drafted.case.subjects[SUBJECT]
    passed = [each for each in results if each.output_group and each.status is Status.PASS]
    last = {each.cell: read_log(each.runs[-1].log or "") or "" for each in passed}
    right = [each.cell for each in passed if each.output_group == "A"]
    wrong = {each.output_group: outputs[each.cell] for each in passed if each.cell not in right}
    every = [*(outputs[cell] for cell in right), *(read_output(last[cell]) for cell in right)]
    expected = expectation_of(every, [*wrong.values()], tolerance_of(subject)) if right else ""
    if not expected:
        log.warning("no line of the output is steady, so the saved case does not check it")
        return drafted, list(results)

    def judged(result: Result) -> Result:
        if result.cell not in last:
            return result
        found = with_wrong_output(result, replace(subject, expect=expected), last[result.cell])
        if found.signature:
            return replace(found, status=Status.FAIL, verdict=Verdict.UNEXPECTED)
        return found

    results = list(map(judged, results))
    if wrong:
        log.warning("the case expects output A; if another one is right, save it with --expect")
    passing = {each.output_group for each in results if each.status is Status.PASS}
    for letter in (letter for letter in wrong if letter in passing):
        log.warning("output %s has every line of output A, so the saved case passes it", letter)
    return drafted._replace(subject=replace(drafted.subject, expect=expected)), results
