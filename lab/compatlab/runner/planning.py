"""Makes a plan from a lab's files, with the real index and this machine to ask."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from msgspec.structs import replace

from compatlab.config.values import anchored
from compatlab.model.case import AxisValues, Case, Profile
from compatlab.model.cell import without_credentials
from compatlab.model.plan import Plan
from compatlab.plan.expand import make_plan
from compatlab.provision.catalog import LiveCatalog
from compatlab.provision.context import Context


def plan_cases(
    context: Context, profile: Profile, cases: Mapping[str, Case], flags: AxisValues, base: Path
) -> Plan:
    """Paths among `flags` start at the current folder, and those in files at `base`.

    A plan holds no credentials. They are left in the context's settings, for this run alone.
    """
    urls = {without_credentials(value): value for value in _values(profile, cases, flags)}
    urls = {public: private for public, private in urls.items() if public != private}
    context.settings = replace(context.settings, urls=context.settings.urls | urls)
    catalog = LiveCatalog(context, anchored(flags, Path.cwd()), base)
    plan = make_plan(profile, cases, flags, catalog)
    for axis, values in flags.items():
        if axis.startswith("pkg."):
            catalog.check_exists(axis, values)
    return plan


def _values(profile: Profile, cases: Mapping[str, Case], flags: AxisValues) -> Iterator[str]:
    own = [subject.values for case in cases.values() for subject in case.subjects.values()]
    for table in (*own, profile.axes, *profile.include, flags):
        for values in table.values():
            yield from values
