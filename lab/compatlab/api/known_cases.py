"""What a lab knows about its cases: looking up an error, and accepting new failures."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from compatlab.analyse.diagnose import Clue, Match, single_failures, why_clues
from compatlab.analyse.diagnose import diagnose as matching_cases
from compatlab.api import arguments
from compatlab.api.arguments import PathLike, raises_lab_error
from compatlab.config.lab import Lab
from compatlab.errors import BadInput, choose
from compatlab.files import write_atomically
from compatlab.model.case import Case
from compatlab.model.plan import CHECK, TRY
from compatlab.model.result import Result, measured_here
from compatlab.plan.relocation import relocated
from compatlab.store import Run, Store

if TYPE_CHECKING:
    from compatlab.authoring.accept import Amendment


@raises_lab_error
def diagnose(
    text: str, *, lab: PathLike | None = None, store: PathLike | None = None
) -> list[Match]:
    """Return the known cases that an error message or a log points to, best first.

    It searches the lab's cases, those that come with compatlab, and the store's cases and
    answers of `why`.
    """
    if not isinstance(text, str):
        raise BadInput(f"diagnose takes the text of an error, not {text!r}")
    found, bundled = arguments.find_lab(lab), Lab.of_package()
    cases = found.cases()
    if found.root != bundled.root:
        cases |= {name: case for name, case in bundled.cases().items() if name not in cases}
    opened = arguments.open_store(store, lab)
    snapshots: dict[str, str] = {}
    failures: dict[object, Result] = {}  # one result stands for all that are like it
    answers: list[Clue] = []
    for run in opened.runs():
        answers[:0] = why_clues(opened, [run])
        snapshots |= run.snapshots
        own = measured_here(run.results)
        failures |= {(r.case, r.signature, r.verdict): r for r in single_failures(own)}
    for name, key in snapshots.items():
        if name not in cases and (case := opened.case(key)):
            cases[name] = case
    return matching_cases(text, cases.values(), failures.values(), answers)


def accept(
    cases: Iterable[str] = (),
    *,
    lab: PathLike | None = None,
    store: PathLike | None = None,
    run_id: str | None = None,
    dry_run: bool = False,
) -> "list[Amendment]":
    """Edit the cases' known failures so that a run's surprises are expected. Return the edits.

    After `check` or `ops`, what has no case yet gets one.
    """
    from compatlab.authoring import toml_edit
    from compatlab.authoring.accept import amendments, first_amendment, operators_amendment

    found, opened = arguments.find_lab(lab), arguments.open_store(store, lab)
    run = opened.run(run_id) if run_id else opened.latest() if opened.run_ids() else None
    checked = _checked_case(run, opened) if run else None
    if checked and lab is None:
        found = _lab_of(checked, found)
    if found.bundled or toml_edit.is_installed(found.root):
        raise BadInput("accept edits a lab of your own; run it in one, or name one with --lab")
    run = run or opened.latest()
    is_ops = checked and not _project_of(checked)
    if checked and (is_ops or checked.name not in found.case_paths()):
        for name in cases:
            choose("case", name, [checked.name])
        first = (operators_amendment if is_ops else first_amendment)(found, opened, run, checked)
        return _written([first] if first else [], dry_run)
    if run.profiles == (TRY,) and TRY not in found.profile_paths():
        raise BadInput(
            f"the run {run.id} came from `compatlab try`, so it has no case to edit; "
            "`try --save NAME` makes one"
        )
    present = [name for name in found.case_paths() if any(r.case == name for r in run.results)]
    if not present:
        raise BadInput(f"the run {run.id} holds no case of the lab {found.root}")
    names = [choose("case", name, present) for name in cases] or present

    return _written(list(amendments(found, opened, run, list(dict.fromkeys(names)))), dry_run)


def _checked_case(run: Run, store: Store) -> Case | None:
    """Return the case that `check` or `ops` made up for its run, if the run is one of those."""
    plans = [plan for plan in run.plans if plan.profile == CHECK]
    if len({key for plan in plans for key in plan.cases.values()}) != 1:
        return None
    plan = relocated(store.plan(plans[-1]), plans[-1].relative_paths, store.root)
    case = next(iter(plan.cases.values()), None)
    return case if case and all(each.suite for each in case.subjects.values()) else None


def _project_of(checked: Case) -> str:
    """Return the folder whose tests ran. It is empty after `ops`."""
    return next(each.suite.project for each in checked.subjects.values() if each.suite)


def _lab_of(checked: Case, here: Lab) -> Lab:
    """Return the lab in which `check` looks for a project's known failures, or a new one there."""
    if not (folder := _project_of(checked)):
        return Lab.in_project(Path.cwd()) if here.bundled else here
    if not Path(folder).expanduser().is_dir():
        raise BadInput(f"the project that was checked, {folder}, is no longer there")
    own = Lab.in_project(Path(folder).expanduser())
    return own if here.bundled or checked.name in own.case_paths() else here


def _written(edits: "list[Amendment]", dry_run: bool) -> "list[Amendment]":
    from compatlab.authoring import toml_edit

    for edit in () if dry_run else edits:
        try:
            for path, text in edit.other_files.items():
                write_atomically(path, text.encode() if isinstance(text, str) else text)
            if not edit.before:
                write_atomically(edit.path, edit.after.encode())
            elif edit.after != edit.before:
                toml_edit.rewrite(edit.path, edit.after)
        except OSError as error:
            raise BadInput(f"cannot write {edit.path}: {error.strerror}") from None
    return edits
