"""Finds the cause of a bug from a report, as `compatlab why` does."""

import dataclasses
import json
import os
import re
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import msgspec
from msgspec.structs import replace
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from compatlab.api import arguments
from compatlab.api.arguments import Axes, PathLike, Values, raises_lab_error
from compatlab.api.drafting import Ask, read_script
from compatlab.api.planning import new_services
from compatlab.api.results import SavedCase
from compatlab.api.running import runner_options, save_case
from compatlab.authoring.save import check_free
from compatlab.authoring.script import SUBJECT, Draft, check_requirements
from compatlab.config import values
from compatlab.config.lab import Lab
from compatlab.errors import BadInput
from compatlab.events import Message, OnEvent, ignore
from compatlab.judge.output import Tolerance
from compatlab.model.case import Case
from compatlab.model.result import Result
from compatlab.model.why import WHY, Cause, Fix, WhyOutcome, WhyRecord
from compatlab.plan.file import public_case
from compatlab.report.standalone import commands_for
from compatlab.report.text import code_block
from compatlab.runner.planning import plan_cell
from compatlab.runner.runner import Runner
from compatlab.search.why import start
from compatlab.search.why.answer import Answer
from compatlab.search.why.cells import Cells
from compatlab.search.why.inquiry import Inquiry, investigate
from compatlab.search.why.start import Description
from compatlab.store import Store, Writer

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
        shown = [("This fails", record.failing)]
        shown += [("This passes", pair.passing) for pair in record.proof[:1]]
        parts = [f"**{_HEADLINES[record.outcome]}**", code_block(self.text, "text")]
        for title, cell in shown:
            if cell:
                commands = code_block(commands_for(results[cell], self.cases[cell]), "sh")
                summary = f"<summary>{title} (it needs only uv)</summary>"
                parts.append(f"<details>{summary}\n\n{commands}\n\n</details>")
        return "\n\n".join(parts) + "\n"

    def render(self) -> Path:
        """Write the store's dashboard, and return the path of this search's page."""
        from compatlab.report.dashboard.site import render
        from compatlab.report.dashboard.why import why_page

        return why_page(render(Store(self.store), self.store / "site").parent, self.run).resolve()


@raises_lab_error
def why(
    script: PathLike,
    *,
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
    wheels: PathLike | None = None,
    lab: PathLike | None = None,
    store: PathLike | None = None,
    jobs: int | None = None,
    resume: bool = False,
    save: str | None = None,
    yes: bool | Ask = False,
    on_event: OnEvent | None = None,
) -> WhyAnswer:
    """Find what makes a script fail, prove it, and look for the first fix.

    `script` is a script, a transcript, a notebook, a Markdown report, or the id of a stored cell.
    The keywords are the flags of `compatlab why`; `requires` is `--with`.
    """
    target, given = arguments.text("script", script), arguments.axis_values(axes)
    if slower is not None and not (isinstance(slower, int | float) and 1 < slower < 1e6):
        raise BadInput(f"--slower takes a factor above 1, not {slower!r}")
    if slower and (expect or compare or bug):
        raise BadInput("--slower makes the time the bug; leave out --bug, --expect and --compare")
    flags = arguments.script_flags(
        args=args,
        requires=requires,
        build=build,
        runs=runs,
        timeout=timeout,
        memory=memory,
        fail_on=fail_on,
        as_of=as_of,
    )
    name = arguments.optional_text("save", save)
    own_lab = Lab.in_project(arguments.optional_path("lab", lab) or Path.cwd())
    opened = (
        Store(own_lab.default_store) if name and not store else arguments.open_store(store, lab)
    )
    said_bad = start.read_environment("--bad", arguments.texts("bad", bad), opened)
    said_good = start.read_environment("--good", arguments.texts("good", good), opened)
    services, notify = new_services(wheels, on_event), on_event or ignore

    drafted = None
    if re.fullmatch(r"[^/]+/[^/]+\[.*\]\s*", target) and not os.path.exists(target):
        if name:
            raise BadInput("--save keeps a script as a case, and a cell has one already")
        plan = plan_cell(services, arguments.find_lab(lab), opened, target)
        cell = plan.cells[0]
        subject = flags.applied_to(plan.subject_of(cell))
        case = replace(plan.cases[cell.case], subjects={cell.subject: subject})
        given = {axis: (value,) for axis, value in cell.axes.items()} | given
    else:
        named = [f"pkg.{each}" for said in (said_bad, said_good) if said for each in said.named]
        drafted, given = read_script(
            Path(target),
            given,
            flags,
            more_axes=named,
            files=arguments.paths("files", files),
            requirement_files=arguments.paths("requirement_files", requirement_files),
            yes=yes,
            searching=True,
            notify=notify,
        )
        case = drafted.case
        check_requirements(services, case.subjects[SUBJECT])
        if name is not None:
            check_free(own_lab.root, name, drafted)
        for remark in drafted.remarks:
            notify(Message(remark))
    inquiry, case = _inquiry(case, drafted, start.of_axes(given), said_bad, said_good)
    inquiry = dataclasses.replace(
        inquiry,
        bug=values.pattern(arguments.optional_text("bug", bug)),
        expect=arguments.optional_text("expect", expect),
        compare=compare,
        tolerance=Tolerance(rtol, atol),
        slower=slower,
        budget=arguments.count("budget", budget, 1, 10_000),
        repeat=arguments.optional_count("repeat", repeat, 10_000) or 1,
    )
    run_id = _unfinished(opened, notify) if resume else None
    options = runner_options(opened.root, jobs=jobs, run_id=run_id, resume=bool(run_id))
    options = dataclasses.replace(options, folders={"<lab>": drafted.folder} if drafted else {})
    contained = inquiry.start.axes.get("platform", "").startswith("docker:")
    with Runner(services, options, notify) as runner:
        cells = Cells(runner, services, case, notify, contained=contained)
        answer = investigate(inquiry, cells, notify)
        record = answer.record(runner.run_id)
    Writer(opened.root, record.run).add_why(record)
    return WhyAnswer(
        outcome=record.outcome,
        tried=record.tried,
        run=record.run,
        causes=record.causes,
        fixes=record.fixes,
        record=record,
        store=opened.root,
        results=list(cells.results.values()),
        cases={
            r.cell: public_case(cells.plan_of(s).cases[r.case]) for s, r in cells.results.items()
        },
        saved=_save(own_lab.root, name, drafted, answer, cells, notify)
        if name and drafted
        else None,
    )


def _inquiry(
    case: Case,
    drafted: Draft | None,
    flagged: Description,
    bad: Description | None,
    good: Description | None,
) -> tuple[Inquiry, Case]:
    """Lay the flags over the report, and the two environments over both."""
    (subject,) = case.subjects.values()
    report = drafted and drafted.report
    base = flagged.over(start.of_requirements(subject.requires))
    if subject.as_of and subject.as_of != "release" and not base.day:
        base = dataclasses.replace(base, day=date.fromisoformat(subject.as_of))
    if report:
        told = start.of_listing(report.bad, install=False)
        variables = {f"env.{name}": value for name, value in report.variables.items()}
        base = base.over(dataclasses.replace(told, axes={**told.axes, **variables}))
    failing = bad.over(base) if bad else base
    named = [*flagged.named, *(name for said in (bad, good) if said for name in said.named)]
    names = [canonicalize_name(Requirement(each).name) for each in subject.requires]
    more = [name for name in dict.fromkeys([*named, *subject.build]) if name not in names]
    subject = replace(subject, requires=(*subject.requires, *more))
    script = case.files.get(subject.script or "")
    inquiry = Inquiry(
        start=failing,
        good=good and good.over(dataclasses.replace(base, remarks=())),
        is_bad=bad is not None,
        required=(*names, *more),
        source=script.content.decode(errors="replace") if script else "",
    )
    if report:
        inquiry = dataclasses.replace(inquiry, reported=report.seen)
    return inquiry, replace(case, subjects={subject.name: subject})


def _unfinished(store: Store, notify: OnEvent) -> str | None:
    """Return the id of the latest search if it never came to its answer."""
    for run_id in reversed(store.run_ids(recorded=False)):
        if store.run(run_id).profiles == (WHY,):
            if store.why(run_id) is None:
                notify(Message(f"resuming {run_id}"))
                return run_id
            break
    notify(Message("the store has no unfinished search, so this one starts afresh"))
    return None


def _save(
    lab: Path, name: str, drafted: Draft, answer: Answer, cells: Cells, notify: OnEvent
) -> SavedCase | None:
    """Keep the failing cell and its repaired twin as a case. What they share is pinned."""
    pair = next(iter(answer.pairs()), None)
    if pair is None or not cells.results[pair[1]].failures:
        notify(Message("nothing is saved: a case needs a cell that fails beside one that passes"))
        return None
    passing, failing = pair
    varied = passing.differences(failing)
    asked = cells.plan_of(failing).cells[0].axes
    kept = {a: v for a, v in asked.items() if a in failing and not start.is_release(a, v)}
    shared = [a for a in failing if a not in varied and start.is_release(a, failing[a])]
    subject = cells.plan_of(failing).cases[drafted.case.name].subjects[SUBJECT]
    results = [
        replace(cells.results[each], axes=kept | {a: each[a] for a in varied if a in each})
        for each in pair
    ]
    form = replace(
        drafted.subject,
        axes=[axis for axis in dict.fromkeys([*kept, *varied]) if axis != "platform"],
        requires=[*subject.requires, *(f"{a.partition('.')[2]}=={failing[a]}" for a in shared)],
        build=list(subject.build),
        as_of=None,
    )
    return save_case(lab, name, drafted._replace(subject=form), results)
