"""nox sessions for a lab. A noxfile calls `register` and needs nothing else."""

import logging
import os
import sys
from pathlib import Path

import nox

from compatlab.config.lab import DEFAULT_PROFILE, Lab
from compatlab.errors import BadInput
from compatlab.plan.select import part_of
from compatlab.provision.context import Context, Settings
from compatlab.runner.planning import plan_cases
from compatlab.store import new_run_id

__all__ = ["register"]

log = logging.getLogger(__name__)


def register(root: Path) -> None:
    """Adds a session for each profile of the lab at `root`, and `cells`, `report` and `publish`."""
    lab = Lab(root.resolve())
    nox.options.default_venv_backend = "none"
    for name in lab.profile_paths():
        _add_profile(lab, name)
    _add_fan_out(lab, os.environ.get("COMPATLAB_PROFILE", DEFAULT_PROFILE))

    @nox.session(default=False)
    def report(session: nox.Session) -> None:
        """Render the dashboard from the store."""
        _compatlab(session, "report")

    @nox.session(default=False)
    def publish(session: nox.Session) -> None:
        """Append stores to the history branch, and render the site from all of it."""
        _compatlab(session, "publish")


def _compatlab(session: nox.Session, *arguments: str, run_id: str | None = None) -> None:
    command = [sys.executable, "-m", "compatlab", *arguments, *session.posargs]
    session.run(*command, env={"COMPATLAB_RUN_ID": run_id} if run_id else None, external=True)


def _add_profile(lab: Lab, name: str) -> None:
    def run(session: nox.Session) -> None:
        _compatlab(session, "run", name, "--lab", str(lab.root), "--xdist")

    try:
        run.__doc__ = lab.profile(name).description
    except BadInput as error:  # one bad file must not take the other sessions away
        run.__doc__ = f"Broken: {error}"
    nox.session(name=name, default=name == DEFAULT_PROFILE)(run)


def _add_fan_out(lab: Lab, name: str) -> None:
    try:
        profile = lab.profile(name)
        plan = plan_cases(
            Context(Settings(offline=True)), profile, lab.cases(profile), {}, lab.root
        )
    except BadInput as error:
        log.warning("no fan-out: %s", error)
        return
    parts = sorted({part_of(cell) for cell in plan.cells})
    # Under `nox -j` every session is a new process. They inherit this, and so are one run.
    shared = os.environ.setdefault("COMPATLAB_FAN_OUT_RUN", new_run_id())

    def cells(session: nox.Session, part: str) -> None:
        arguments = ("run", name, "--lab", str(lab.root), "--part", part, "-j", "1")
        _compatlab(session, *arguments, run_id=os.environ.get("COMPATLAB_RUN_ID") or shared)

    cells.__doc__ = f"A part of {name}; `nox -s cells -j N` runs them all as one run."
    parametrized = nox.parametrize("part", parts, ids=parts)(cells)
    nox.session(name="cells", default=False, allow_parallel=True)(parametrized)
