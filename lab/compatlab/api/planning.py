"""Turns a profile into the cells to run, without running any."""

import os
from collections.abc import Iterable

from msgspec.structs import replace

from compatlab.api import arguments
from compatlab.api.arguments import Axes, PathLike, Values
from compatlab.config import limits, values
from compatlab.config.document import inside
from compatlab.config.lab import Lab
from compatlab.errors import BadInput, choose
from compatlab.events import OnEvent, ignore
from compatlab.model.cell import Cell
from compatlab.model.plan import Plan
from compatlab.nightly import jobs
from compatlab.packages.services import Services, Settings
from compatlab.plan.select import pairwise, part_of, select
from compatlab.provision.catalog import require_pinned
from compatlab.runner.containment import check_suites
from compatlab.runner.planning import plan_cases
from compatlab.store import check_run_id


def new_services(wheels: PathLike | None, on_event: OnEvent | None) -> Services:
    """Return the cache, package index and tools that one call works with."""
    if not (on_event is None or callable(on_event)):
        raise BadInput(f"on_event takes a function, not {on_event!r}")
    folder = arguments.optional_path("wheels", wheels or os.environ.get("COMPATLAB_WHEELS") or None)
    if folder and not folder.is_dir():
        raise BadInput(f"--wheels {folder}: there is no such folder")
    settings = Settings(wheels=str(folder.resolve()) if folder else None)
    return Services(settings, on_event or ignore)


def plan_profile(
    services: Services, lab: Lab, name: PathLike | None, axes: Axes | None, as_of: object = None
) -> Plan:
    """Return all cells of a profile, with `axes` in place of its own values."""
    given = arguments.axis_values(axes)
    profile = lab.profile(arguments.optional_text("profile", name))
    profile = replace(profile, as_of=values.as_of(as_of) or profile.as_of)
    check_suites(lab, profile.cases, given)
    return plan_cases(services, profile, lab.cases(profile), given, lab.root)


def selected(whole: Plan, k: str | None, cells: Values | None = None) -> Plan:
    return select(whole, arguments.optional_text("k", k), arguments.texts("cells", cells))


def sampled(whole: Plan, sample: str | None, repeat: int | None) -> Plan:
    """Apply `--sample` and `--repeat`."""
    if sample is not None:
        choose("sample", arguments.text("sample", sample), ["pairwise"])
        whole = pairwise(whole)
    repeat = arguments.optional_count("repeat", repeat, limits.REPEATS)
    return replace(whole, repeat=repeat or whole.repeat)


def plan(
    profile: str | None = None,
    *,
    lab: PathLike | None = None,
    axes: Axes | None = None,
    k: str | None = None,
    cells: Values | None = None,
    repeat: int | None = None,
    sample: str | None = None,
    as_of: str | None = None,
    wheels: PathLike | None = None,
    on_event: OnEvent | None = None,
) -> Plan:
    """Return a profile's plan. Raises LabError unless every range and `latest` was looked up."""
    services = new_services(wheels, on_event)
    whole = plan_profile(services, arguments.find_lab(lab), profile, axes, as_of)
    made = sampled(selected(whole, k, cells), sample, repeat)
    require_pinned(services, made)
    return made


def list_cells(
    profile: str | None = None,
    *,
    lab: PathLike | None = None,
    axes: Axes | None = None,
    k: str | None = None,
) -> tuple[Cell, ...]:
    whole = plan_profile(new_services(None, None), arguments.find_lab(lab), profile, axes)
    return selected(whole, k).cells


def list_parts(lab: Lab, profile: str) -> list[str]:
    """Return the values that `run` takes as `part`. The network is not used."""
    whole = plan_profile(Services(Settings(offline=True)), lab, profile, None)
    return sorted({part_of(cell) for cell in whole.cells})


def plan_night(
    profile: str = "nightly",
    *,
    lab: PathLike | None = None,
    enable: Iterable[str] = (),
    out: PathLike | None = None,
    run_id: str | None = None,
    wheels: PathLike | None = None,
    on_event: OnEvent | None = None,
) -> jobs.JobPlans:
    """Return a plan for each of a profile's [[jobs]], and write them to `out` if it is given."""
    if out and not run_id:
        raise BadInput("--out needs --run-id, the id that the jobs will run under")
    run_id = run_id and check_run_id(run_id)
    found = arguments.find_lab(lab)
    nightly = found.profile(profile)
    with inside(found.profile_paths().get(nightly.name, profile)):
        chosen = jobs.chosen_jobs(nightly, enable)
    planned = jobs.plan_jobs(new_services(wheels, on_event), found, nightly, chosen)
    if out and run_id:
        jobs.write_night(planned, arguments.path("out", out), run_id)
    return planned
