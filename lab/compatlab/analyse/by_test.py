"""Looks at a suite's results one test at a time, and groups the tests that fail alike."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from compatlab.analyse.rules.explain import Explanation, explain
from compatlab.model.result import FailedTest, Result
from compatlab.model.status import FAILING, SURPRISES, Status, Verdict
from compatlab.model.tests import Outcomes, State, failures_of, is_of_session, state_of

OutcomesOf = Callable[[Result], Outcomes | None]
"""Returns how each test of a cell ended, as `Store.tests` does."""
_STATUSES = {State.PASS: Status.PASS, State.UNKNOWN: Status.MISSING}


class FailingTests(NamedTuple):
    """Tests that fail with one signature in the same cells, and pass in the same cells."""

    signature: str
    tests: tuple[str, ...]
    results: tuple[Result, ...]
    """Every cell as if it had run only the first of these tests."""

    @property
    def failing(self) -> list[Result]:
        return [r for r in self.results if r.status in FAILING and r.signature == self.signature]

    @property
    def is_known(self) -> bool:
        return not any(result.verdict in SURPRISES for result in self.failing)

    @property
    def is_flaky(self) -> bool:
        return any(result.status is Status.FLAKY for result in self.results)

    @property
    def everywhere(self) -> bool:
        """Whether they pass in no cell, so that no environment is shown to be to blame."""
        return not self.is_flaky and not any(
            r.test_counts and r.status in _STATUSES.values() for r in self.results
        )

    def explanation(self) -> Explanation:
        """Return the rule for these tests. Flaky ones get none, since chance may have made it."""
        found = next(each for each in explain(self.results) if each.signature == self.signature)
        if self.is_flaky:
            text = (
                "failed, and then passed when repeated: by chance, or because it depends on the "
                "tests before it; no rule is given"
            )
            return found._replace(status=Status.FLAKY, rules=(), open=(), text=text)
        skipped = sum(bool(r.test_counts) and r.status is Status.UNSUPPORTED for r in self.results)
        if skipped:
            where = "1 other cell" if skipped == 1 else f"{skipped:,} other cells"
            found = found._replace(text=f"{found.text}; skipped or absent in {where}")
        return found._replace(open=()) if self.everywhere else found


class SuiteResults:
    """The cells of one suite, with the outcome of each test in each."""

    def __init__(self, results: Sequence[Result], outcomes_of: OutcomesOf) -> None:
        self._cells = [_Cell(result, outcomes_of(result)) for result in results]

    def of_test(self, test: str) -> list[Result]:
        """Return each cell's result as if it had run only this test.

        It is `unsupported` where the test was skipped or does not exist. Where its file could not
        be collected, it has that failure.
        """
        return [cell.of_test(test) for cell in self._cells]

    def groups(self) -> list[FailingTests]:
        """Return the failing tests in groups: surprises first, then the largest, and flaky last."""
        tests: dict[tuple[str, object], list[str]] = {}
        for test in sorted({test for cell in self._cells for test in cell.failed}):
            seen = [cell.outcome(test) for cell in self._cells]
            own = (cell.failed[test].signature for cell in self._cells if test in cell.failed)
            for signature in dict.fromkeys(own):
                where = tuple((status, said == signature) for status, said, _ in seen)
                news = tuple(verdict in SURPRISES for _, _, verdict in seen)
                tests.setdefault((signature, (where, news)), []).append(test)
        groups = [
            FailingTests(signature, tuple(ids), tuple(self.of_test(ids[0])))
            for (signature, _), ids in tests.items()
        ]
        return sorted(
            groups, key=lambda it: (it.is_known, it.is_flaky, it.everywhere, -len(it.tests))
        )


class _Cell:
    def __init__(self, result: Result, outcomes: Outcomes | None) -> None:
        self.result, self._outcomes = result, outcomes
        self.failed = failures_of(result)

    def outcome(self, test: str) -> tuple[Status, str | None, Verdict]:
        if self.result.test_counts is None:
            return self.result.status, self.result.signature, self.result.verdict
        state = state_of(test, self.failed, self._outcomes)
        failure = self._failure_around(test) if state is State.NOT_RUN else self.failed.get(test)
        if failure:
            return failure.status, failure.signature, failure.verdict
        return _STATUSES.get(state, Status.UNSUPPORTED), None, Verdict.EXPECTED

    def of_test(self, test: str) -> Result:
        result, (status, signature, verdict) = self.result, self.outcome(test)
        if result.test_counts is None:
            return result
        failing = status in FAILING
        attempts = result.test_repeats + 1 if failing and status is not Status.TIMEOUT else 1
        return replace(
            result,
            status=status,
            signature=signature,
            verdict=verdict,
            detail=None,
            attempts=2 if status is Status.FLAKY else attempts,
            failures=1 if status is Status.FLAKY else attempts * failing,
            failed_tests=(self.failed[test],) if test in self.failed else (),
        )

    def _failure_around(self, test: str) -> FailedTest | None:
        """Return the failure that kept a test from being collected."""
        around = (it for it in self.failed if is_of_session(it) or is_inside(test, it))
        return next((self.failed[each] for each in around), None)


def is_inside(test: str, place: str) -> bool:
    """Whether a parametrized function, a class, a file or a folder holds a test."""
    return test.startswith((f"{place}[", f"{place}::", f"{place}/"))
