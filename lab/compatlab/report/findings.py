"""One case as the site shows it: its failures by signature, their rules, and the ranges."""

from collections.abc import Sequence
from typing import NamedTuple

from compatlab.analyse.explain import Explanation, explain, subjects
from compatlab.analyse.explain_ranges import Span, affected
from compatlab.analyse.nearest import Nearest, nearest_pair
from compatlab.model.case import Case
from compatlab.model.result import Result
from compatlab.report import grid
from compatlab.report.look import tally
from compatlab.report.text import slug

_MOST_EXPLAINED = 20
"""Signatures of one subject. A subject with more has a fault in its signatures."""


class Failure(NamedTuple):
    letter: str
    signature: str
    results: list[Result]
    explanations: list[Explanation]
    """One for each subject and status."""

    @property
    def tone(self) -> str:
        return next(iter(tally(self.results)))


def failures_of(results: Sequence[Result]) -> dict[str, Failure]:
    """The failures among one case's results, by signature, the commonest first."""
    letters = grid.letters(results)
    failures = {text: Failure(letter, text, [], []) for text, letter in letters.items()}
    for result in results:
        if signature := grid.signature_of(result):
            failures[signature].results.append(result)
    for explanation in explain(results, _MOST_EXPLAINED):
        if signature := grid.signature_of(explanation.results[0]):
            failures[signature].explanations.append(explanation)
    return failures


class CaseView:
    def __init__(self, case: Case, results: list[Result]) -> None:
        self.case = case
        self.name = case.name
        self.slug = slug(case.name)
        order = {subject: index for index, subject in enumerate(case.subjects)}
        self.results = sorted(results, key=lambda each: order.get(each.subject, len(order)))
        self.counts = tally(results)
        self.failures = failures_of(results)

    def failure_of(self, result: Result) -> Failure | None:
        return self.failures.get(grid.signature_of(result) or "")

    def letter_of(self, result: Result) -> str:
        failure = self.failure_of(result)
        return failure.letter if failure else ""

    def explanation_of(self, result: Result) -> Explanation | None:
        failure = self.failure_of(result)
        for each in failure.explanations if failure else ():
            if (each.subject, each.status) == (result.subject, result.status):
                return each
        return None

    def nearest(self, explanation: Explanation) -> Nearest | None:
        return nearest_pair(explanation.results, self.results)

    def ranges(self) -> dict[str, dict[str, list[Span]]]:
        """For each subject that fails somewhere, the spans of each of its ordered axes."""
        found = {
            subject: affected(results)
            for (_, subject), results in subjects(self.results).items()
            if any(map(grid.signature_of, results))
        }
        return {subject: spans for subject, spans in found.items() if spans}
