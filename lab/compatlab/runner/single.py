"""One cell by its id, outside any run: to watch it, or to stand in its environment."""

import logging
import os
import shlex
import subprocess
from collections.abc import Callable
from pathlib import Path

from msgspec.structs import replace

from compatlab import host
from compatlab.axes.place import platform_kind
from compatlab.config.lab import Lab
from compatlab.errors import BadInput, LabError, choose
from compatlab.execute.attempt import command_of, variables_of
from compatlab.model.case import AxisValues, Profile
from compatlab.model.cell import parse_cell
from compatlab.model.outcome import Blocked
from compatlab.model.plan import Plan
from compatlab.packages.context import Context
from compatlab.plan.public import public_case
from compatlab.plan.select import clean_cell, keep
from compatlab.provision.needs import needs_of
from compatlab.runner import secrets
from compatlab.runner.job import Worker
from compatlab.runner.planning import plan_cases
from compatlab.store import Store

log = logging.getLogger(__name__)


def plan_cell(context: Context, lab: Lab, store: Store, cell_id: str) -> Plan:
    """A plan of that one cell. A script from `try`, which is in no lab, comes from the store."""
    typed = parse_cell(cell_id).axes
    secrets.remember(context, [{axis: (value,) for axis, value in typed.items()}])
    return secrets.with_secrets(context, _plan_of(context, lab, store, cell_id), lab)


def _plan_of(context: Context, lab: Lab, store: Store, cell_id: str) -> Plan:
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
    plan = plan_cases(context, Profile(name="repro"), alone, flags, lab.root)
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


def open_shell(worker: Worker, say: Callable[[str], None]) -> int:
    """A shell with the variables and the fresh folders of the first run of the job's cell."""
    plan = worker.job.plan
    work = worker.work(plan.cells[0])
    needs = needs_of(plan, work.cell)[0]
    if not platform_kind(needs.platform).local:
        raise BadInput(f"--shell opens a shell on this machine, and cannot on {needs.platform}")
    environment = worker.provisioner.get(needs)
    if isinstance(environment, Blocked):
        raise LabError(f"{environment.status}: {environment.summary}")
    agent = worker.provisioner.agent(environment.machine)
    attempt = agent.begin(work.stock, work.case.files)
    environ = attempt.environ(environment, variables_of(work, work.subject.steps[0]))
    environ |= {"TERM": os.environ.get("TERM", "dumb"), "PS1": "(cell) $ "}
    command = ["python"] * (not work.subject.command) + command_of(work.subject)
    say(f"The cell runs: {shlex.join(command)}\nIts folders are removed when you leave.")
    shell = [bash, "--norc"] if (bash := host.which("bash")) else ["sh"]
    return subprocess.run(shell, env=environ, cwd=Path(attempt.variables["PWD"])).returncode
