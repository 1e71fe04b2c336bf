"""Runs cells and stores their results: those of a profile, or those of one script."""

import contextlib
import dataclasses
import logging
import os
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from compatlab.api import arguments
from compatlab.api.arguments import Axes, PathLike, Values, raises_lab_error
from compatlab.api.options import OutputOptions, checked_with_outputs
from compatlab.api.planning import new_services, plan_profile, sampled, selected
from compatlab.api.results import CompletedRun, Interrupted, SavedCase
from compatlab.config.lab import Lab
from compatlab.errors import BadInput, LabError
from compatlab.events import Message, OnEvent, ignore
from compatlab.judge.exit import AS_EXPECTED, advisory_surprises, exit_code
from compatlab.model.case import Profile
from compatlab.model.plan import TRY, Plan
from compatlab.model.result import Result
from compatlab.model.status import RAN, Reason
from compatlab.plan.file import read_plan
from compatlab.plan.select import parse_shard, select
from compatlab.runner.confirm import Repeats
from compatlab.runner.planning import plan_cases
from compatlab.runner.runner import Finished, Options, Runner
from compatlab.runner.schedulers.dask.address import Cluster, cluster
from compatlab.runner.secrets import revealed
from compatlab.store import check_run_id

if TYPE_CHECKING:
    from compatlab.authoring.script import Draft

log = logging.getLogger(__name__)


@raises_lab_error
def run(
    profile: PathLike | None = None,
    *,
    lab: PathLike | None = None,
    store: PathLike | None = None,
    axes: Axes | None = None,
    k: str | None = None,
    cells: Values | None = None,
    jobs: int | None = None,
    xdist: bool = False,
    run_id: str | None = None,
    host_label: str | None = None,
    plan: PathLike | None = None,
    shard: str | None = None,
    changed: bool = False,
    resume: bool = False,
    allow_unavailable: bool = False,
    repeat: int | None = None,
    sample: str | None = None,
    as_of: str | date | None = None,
    wheels: PathLike | None = None,
    gpu_jobs: int = 2,
    scheduler: str | None = None,
    tls_ca: PathLike | None = None,
    tls_cert: PathLike | None = None,
    tls_key: PathLike | None = None,
    part: str | None = None,
    on_event: OnEvent | None = None,
) -> CompletedRun:
    """Run the cells of a lab's profile (default: `local`), as `compatlab run` does.

    The keywords are that command's flags. Cells that fail are results, and raise nothing.
    """
    if plan and (axes or as_of):
        flag = "-a" if axes else "--as-of"
        raise BadInput(f"the values in a --plan are fixed; give {flag} to `compatlab plan` instead")
    if scheduler is not None and changed:
        raise BadInput("--changed compares with this machine, so it cannot go with --scheduler")
    found = arguments.find_lab(lab)
    folder = arguments.optional_path("store", store) or found.default_store
    options = dataclasses.replace(
        runner_options(folder, jobs=jobs, run_id=run_id, host_label=host_label, resume=resume),
        xdist=xdist,
        gpu_jobs=arguments.count("gpu_jobs", gpu_jobs, 1, 1024),
        cluster=_cluster(scheduler, tls_ca, tls_cert, tls_key),
        folders={"<lab>": found.root},
    )
    own_shard = None if shard is None else parse_shard(arguments.text("shard", shard))
    services, notify = new_services(wheels, on_event), on_event or ignore
    if plan:
        whole = _read_plan(arguments.path("plan", plan), profile)
    else:
        whole = plan_profile(services, found, profile, axes, as_of)
    wanted = selected(whole, k, cells)
    own = sampled(select(wanted, None, (), part), sample, repeat)
    if wanted.cells and not own.cells and (k or cells):
        notify(Message(f"nothing to run in the part {part}: the selected cells are in other parts"))
        return CompletedRun(
            run_id=options.run_id or "", store=folder, results=[], exit_code=AS_EXPECTED
        )
    if not own.cells:
        raise LabError(
            f"nothing to run: no cell of the profile {own.profile} is selected; "
            "`compatlab list PROFILE` shows its cells"
        )
    own = revealed(own, found)

    with Runner(services, options, notify) as runner:
        finished = runner.run(own, shard=own_shard, changed=changed)
    done = completed(
        finished, folder, tuple(Reason) if allow_unavailable else own.allow_unavailable
    )
    if not (k or cells or part or shard or sample or plan):
        _warn_of_unused_known_failures(found, own, done.results)
    return done


@raises_lab_error
def try_script(
    script: PathLike,
    *,
    sample: str | None = None,
    jobs: int | None = None,
    run_id: str | None = None,
    host_label: str | None = None,
    allow_unavailable: bool = False,
    changed: bool = False,
    resume: bool = False,
    save: str | None = None,
    **shared: Unpack[OutputOptions],
) -> CompletedRun:
    """Run a script once for each combination of the values in `axes`, as `compatlab try` does.

    The keywords are that command's flags; `requires` is `--with`. Cells that fail are results,
    and raise nothing.
    """
    from compatlab.api.drafting import read_script
    from compatlab.authoring.expectation import expecting_group_a
    from compatlab.authoring.save import check_free
    from compatlab.authoring.script import SUBJECT, check_requirements

    path, options = arguments.path("script", script), checked_with_outputs(shared)
    lab, repeat, notify = options.lab, options.repeat, options.notify
    compare = bool(shared.get("compare"))
    drafted, given = read_script(
        path,
        options.axes,
        options.flags,
        files=options.files,
        requirement_files=options.requirement_files,
        yes=options.yes,
        notify=notify,
    )
    name = arguments.optional_text("save", save)
    own_lab = Lab.in_project(lab or Path.cwd())
    if name is not None:
        check_free(own_lab.root, name, drafted)
    default_store = (own_lab if name else arguments.find_lab(lab)).default_store
    folder = options.store or default_store
    running = dataclasses.replace(
        runner_options(folder, jobs=jobs, run_id=run_id, host_label=host_label, resume=resume),
        folders={"<lab>": path.resolve().parent},
    )
    services = new_services(options.wheels, notify)
    case = drafted.case
    whole = plan_cases(services, Profile(name=TRY), {case.name: case}, given, Path.cwd())
    own = sampled(whole, sample, repeat)
    check_requirements(services, case.subjects[SUBJECT], given.get("python", ()))
    for remark in drafted.remarks:
        notify(Message(remark))

    repeats = Repeats.THOROUGH if repeat is None else Repeats.NONE
    with Runner(services, running, notify) as runner:
        finished = runner.run(own, changed=changed, repeats=repeats, controls=True, compare=compare)
    done = completed(finished, folder, tuple(Reason) if allow_unavailable else ())
    if not name:
        return done
    results = done.results
    if compare and not options.flags.expect:
        drafted, results = expecting_group_a(drafted, results, finished.outputs, runner.log)
    return dataclasses.replace(done, saved=save_case(own_lab.root, name, drafted, results))


def runner_options(
    store: Path | None,
    *,
    jobs: int | None = None,
    run_id: str | None = None,
    host_label: str | None = None,
    resume: bool = False,
) -> Options:
    """Check the keywords that all runs share. Unset ones come from the COMPATLAB_ variables."""
    run_id = arguments.optional_text("run_id", run_id) or os.environ.get("COMPATLAB_RUN_ID")
    label = arguments.optional_text("host_label", host_label)
    if label is None:
        label = os.environ.get("COMPATLAB_HOST_LABEL") or None
    if label is not None and not (label.strip() and label.isprintable() and len(label) <= 100):
        raise BadInput(f"--host-label {label!r}: give 1 to 100 printable characters")
    return Options(
        store=store,
        run_id=check_run_id(run_id) if run_id else None,
        host=label,
        jobs=arguments.optional_count("jobs", jobs, 1024) or _cores(),
        resume=resume,
    )


def _cores() -> int:
    usable = getattr(os, "sched_getaffinity", None)
    return len(usable(0)) if usable else os.cpu_count() or 1


def _cluster(address: str | None, *tls_files: PathLike | None) -> Cluster | None:
    ca, certificate, key = (arguments.optional_path("a TLS file", each) for each in tls_files)
    for file in filter(None, (ca, certificate, key)):
        if address is None:
            raise BadInput("--tls-ca, --tls-cert and --tls-key need --scheduler")
        if not file.is_file():
            raise BadInput(f"the TLS file {file} does not exist")
    if address is None:
        return None
    return cluster(arguments.text("scheduler", address), ca, certificate, key)


def _read_plan(file: Path, profile: PathLike | None) -> Plan:
    plan, name = read_plan(file), arguments.optional_text("profile", profile)
    if name and name.casefold() != plan.profile.casefold():
        raise BadInput(f"{file} is a plan of the profile {plan.profile}, not of {name}")
    return plan


def completed(finished: Finished, store: Path, allowed: tuple[Reason, ...]) -> CompletedRun:
    """Return the run with its exit code, or raise it as Interrupted."""
    done = CompletedRun(
        run_id=finished.run_id,
        store=store,
        results=finished.results,
        exit_code=exit_code(finished.results, allowed, finished.plan),
        allowed=allowed,
        advisory=tuple(advisory_surprises(finished.results, finished.plan)),
    )
    if finished.interrupted:
        raise Interrupted(done)
    return done


def _warn_of_unused_known_failures(lab: Lab, plan: Plan, results: list[Result]) -> None:
    """Warn of each known failure that matches no cell. `results` must cover a whole profile."""
    if not any(case.known for case in plan.cases.values()):
        return
    from compatlab.analyse.unmatched import unmatched
    from compatlab.axes.selector import describe

    profiles = []
    for name in lab.profile_paths():
        with contextlib.suppress(BadInput):  # whoever runs that profile gets its error
            profiles.append(lab.profile(name))
    for case, number, entry in unmatched(plan.cases, results, profiles):
        selector = describe(entry.when)
        log.warning("known failure %d of %s matches no cell: %s", number, case.name, selector)


def save_case(lab: Path, name: str, drafted: "Draft", results: list[Result]) -> SavedCase | None:
    from compatlab.authoring.save import save

    if not any(result.status in RAN for result in results):
        log.warning("no cell ran, so nothing is saved")
        return None
    saved = save(lab, name, drafted, results)
    if saved.withheld:
        log.warning(
            "a password or token was not saved; "
            "put the whole value in any environment variable to run the case"
        )
    for cell in saved.left_out:
        log.warning("%s is left out of the case: no selector separates it from a pass", cell)
    return SavedCase(lab, lab / "cases" / name, len(saved.known))
