"""Checks each operator of some libraries in each type, with no configuration."""

import dataclasses
import logging
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from compatlab.api import arguments
from compatlab.api.arguments import Axes, PathLike, Values, raises_lab_error
from compatlab.api.planning import new_services, sampled
from compatlab.api.results import CompletedRun
from compatlab.api.running import completed, runner_options
from compatlab.authoring.operator_case import case_of
from compatlab.authoring.script import check_requirements
from compatlab.cache import Cache
from compatlab.config.lab import Lab
from compatlab.config.operators import CASE
from compatlab.errors import BadInput
from compatlab.events import OnEvent, ignore
from compatlab.model.case import Case, Known, Profile, Subject
from compatlab.model.plan import CHECK, Plan
from compatlab.model.result import Result
from compatlab.model.status import Reason
from compatlab.operators.table import selected
from compatlab.runner.confirm import Repeats
from compatlab.runner.planning import plan_cases
from compatlab.runner.runner import Runner

if TYPE_CHECKING:
    import pandas as pd

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True, kw_only=True, repr=False)
class OpsRun(CompletedRun):
    """The results of `ops`. Each has the records of its checks as `ops`."""

    def checks(self) -> "pd.DataFrame":
        """Return a row for each check of each cell."""
        from compatlab.report.operators.frames import checks_frame

        return checks_frame(self.results)

    def to_csv(self) -> str:
        from compatlab.report.operators.frames import as_csv

        return as_csv(self.results)

    def to_markdown(self) -> str:
        from compatlab.report.operators.frames import as_markdown

        return as_markdown(self.results)


@raises_lab_error
def ops(
    *libraries: PathLike | Values,
    axes: Axes | None = None,
    requires: Values | None = None,
    k: str | None = None,
    pass_env: Values | None = None,
    timeout: float | None = None,
    memory: str | int | None = None,
    repeat: int | None = None,
    as_of: str | date | None = None,
    wheels: PathLike | None = None,
    lab: PathLike | None = None,
    store: PathLike | None = None,
    sample: str | None = None,
    jobs: int | None = None,
    run_id: str | None = None,
    host_label: str | None = None,
    allow_unavailable: bool = False,
    changed: bool = False,
    resume: bool = False,
    on_event: OnEvent | None = None,
) -> OpsRun:
    """Check which operators of some libraries work in which types, as `compatlab ops` does.

    A library is a name that the lab knows, a module with the array API's functions, or an
    adapter's file. The keywords are that command's flags; `requires` is `--with`. Checks that
    fail are results, and raise nothing.
    """
    names = [name for each in libraries for name in arguments.texts("libraries", each)]
    if not names:
        raise BadInput("name a library, as in ops('numpy')")
    given, words = arguments.axis_values(axes), (arguments.optional_text("k", k) or "").split()
    selected(words)
    flags = arguments.script_flags(
        args=words, requires=requires, timeout=timeout, memory=memory, as_of=as_of
    )
    services, found = new_services(wheels, on_event), arguments.find_lab(lab)
    case = case_of(names, given, flags, services)

    def completed_subject(subject: Subject) -> Subject:
        assert subject.suite
        check_requirements(services, subject, given.get("python", ()))
        return replace(
            subject,
            pass_env=arguments.variable_names(pass_env, subject.axes),
            suite=replace(subject.suite, partial=bool(words)),
        )

    subjects = {name: completed_subject(each) for name, each in case.subjects.items()}
    case = replace(case, subjects=subjects, known=_known_failures(found, case))
    whole = plan_cases(services, Profile(name=CHECK), {CASE: case}, given, Path.cwd())
    if idle := subjects.keys() - {cell.subject for cell in whole.cells}:
        raise BadInput(f"{min(idle)} compiles its kernels with clang; add one to -a cc")
    folder = arguments.optional_path("store", store) or found.default_store
    options = dataclasses.replace(
        runner_options(folder, jobs=jobs, run_id=run_id, host_label=host_label, resume=resume),
        folders={"<lab>": Path.cwd()},
    )
    with Runner(services, options, on_event or ignore) as runner:
        finished = runner.run(sampled(whole, sample, repeat), changed=changed, repeats=Repeats.NONE)
    done = completed(finished, folder, tuple(Reason) if allow_unavailable else ())
    return OpsRun(**{field.name: getattr(done, field.name) for field in dataclasses.fields(done)})


def script_for(runner: Runner, plan: Plan, stored: Result | None, cache: Cache) -> str:
    """Return a script that shows a finding of a plan's one cell. It runs if none is stored."""
    from compatlab.report.operators import script

    suite = plan.subject_of(plan.cells[0]).suite
    only = suite.only if suite else ()
    if not (stored and script.checks_named(stored, only)):
        with runner:
            stored = runner.evaluate(plan)[0].result
    return script.script_of(stored, script.worst_of(stored, only), cache)


def _known_failures(lab: Lab, case: Case) -> tuple[Known, ...]:
    """Return those that `accept` wrote for these libraries, if it did."""
    if lab.bundled or CASE not in lab.case_paths():
        return ()
    kept = lab.case(CASE)
    for name, file in case.files.items():
        if kept.files.get(name, file).content != file.content:
            copy = lab.case_paths()[CASE].parent / name
            log.warning("%s differs from %s, the copy that `compatlab run` checks", name, copy)
    return tuple(each for each in kept.known if each.subject in (None, *case.subjects))
