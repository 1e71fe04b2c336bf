"""Completes a run of some of a suite's tests with what earlier runs showed of the others."""

from collections.abc import Callable
from functools import reduce

from msgspec.structs import replace

from compatlab.judge.known_tests import most_urgent
from compatlab.judge.tests import status_of_tests
from compatlab.model.result import Result
from compatlab.model.status import CONCLUSIVE
from compatlab.model.tests import OVERLAY, Ended, Outcomes, counts_of, is_suite, overlay


class SuiteRuns:
    """For each cell and host, its last whole run and the partial ones since."""

    def __init__(self, read: Callable[[Result], Outcomes | None] | None) -> None:
        self._read = read
        self._runs: dict[tuple[str, str], dict[str | None, Result]] = {}

    def add(self, result: Result) -> Result:
        """Return a result with the newest outcome of each test that it left out."""
        if not (result.tests and result.status in CONCLUSIVE and is_suite(result)):
            return result
        runs = self._runs.setdefault((result.cell, result.host), {})
        if result.test_selection is None:
            runs.clear()
        runs.pop(result.test_selection, None)
        runs[result.test_selection] = result
        merged = reduce(self._merged, runs.values())
        if merged.tests == result.tests:
            return merged
        earlier = ", ".join(each.run for each in runs.values() if each is not result)
        note = f"the tests that this run left out are shown as they ended before, in {earlier}"
        return replace(merged, notes=(*merged.notes, note))

    def _merged(self, old: Result, new: Result) -> Result:
        before, after = (self._read(each) if self._read else None for each in (old, new))
        if before is None or after is None:
            return new
        outcomes = overlay(before, after)
        left_out = {test for test in outcomes if after.get(test, Ended.NOT_RUN) is Ended.NOT_RUN}
        selection = old.test_selection and new.test_selection
        if not left_out:
            return replace(new, test_selection=selection)
        carried = [each for each in old.failed_tests if each.id in left_out]
        former = [each for each in old.no_longer_failing if each.id in left_out]
        failed = tuple(sorted([*new.failed_tests, *carried], key=lambda each: each.id))
        counts = counts_of(outcomes)
        status, signature = status_of_tests(failed, counts, 0)
        verdicts = [*(each.verdict for each in carried), *(each.verdict for each in former)]
        return replace(
            new,
            status=status,
            signature=signature,
            verdict=most_urgent([*verdicts, new.verdict]),
            detail=None,
            known=new.known or (old.known if carried or former else None),
            runs=(*old.runs, *new.runs) if carried else new.runs,
            test_counts=counts,
            skip_reasons=old.skip_reasons | new.skip_reasons,
            failed_tests=failed,
            no_longer_failing=(*new.no_longer_failing, *former),
            tests=f"{old.tests}{OVERLAY}{new.tests}",
            test_selection=selection,
        )
