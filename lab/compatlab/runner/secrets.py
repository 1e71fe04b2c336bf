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
from compatlab.model.cell import without_credentials
from compatlab.model.plan import Plan
from compatlab.model.withheld import is_withheld, reveal, withhold
from compatlab.packages.services import Services
from compatlab.plan.file import revealed_subject


def with_credentials(
    services: Services,
    flags: AxisValues,
    profiles: Iterable[Profile] = (),
    cases: Iterable[Case] = (),
) -> Services:
    """Return services that know the credentials in these axis values, for running their cells."""
    tables = [*_tables_of(profiles, cases), flags]
    pairs = [(axis, value) for table in tables for axis in table for value in table[axis]]
    urls = {
        public: value for axis, value in pairs if (public := public_value(axis, value)) != value
    }
    return services.with_urls(urls)


def with_secrets(context: Services, plan: Plan, lab: Lab) -> Plan:
    """The old form of `revealed`, which changes its context."""
    services, plan = revealed(context, plan, lab)
    context.settings = services.settings
    return plan


def _tables_of(profiles: Iterable[Profile], cases: Iterable[Case]) -> Iterator[AxisValues]:
    """Yield every table of axis values in these profiles and cases."""
    for case in cases:
        for subject in case.subjects.values():
            yield subject.values
            for step in subject.steps:
                yield {axis: (value,) for axis, value in step.items()}
    for profile in profiles:
        yield from (profile.axes, *profile.include, *(job.axes for job in profile.jobs))


def revealed(services: Services, plan: Plan, lab: Lab) -> tuple[Services, Plan]:
    """Return the services and plan that give cells the very values and arguments as written.

    A withheld secret is looked for in the lab's files and the caller's variables, and recognised
    by its fingerprint. Raises BadInput if it is in neither.
    """
    subjects = {(cell.case, cell.subject): plan.subject_of(cell) for cell in plan.cells}
    tables = [cell.axes for cell in plan.cells] + [s for e in subjects.values() for s in e.steps]
    values = {value for table in tables for value in table.values()}
    words = {w for each in subjects.values() for w in (*each.command, *each.args, each.fail_on)}
    wanted = {text for text in values | words if text and is_withheld(text)}
    if not wanted:
        return services, plan

    known = dict(services.settings.urls)
    if wanted - known.keys():
        places = set(map(without_credentials, wanted))
        for text in (*os.environ.values(), *_texts_of(lab)):
            if without_credentials(text) in places and not is_withheld(text):
                known[withhold(text)] = text
    urls = {value: reveal(value, known) for value in sorted(values & wanted)}
    cases = dict(plan.cases)
    for (case, name), subject in subjects.items():
        with inside(f"{case}/{name}"):
            written = {name: revealed_subject(subject, known)}
        cases[case] = replace(cases[case], subjects=cases[case].subjects | written)
    return services.with_urls(urls), replace(plan, cases=cases)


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
