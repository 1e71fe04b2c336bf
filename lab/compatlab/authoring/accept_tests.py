"""Updates the known failures that name a suite's tests. Tests that fail alike share an entry."""

from collections.abc import Iterator, Sequence

import tomlkit
from msgspec.structs import replace

from compatlab.analyse.diff import key_of
from compatlab.analyse.planned import Key
from compatlab.analyse.rules.space import dependencies_of
from compatlab.authoring import toml_edit
from compatlab.authoring.known import fixed_axes, ids_array, known_failures, selectors_for, table_of
from compatlab.axes.selector import fits
from compatlab.judge.known_tests import judge_tests
from compatlab.judge.verdict import applicable, facts_of, verdict_of
from compatlab.model.case import Known, Selector
from compatlab.model.result import Result
from compatlab.model.status import FAILING, Status, Verdict
from compatlab.model.tests import Outcomes, State, failures_of, is_suite, state_of, surprising_tests
from compatlab.store import Store

_INCONCLUSIVE = (State.NOT_RUN, State.UNKNOWN)


def rejudged(result: Result, known: Sequence[Known], store: Store) -> Result:
    """Return a suite's stored result as these known failures would judge its tests."""
    return judge_tests(result, [each for each in known if each.tests], store.tests(result) or {})


def with_tests_accepted(
    text: str, known: Sequence[Known], results: Sequence[Result], store: Store, run: str
) -> str:
    """Return a case.toml that expects each test of one subject to go as it did in `results`.

    Those that are not of the run `run` are older results of the cells that it left out.
    """
    sources = [_source(result) for result in results if result.run == run]
    cells = [
        _Cell(result, store.tests(result), result.run != run, _source(result) not in sources)
        for result in filter(is_suite, results)
    ]
    if not cells:
        return text
    wrong = [_surprises(cell, known, store) for cell in cells]
    document = tomlkit.parse(text)
    kept: list[Known] = []
    added: list[Known] = []
    removed: list[int] = []
    for number, entry in enumerate(known):
        fitting = (tests for cell, tests in zip(cells, wrong, strict=True) if cell.fits(entry))
        stale = set(entry.tests) & set().union(*fitting)
        rest = tuple(test for test in entry.tests if test not in stale)
        if stale and rest:
            table = toml_edit.tables_of(document, "known")[number]
            table[toml_edit.find_key(table, "tests")] = ids_array(rest)
        elif stale:
            removed.append(number)
        kept += [replace(entry, tests=rest)] if rest else []
        added += _narrowed(entry, sorted(stale), cells)

    added += _new_entries(cells, [_surprises(cell, [*kept, *added], store) for cell in cells])
    text = toml_edit.remove_tables(document.as_string(), "known", removed)
    return toml_edit.append_tables(text, "known", [table_of(entry) for entry in added])


def _source(result: Result) -> dict[str, str]:
    return {key: value for key, value in result.measured.items() if key.startswith("source.")}


class _Cell:
    def __init__(
        self, result: Result, outcomes: Outcomes | None, older: bool, other_source: bool
    ) -> None:
        self._other_source = other_source
        self._has_every_test = result.test_selection is None and not older
        self.result, self.failures, self._outcomes = result, failures_of(result), outcomes
        self._facts = facts_of(result)

    def fits(self, entry: Known) -> bool:
        return bool(applicable([entry], self.result.subject, self._facts, tests=True))

    def outcome(self, test: str) -> tuple[Status, str | None] | None:
        """Return how a test failed, or `pass` if no entry may expect it to fail here."""
        if failure := self.failures.get(test):
            return failure.status, failure.signature
        state = state_of(test, self.failures, self._outcomes)
        unknown = state in _INCONCLUSIVE or (state is State.ABSENT and not self._has_every_test)
        return None if unknown or self._other_source else (Status.PASS, None)

    def alone(self, test: str) -> list[Result]:
        """Return the cell as if it had run only this test, unless it says nothing of it."""
        if not (outcome := self.outcome(test)):
            return []
        status, signature = outcome
        return [
            replace(
                self.result,
                status=status,
                signature=signature,
                verdict=Verdict.EXPECTED,
                attempts=1 + (status is Status.FLAKY),
                failures=int(status in FAILING),
                controls=(),
            )
        ]


def _surprises(cell: _Cell, known: Sequence[Known], store: Store) -> set[str]:
    return {each.id for each in surprising_tests(rejudged(cell.result, known, store))}


def _alike(
    tests: Sequence[str], cells: Sequence[_Cell]
) -> Iterator[tuple[list[str], list[Result]]]:
    """Yield the tests that ended alike in every cell, with the cells' results for one of them."""
    groups: dict[object, list[str]] = {}
    for test in tests:
        groups.setdefault(tuple(cell.outcome(test) for cell in cells), []).append(test)
    for group in groups.values():
        yield group, [result for cell in cells for result in cell.alone(group[0])]


def _narrowed(entry: Known, tests: Sequence[str], cells: Sequence[_Cell]) -> Iterator[Known]:
    """Yield the entry again for these tests, but only where they still fail as it says."""
    fitting = {key_of(cell.result) for cell in cells if cell.fits(entry)}
    for group, results in _alike(tests, cells):
        still = [
            result
            for result in results
            if key_of(result) in fitting
            and verdict_of(result.status, [entry], (), result.signature)[0] is Verdict.EXPECTED
        ]
        for found in selectors_for(still, results, entry.when) if still else ():
            when = entry.when | _without_unpinned_versions(found, results)
            yield replace(entry, subject=results[0].subject, when=when, tests=tuple(group))


def _new_entries(cells: Sequence[_Cell], wrong: Sequence[set[str]]) -> list[Known]:
    where: dict[str, list[Key]] = {}
    for cell, tests in zip(cells, wrong, strict=True):
        for test in tests & cell.failures.keys():
            where.setdefault(test, []).append(key_of(cell.result))
    entries: dict[str, Known] = {}
    for group, results in _alike(sorted(where), cells):
        keys = {key for test in group for key in where[test]}
        wanted = [result for result in results if key_of(result) in keys]
        for found in known_failures(wanted, results, fixed_axes(results)):
            entry = replace(found, when=_without_unpinned_versions(found.when, results))
            twin = entries.get(repr(entry), entry)
            entries[repr(entry)] = replace(entry, tests=tuple(sorted({*twin.tests, *group})))
    return list(entries.values())


def _without_unpinned_versions(when: Selector, results: Sequence[Result]) -> Selector:
    """Return a selector without the versions that no axis chose, if it fits the same cells so.

    Dozens of packages differ between a suite's cells. If an entry named them, the next release of
    any would make its failure a surprise.
    """
    moved = {key for it in results for key in dependencies_of(it)}
    moved -= {axis for it in results for axis in it.axes}
    short = {key: patterns for key, patterns in when.items() if key not in moved}
    same = all(fits(short, facts) == fits(when, facts) for facts in map(facts_of, results))
    return short if same else when
