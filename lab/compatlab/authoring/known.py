"""Derives a case's `[[known]]` entries from results, and checks each against every cell."""

from collections.abc import Iterator, Sequence
from typing import Any

import tomlkit
from msgspec.structs import replace
from tomlkit.items import Array, InlineTable

from compatlab import axes
from compatlab.analyse.rules.condition import literal
from compatlab.analyse.rules.explain import Explanation, explain
from compatlab.analyse.rules.space import UNSET, dependencies_of
from compatlab.authoring.toml_edit import assignment
from compatlab.axes.selector import fits
from compatlab.judge.patterns import pattern_of
from compatlab.judge.verdict import facts_of
from compatlab.model.case import Known, Selector
from compatlab.model.result import Result
from compatlab.model.status import Status


def known_failures(
    wanted: Sequence[Result], results: Sequence[Result], base: Selector | None = None
) -> list[Known]:
    """Entries that match the `wanted` failures among one subject's results, and no passing cell."""
    # An entry must not match a cell that the script skipped, so here that counts as a pass.
    results = [
        replace(each, status=Status.PASS) if each.status is Status.UNSUPPORTED else each
        for each in results
        if each.status is not Status.UNSUPPORTED or each.runs
    ]
    return [
        _entry(explanation, when)
        for explanation in explain(results)
        for when in _selectors(explanation, wanted, results, base or {})
    ]


def selectors_for(
    wanted: Sequence[Result], results: Sequence[Result], base: Selector
) -> list[Selector]:
    """Selectors that match the wanted ones among a subject's results, whatever their status."""
    keys = {(each.cell, each.host) for each in wanted}
    marked = [
        replace(
            r,
            status=Status.FAIL if (r.cell, r.host) in keys else Status.PASS,
            signature="",
            controls=(),
        )
        for r in results
    ]
    return [each.when for each in known_failures(marked, marked, base)]


def fixed_axes(results: Sequence[Result]) -> Selector:
    """A selector for the axes that have one value in all these cells, and so were not varied."""
    return {
        axis: (_pattern(axis, value),)
        for axis, value in results[0].axes.items()
        if all(result.axes.get(axis) == value for result in results)
    }


def table_of(known: Known) -> dict[str, Any]:
    """The entry as tomlkit writes it."""
    matches = known.matches
    as_written = matches and "\\" in matches and "'" not in matches and matches.isprintable()
    table = {
        "subject": known.subject,
        "tests": ids_array(known.tests),
        "when": when_table(known.when) if known.when else None,
        "status": known.status and known.status.value,
        "matches": tomlkit.string(matches, literal=True) if matches and as_written else matches,
        "reason": known.reason,
        "reported": known.reported,
        "advisory": known.advisory,
    }
    return {key: value for key, value in table.items() if value}


def ids_array(tests: Sequence[str]) -> Array:
    """Return the ids of tests, one to a line if there are several."""
    array = tomlkit.array()
    array.extend(tests)
    return array.multiline(len(tests) > 1)


def when_table(selector: Selector) -> InlineTable:
    pairs = [
        assignment((a, each[0] if len(each) == 1 else [*each])) for a, each in selector.items()
    ]
    table = tomlkit.value(f"{{ {', '.join(pairs)} }}")
    assert isinstance(table, InlineTable)
    return table


def _entry(explanation: Explanation, when: Selector) -> Known:
    timed_out = explanation.status is Status.TIMEOUT
    return Known(
        subject=explanation.subject,
        when=when,
        status=explanation.status,
        matches=None if timed_out else pattern_of(explanation.signature) or None,
        reason=explanation.signature,
    )


def _selectors(
    explanation: Explanation, wanted: Sequence[Result], results: Sequence[Result], base: Selector
) -> Iterator[Selector]:
    """Yields a selector for each rule, or for each cell if no selector expresses the rule."""
    undecided = {(each.cell, each.host) for each in explanation.undecided if not each.signature}
    working = [
        facts_of(each)
        for each in results
        if each.status is Status.PASS and (each.cell, each.host) not in undecided
    ]
    keys = {(each.cell, each.host) for each in wanted}

    def is_right(when: Selector, cells: Sequence[Result]) -> bool:
        covers = all(fits(when, facts_of(cell)) for cell in cells)
        return covers and not any(fits(when, facts) for facts in working)

    for rule in explanation.rules:
        cells = [each for each in rule.results if (each.cell, each.host) in keys]
        expressible = {
            axis: patterns
            for axis, patterns in rule.selector.items()
            if axis != "host" and UNSET not in patterns
        }
        if cells and is_right(base | expressible, cells):
            yield base | expressible
            continue
        for cell in cells:
            moved: Selector = {
                key: (_pattern(key, cell.measured[key]),)
                for key in expressible
                if key in dependencies_of(cell) and key not in cell.axes
            }
            yield from [when for when in _cell_selectors(cell, moved) if is_right(when, [cell])][:1]


def _cell_selectors(result: Result, moved: Selector) -> Iterator[Selector]:
    """Yields ever narrower selectors for one cell."""
    named: Selector = {axis: (_pattern(axis, value),) for axis, value in result.axes.items()}
    named |= moved
    yield named
    exact = [key for key in (*result.axes, "os", "arch") if key in result.measured]
    yield named | {"platform": (result.axes.get("platform", "host"),)}
    yield named | {key: (_pattern(key, result.measured[key]),) for key in exact}


def _pattern(axis: str, value: str) -> str:
    return value if axes.is_ordered(axis) else literal(value)
