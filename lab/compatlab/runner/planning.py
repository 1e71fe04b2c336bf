"""Makes the plan of some cases or of one cell, asking the real index and this machine."""

import logging
from collections.abc import Mapping
from pathlib import Path

from msgspec.structs import replace

from compatlab import axes
from compatlab.config.lab import Lab
from compatlab.config.values import anchored
from compatlab.errors import BadInput, choose
from compatlab.model.case import AxisValues, Case, Profile
from compatlab.model.cell import parse_cell
from compatlab.model.plan import Plan
from compatlab.packages.services import Services
from compatlab.plan.expand import make_plan
from compatlab.plan.file import public_case
from compatlab.plan.select import clean_cell, keep
from compatlab.provision.catalog import LiveCatalog
from compatlab.runner import secrets
from compatlab.runner.worker import REPRO
from compatlab.store import Store

log = logging.getLogger(__name__)


def plan_cases(
    services: Services, profile: Profile, cases: Mapping[str, Case], flags: AxisValues, base: Path
) -> Plan:
    """Return the plan of some cases. Paths in `flags` start here, and those in files at `base`."""
    credentials = secrets.credentials_in(flags, [profile], cases.values())
    catalog = LiveCatalog(services.with_urls(credentials), anchored(flags, Path.cwd()), base)
    plan = make_plan(profile, cases, flags, catalog, base)
    for axis, values in flags.items():
        if axes.is_package(axis):
            catalog.check_exists(axis, values)
    return replace(plan, credentials=credentials)


def plan_cell(services: Services, lab: Lab, store: Store, cell_id: str) -> Plan:
    """Return the plan of one cell. A script from `try` is in no lab, and comes from the store."""
    typed: AxisValues = {axis: (value,) for axis, value in parse_cell(cell_id).axes.items()}
    given = secrets.credentials_in(typed)
    plan = _plan_of(services.with_urls(given), lab, store, cell_id)
    credentials = secrets.credentials_in({}, cases=plan.cases.values()) | given
    return secrets.revealed(replace(plan, credentials=credentials), lab)


def _plan_of(services: Services, lab: Lab, store: Store, cell_id: str) -> Plan:
    cell = clean_cell(cell_id)
    stored = _stored_plan(store, cell.id)
    try:
        case = lab.case(cell.case)
        subject = case.subjects[choose("subject", cell.subject, case.subjects)]
    except BadInput:
        if stored is None:
            raise
        return stored
    if stored:  # `latest`, git refs and paths stand for what they did in that run
        then, now = stored.cases[cell.case], public_case(case)
        if (then.subjects.get(cell.subject), then.files) != (now.subjects[subject.name], now.files):
            log.warning(
                "the case %s differs from its last stored run; it runs as it is now", case.name
            )
        return replace(stored, cases={case.name: case})
    alone = {case.name: replace(case, subjects={subject.name: subject})}
    flags: AxisValues = {axis: (value,) for axis, value in cell.axes.items()}
    plan = plan_cases(services, Profile(name=REPRO), alone, flags, lab.root)
    if len(plan.cells) != 1:
        listed = f", such as {plan.cells[0].id}" if plan.cells else " that its subject allows"
        raise BadInput(f"{cell_id} names {len(plan.cells) or 'no'} cells{listed}; name one")
    return plan


def _stored_plan(store: Store, cell_id: str) -> Plan | None:
    for run_id in reversed(store.run_ids()):
        for stored in reversed(store.run(run_id).plans):
            if cell_id in stored.cells:
                plan = store.plan(stored)
                cells = [cell for cell in plan.cells if cell.id == cell_id]
                return keep(plan, cells) if cells else None
    return None
