"""Makes a plan from a lab's files, with the real index and this machine to ask."""

from collections.abc import Mapping
from pathlib import Path

from compatlab.config.values import anchored
from compatlab.model.case import AxisValues, Case, Profile
from compatlab.model.plan import Plan
from compatlab.packages.context import Context
from compatlab.plan.expand import make_plan
from compatlab.provision.catalog import LiveCatalog
from compatlab.runner import secrets


def plan_cases(
    context: Context, profile: Profile, cases: Mapping[str, Case], flags: AxisValues, base: Path
) -> Plan:
    """Paths among `flags` start at the current folder, and those in files at `base`.

    Cell ids hold no passwords or tokens. Those are kept in the context's settings.
    """
    secrets.remember(context, [*secrets.tables_of([profile], cases.values()), flags])
    catalog = LiveCatalog(context, anchored(flags, Path.cwd()), base)
    plan = make_plan(profile, cases, flags, catalog)
    for axis, values in flags.items():
        if axis.startswith("pkg."):
            catalog.check_exists(axis, values)
    return plan
