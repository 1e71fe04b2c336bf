"""Finds known failures that no cell can meet, as after a typing error or a dropped value."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from compatlab import axes
from compatlab.analyse.rules.explain import subjects
from compatlab.axes.selector import MACHINE_KEYS, Facts, fits
from compatlab.judge.verdict import facts_of
from compatlab.model.case import Case, Known, Profile, Subject
from compatlab.model.result import Result
from compatlab.model.status import RAN


def unmatched(
    cases: Mapping[str, Case], results: Sequence[Result], profiles: Sequence[Profile]
) -> Iterator[tuple[Case, int, Known]]:
    """Yield each such entry with its number, given the results of a whole profile.

    An entry is in doubt only if its subject ran on its kind of machine and device. Even then a
    value in any of the lab's `profiles` may meet it, and so may a cell that could not run.
    """
    by_subject = subjects(results)
    for case in cases.values():
        for number, entry in enumerate(case.known, 1):
            names = [entry.subject] if entry.subject else list(case.subjects)
            groups = [
                (case.subjects[name], by_subject.get((case.name, name), [])) for name in names
            ]
            if not entry.reported and all(_misses(entry, *each, profiles) for each in groups):
                yield case, number, entry


def _misses(
    entry: Known, subject: Subject, results: Sequence[Result], profiles: Sequence[Profile]
) -> bool:
    place = {key: patterns for key, patterns in entry.when.items() if _is_place(key)}
    rest = {key: patterns for key, patterns in entry.when.items() if key not in place}
    # `system` is something else on the next machine, so having run it here settles nothing.
    elsewhere = {
        axis: values - ({result.axes.get(axis) for result in results} - {"system"})
        for axis, values in _values(subject, profiles).items()
    }
    ran_there = False
    for result in results:
        facts = facts_of(result)
        if result.status not in RAN:  # nothing was measured, so only its id can rule it out
            known = {key: patterns for key, patterns in entry.when.items() if key in result.axes}
            if fits(known, facts) is not False:
                return False
        elif fits(place, facts):
            ran_there = True
            if all(_may_fit(key, rest[key], facts, elsewhere.get(key, ())) for key in rest):
                return False
    return ran_there


def _is_place(key: str) -> bool:
    return key in MACHINE_KEYS or axes.of(key.partition(".")[0]).kind == "place"


def _may_fit(key: str, patterns: tuple[str, ...], facts: Facts, others: Iterable[str]) -> bool:
    """Whether the facts fit, or a value that did not run might, as `latest` or a range can."""
    answers = (fits({key: patterns}, {key: [value]}) for value in others)
    return bool(fits({key: patterns}, facts)) or any(answer is not False for answer in answers)


def _values(subject: Subject, profiles: Sequence[Profile]) -> dict[str, set[str]]:
    tables = [subject.values, *(table for p in profiles for table in (p.axes, *p.include))]
    return {axis: {v for table in tables for v in table.get(axis, ())} for axis in subject.axes}
