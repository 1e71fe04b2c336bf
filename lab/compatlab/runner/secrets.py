"""Gives a run the passwords and tokens that its cell ids, plans and stores leave out."""

import contextlib
import os
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from compatlab.axes import public_value
from compatlab.config.document import inside
from compatlab.config.lab import Lab
from compatlab.errors import BadInput
from compatlab.model.case import AxisValues, Case, Profile
from compatlab.model.plan import Plan
from compatlab.model.withheld import (
    is_fingerprint,
    is_withheld,
    public_part,
    reveal,
    withhold,
    withhold_argument,
)
from compatlab.plan.file import revealed_subject


def credentials_in(
    flags: AxisValues, profiles: Iterable[Profile] = (), cases: Iterable[Case] = ()
) -> dict[str, str]:
    """Return the axis values that hold a password or a token, by their spelling in cell ids."""
    tables = [*_tables_of(profiles, cases), flags]
    pairs = [(axis, value) for table in tables for axis in table for value in table[axis]]
    return {
        public: value for axis, value in pairs if (public := public_value(axis, value)) != value
    }


def _tables_of(profiles: Iterable[Profile], cases: Iterable[Case]) -> Iterator[AxisValues]:
    """Yield every table of axis values in these profiles and cases."""
    for case in cases:
        for subject in case.subjects.values():
            yield subject.values
            for step in subject.steps:
                yield {axis: (value,) for axis, value in step.items()}
    for profile in profiles:
        yield from (profile.axes, *profile.include, *(job.axes for job in profile.jobs))


def revealed(plan: Plan, lab: Lab) -> Plan:
    """Return a plan that was read from a file or a store, with its secrets put back.

    A withheld secret is looked for in the lab's files and the caller's variables, and recognised
    by its fingerprint. Raises BadInput if it is in neither.
    """
    subjects = {(cell.case, cell.subject): plan.subject_of(cell) for cell in plan.cells}
    tables = [cell.axes for cell in plan.cells] + [s for e in subjects.values() for s in e.steps]
    values = {value for table in tables for value in table.values()}
    words = {w for each in subjects.values() for w in (*each.command, *each.args, each.fail_on)}
    wanted = {text for text in values | words if text and is_withheld(text)}
    if not wanted:
        return plan

    known = dict(plan.credentials)
    if wanted - known.keys():
        places = set(map(public_part, wanted))
        texts = dict.fromkeys([*os.environ.values(), *_texts_of(lab)])
        for text in texts:
            if public_part(text) in places and not is_withheld(text):
                known[withhold(text)] = known[withhold_argument(text)] = text
        for axis, value in {pair for table in tables for pair in table.items()}:
            if value not in known and is_fingerprint(value):
                # A fingerprint is slow to make, so the variable of the same name comes first.
                tried = (os.environ.get(axis.removeprefix("env."), ""), *texts)
                fitting = (it for it in tried if it != value and public_value(axis, it) == value)
                if original := next(fitting, None):
                    known[value] = original
    urls = {value: reveal(value, known) for value in sorted(values & wanted)}
    cases = dict(plan.cases)
    for (case, name), subject in subjects.items():
        with inside(f"{case}/{name}"):
            written = {name: revealed_subject(subject, known)}
        cases[case] = replace(cases[case], subjects=cases[case].subjects | written)
    return replace(plan, cases=cases, credentials=plan.credentials | urls)


def _texts_of(lab: Lab) -> Iterator[str]:
    """Yield the values and arguments in the lab's files. A broken file is skipped."""
    profiles, cases = [], []
    for name in lab.profile_paths():
        with contextlib.suppress(BadInput):
            profiles.append(lab.profile(name))
    for name in lab.case_paths():
        with contextlib.suppress(BadInput):
            cases.append(lab.case(name))
    for table in _tables_of(profiles, cases):
        for values in table.values():
            yield from values
    for case in cases:
        for subject in case.subjects.values():
            yield from (*subject.command, *subject.args, subject.fail_on or "")
