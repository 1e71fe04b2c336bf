"""What a lab knows about its cases: looking up an error, and accepting new failures."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from compatlab.analyse.diagnose import Match, single_failures
from compatlab.analyse.diagnose import diagnose as matching_cases
from compatlab.api import arguments
from compatlab.api.arguments import PathLike, raises_lab_error
from compatlab.config.lab import Lab
from compatlab.errors import BadInput, choose
from compatlab.model.plan import TRY
from compatlab.model.result import Result, measured_here

if TYPE_CHECKING:
    from compatlab.authoring.accept import Amendment


@raises_lab_error
def diagnose(
    text: str, *, lab: PathLike | None = None, store: PathLike | None = None
) -> list[Match]:
    """Return the known cases that an error message or a log points to, best first.

    It searches the lab's cases, those that come with compatlab, and those in the store.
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
    for run in opened.runs():
        snapshots |= {name: key for plan in run.plans for name, key in plan.cases.items()}
        own = measured_here(run.results)
        failures |= {(r.case, r.signature, r.verdict): r for r in single_failures(own)}
    for name, key in snapshots.items():
        if name not in cases and (case := opened.case(key)):
            cases[name] = case
    return matching_cases(text, cases.values(), failures.values())


def accept(
    cases: Iterable[str] = (),
    *,
    lab: PathLike | None = None,
    store: PathLike | None = None,
    run_id: str | None = None,
    dry_run: bool = False,
) -> "list[Amendment]":
    """Edit the cases' known failures so that a run's surprises are expected. Return the edits."""
    from compatlab.authoring import toml_edit
    from compatlab.authoring.accept import amendments

    found = arguments.find_lab(lab)
    if found.bundled or toml_edit.is_installed(found.root):
        raise BadInput("accept edits a lab of your own; run it in one, or name one with --lab")
    opened = arguments.open_store(store, lab)
    run = opened.run(run_id) if run_id else opened.latest()
    if run.profiles == (TRY,) and TRY not in found.profile_paths():
        raise BadInput(
            f"the run {run.id} came from `compatlab try`, so it has no case to edit; "
            "`try --save NAME` makes one"
        )
    present = [name for name in found.case_paths() if any(r.case == name for r in run.results)]
    if not present:
        raise BadInput(f"the run {run.id} holds no case of the lab {found.root}")
    names = [choose("case", name, present) for name in cases] or present

    edits = list(amendments(found, opened, run, list(dict.fromkeys(names))))
    for edit in edits:
        if not dry_run and edit.after != edit.before:
            toml_edit.rewrite(edit.path, edit.after)
    return edits
