"""Finds the cause of a bug from a report, as `compatlab why` does."""

import dataclasses
import json
import logging
import os
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import msgspec
from msgspec.structs import replace

from compatlab import toolchains
from compatlab.api import arguments
from compatlab.api.arguments import Axes, PathLike, Values, raises_lab_error
from compatlab.api.drafting import Ask, ask, read_script
from compatlab.api.planning import new_services
from compatlab.api.problem_files import takes_drafts
from compatlab.api.results import SavedCase
from compatlab.api.running import runner_options, save_case
from compatlab.authoring.consent import Consent
from compatlab.authoring.save import check_free
from compatlab.authoring.script import SUBJECT, check_requirements, with_files, with_requirements
from compatlab.config import values
from compatlab.config.lab import Lab
from compatlab.errors import BadInput
from compatlab.events import Message, OnEvent, ignore
from compatlab.judge.output import Tolerance
from compatlab.model.case import AxisValues, Case, Profile, digest
from compatlab.model.result import Result
from compatlab.model.status import Status
from compatlab.model.why import WHY, Behaviour, Cause, Fix, MatchesReport, WhyOutcome, WhyRecord
from compatlab.packages.services import Services
from compatlab.plan.file import public_case
from compatlab.provision.catalog import check_known
from compatlab.report.standalone import commands_for
from compatlab.report.text import code_block
from compatlab.runner.planning import plan_cases, plan_cell
from compatlab.runner.runner import Runner
from compatlab.search.why import description, suite
from compatlab.search.why.answer import Answer
from compatlab.search.why.conda_cells import CondaCells
from compatlab.search.why.problem import BugFlags, Problem, make_problem
from compatlab.search.why.project_cells import ProjectCells
from compatlab.search.why.saving import ProofCase, as_case
from compatlab.search.why.start import Start
from compatlab.store import Store, Writer, new_run_id

log = logging.getLogger(__name__)

_HEADLINES = {
    "verified": "The cause is found, and proved both ways.",
    "likely": "A likely cause is found, but not proved.",
    "not-reproduced": "The bug was not reproduced.",
    "unexplained": "No cause was found.",
}


@dataclass(frozen=True, kw_only=True)
class WhyAnswer:
    """What `why` found. Its first attributes are the keys of `why --json`."""

    outcome: WhyOutcome
    tried: int
    run: str
    causes: tuple[Cause, ...]
    fixes: tuple[Fix, ...]
    matches_report: MatchesReport | None
    behaviours: tuple[Behaviour, ...]
    record: WhyRecord = dataclasses.field(repr=False)
    store: Path
    results: list[Result] = dataclasses.field(repr=False)
    """One for each cell that ran."""
    cases: dict[str, Case] = dataclasses.field(repr=False)
    """The script and files of each cell."""
    saved: SavedCase | None = None

    @property
    def exit_code(self) -> int:
        return {"verified": 0, "not-reproduced": 1}.get(self.outcome, 3)

    @property
    def text(self) -> str:
        return "\n".join(self.record.lines)

    def to_json(self) -> str:
        return json.dumps(msgspec.to_builtins(self.record), indent=2)

    def to_markdown(self) -> str:
        """Return a reply for the bug's thread, with commands that need no compatlab."""
        record = self.record
        results = {result.cell: result for result in self.results}
        exits_0 = record.failing and results[record.failing].status is Status.PASS
        bad, good = ("shows the symptom", "does not") if exits_0 else ("fails", "passes")
        shown = [(f"This {bad}", record.failing)]
        shown += [(f"This {good}", pair.passing) for pair in record.proof[:1]]
        parts = [f"**{_HEADLINES[record.outcome]}**", code_block(self.text, "text")]
        for title, cell in shown:
            if cell:
                commands = code_block(commands_for(results[cell], self.cases[cell]), "sh")
                subject = self.cases[cell].subjects[results[cell].subject]
                language = toolchains.language_of(subject.script)
                tool = language.title if language else "uv"
                tool += " and micromamba" if "micromamba create" in commands else ""
                summary = f"<summary>{title} (it needs only {tool})</summary>"
                parts.append(f"<details>{summary}\n\n{commands}\n\n</details>")
        return "\n\n".join(parts) + "\n"

    def render(self) -> Path:
        """Write the store's dashboard, and return the path of this search's page."""
        from compatlab.report.dashboard.site import render
        from compatlab.report.dashboard.why import why_page

        return why_page(render(Store(self.store), self.store / "site").parent, self.run).resolve()


@takes_drafts
@raises_lab_error
def why(
    script: PathLike,
    *,
    test: str | None = None,
    bad: Values | None = None,
    good: Values | None = None,
    bug: str | None = None,
    expect: str | None = None,
    compare: bool = False,
    rtol: float | None = None,
    atol: float | None = None,
    slower: float | None = None,
    budget: int = 60,
    axes: Axes | None = None,
    requires: Values | None = None,
    requirement_files: Values | None = None,
    args: Values | None = None,
    build: Values | None = None,
    files: Values | None = None,
    runs: int | None = None,
    repeat: int | None = None,
    timeout: float | None = None,
    memory: str | int | None = None,
    fail_on: str | None = None,
    as_of: str | date | None = None,
    pass_env: Values | None = None,
    wheels: PathLike | None = None,
    lab: PathLike | None = None,
    store: PathLike | None = None,
    jobs: int | None = None,
    resume: bool = True,
    save: str | None = None,
    draft: PathLike | None = None,
    yes: bool | Ask = False,
    on_event: OnEvent | None = None,
) -> WhyAnswer:
    """Find what makes a script fail, prove it, and look for the first fix.

    `script` is a script, a transcript, a notebook, a Markdown report, or the id of a stored cell.
    The keywords are the flags of `compatlab why`; `requires` is `--with`. With `draft`, it writes
    that folder, runs nothing, and returns the folder's path.
    """
    target, given = arguments.text("script", script), arguments.axis_values(axes)
    symptom = _bug(bug, expect, compare, rtol, atol, slower)
    flags = arguments.script_flags(
        args=args,
        requires=requires,
        build=build,
        runs=runs,
        timeout=timeout,
        memory=memory,
        fail_on=fail_on,
        as_of=as_of,
        pass_env=pass_env,
    )
    name = arguments.optional_text("save", save)
    own_lab = Lab.in_project(arguments.optional_path("lab", lab) or Path.cwd())
    opened = arguments.open_store(store or (own_lab.default_store if name else None), lab)
    said_bad = description.read_environment("--bad", arguments.texts("bad", bad), opened)
    said_good = description.read_environment("--good", arguments.texts("good", good), opened)
    services, notify = new_services(wheels, on_event), on_event or ignore
    extra_files = arguments.paths("files", files)
    listings = arguments.paths("requirement_files", requirement_files)

    drafted, stored, test = None, description.Description(), arguments.optional_text("test", test)
    if (named := description.STORED_CELL.fullmatch(target.strip())) and not os.path.exists(target):
        if name:
            raise BadInput("--save keeps a script as a case, and a cell has one already")
        plan = plan_cell(services, arguments.find_lab(lab), opened, named["cell"], test)
        cell, services = plan.cells[0], services.with_urls(plan.credentials)
        flags, remarks = with_requirements(flags, listings, given)
        subject, own_axes = flags.applied_to(plan.subject_of(cell)), cell.axes
        if tests := subject.suite:
            subject = suite.with_dependencies(subject, tests, services)
            if sides := suite.stored_sides(opened, cell.id, tests, named["run"]):
                stored, said_good, own_axes = sides[0], said_good or sides[1], {}
        elif named["run"]:
            stored, own_axes = description.of_stored(opened, cell.id, named["run"]), {}
        case = replace(
            with_files(plan.cases[cell.case], extra_files), subjects={cell.subject: subject}
        )
        given = {axis: (value,) for axis, value in own_axes.items()} | given
    elif test is not None:
        raise BadInput(f"--test needs the id of a cell that `check` ran, and {target} is not one")
    else:
        said = [each for each in (description.of_axes(given), said_bad, said_good) if each]
        drafted, given = read_script(
            Path(target),
            given,
            flags,
            more_axes=dict.fromkeys(axis for each in said for axis in each.package_axes),
            files=extra_files,
            requirement_files=listings,
            yes=yes,
            searching=True,
            notify=notify,
        )
        case, remarks = drafted.case, drafted.remarks
        check_requirements(services, case.subjects[SUBJECT])
        if name is not None:
            check_free(own_lab.root, name, drafted)
    for remark in remarks:
        notify(Message(remark))
    report = drafted.report if drafted else None
    flagged = description.of_axes(given).over(stored)
    problem = make_problem(case, report, symptom, flagged, said_bad, said_good)
    run_id, resumed = _run_for(problem, opened, resume, notify)
    problem = dataclasses.replace(
        problem,
        budget=arguments.count("budget", budget, 1, 10_000),
        repeat=arguments.optional_count("repeat", repeat, 10_000) or 1,
    )

    def agree(project: str) -> None:
        assert drafted
        ask(yes, drafted, Consent(projects=(project,)))
        check_known(services, project)

    options = runner_options(opened.root, jobs=jobs, run_id=run_id, resume=resumed)
    options = dataclasses.replace(options, folders={"<lab>": drafted.folder} if drafted else {})
    with services.cache.in_use():  # so that saving finds what the search fetched
        with Runner(services, options, notify) as runner:
            kind = ProjectCells if toolchains.language_of(problem.subject.script) else CondaCells
            cells = kind(runner, services, problem.case, notify)
            start = Start(problem, cells, notify, agree)
            answer = Answer(problem, start.leads, cells, start.notes)
            record = answer.record(run_id)
        Writer(opened.root, run_id).add_why(record)
        saved = None
        if name and drafted:
            saved = _save(own_lab.root, name, as_case(drafted, symptom, answer, cells), services)
    return WhyAnswer(
        outcome=record.outcome,
        tried=record.tried,
        run=run_id,
        causes=record.causes,
        fixes=record.fixes,
        matches_report=record.matches_report,
        behaviours=record.behaviours,
        record=record,
        store=opened.root,
        results=list(cells.results.values()),
        cases={
            r.cell: public_case(cells.plan_of(s).cases[r.case]) for s, r in cells.results.items()
        },
        saved=saved,
    )


def _bug(
    pattern: str | None,
    expect: str | None,
    compare: bool,
    rtol: float | None,
    atol: float | None,
    slower: float | None,
) -> BugFlags:
    if slower is not None and not (isinstance(slower, int | float) and 1 < slower < 1e6):
        raise BadInput(f"--slower takes a factor above 1, not {slower!r}")
    said = {"--bug": pattern, "--expect": expect, "--slower": slower}
    if len(both := [flag for flag, value in said.items() if value]) > 1 or (
        compare and (pattern or slower)
    ):
        raise BadInput(
            f"{both[0]} and {[*both, '--compare'][1]} each say what the bug is; give one"
        )
    return BugFlags(
        pattern=values.pattern(arguments.optional_text("bug", pattern)),
        expect=arguments.optional_text("expect", expect),
        compare=compare,
        tolerance=Tolerance(rtol, atol),
        slower=slower,
    )


def _run_for(problem: Problem, store: Store, resume: bool, notify: OnEvent) -> tuple[str, bool]:
    """Return the run's id, and whether it is that of an unfinished search for the same answer."""
    ending = f"-{digest(problem.case, problem.flags, problem.start, problem.good)[:6]}"
    earlier = [each for each in store.run_ids(recorded=False) if each.endswith(ending)]
    if resume and earlier and store.why(earlier[-1]) is None:
        notify(Message(f"resuming {earlier[-1]}"))
        return earlier[-1], True
    return new_run_id() + ending, False


def _save(lab: Path, name: str, proof: ProofCase | str, services: Services) -> SavedCase | None:
    """Run the case as it will be saved, so that its known failures are those that it shows."""
    if isinstance(proof, str):
        log.warning("nothing is saved: %s", proof)
        return None
    cases = {proof.draft.case.name: proof.draft.case}
    results = []
    with Runner(services) as runner:
        for each in proof.cells:
            flags: AxisValues = {axis: (value,) for axis, value in each.items()}
            plan = plan_cases(services, Profile(name=WHY), cases, flags, Path.cwd())
            results += runner.run(replace(plan, repeat=proof.repeat)).results
    return save_case(lab, name, proof.draft, results)
