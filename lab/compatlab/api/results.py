"""A run as the Python interface returns it, and the functions that load and explain one."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import msgspec
from msgspec.structs import replace

from compatlab.api import arguments
from compatlab.api.arguments import PathLike, raises_lab_error
from compatlab.errors import BadInput, choose
from compatlab.model.plan import TRY
from compatlab.model.result import Result
from compatlab.model.status import Reason, Status
from compatlab.nightly import hosts
from compatlab.store import Store, check_run_id

if TYPE_CHECKING:
    import pandas as pd

    from compatlab.analyse.output_groups import OutputGroup
    from compatlab.report.terminal.failures import ExplainedFailure

_FRAME_FIELDS = ("cell", "case", "subject", "status", "verdict", "signature", "reason", "evidence")


class SavedCase(NamedTuple):
    lab: Path
    folder: Path
    known_failures: int


@dataclass(frozen=True, kw_only=True, repr=False)
class CompletedRun:
    """The results of one run."""

    run_id: str
    store: Path
    results: list[Result]
    """One for each cell, in the order of the plan."""
    exit_code: int
    """What the command would exit with: 0 as expected, 1 a surprise, 3 incomplete."""
    allowed: tuple[Reason, ...] = ()
    """The reasons for which a cell may be unavailable without making the run incomplete."""
    advisory: tuple[Result, ...] = ()
    """The surprises that do not affect the exit code."""
    saved: SavedCase | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "store", self.store.absolute())  # the caller may change folder

    def __repr__(self) -> str:
        statuses = [result.status for result in self.results]
        counts = ", ".join(f"{statuses.count(each)} {each}" for each in Status if each in statuses)
        return f"<CompletedRun {self.run_id}: {counts or 'no cells'}; exit code {self.exit_code}>"

    def output(self, result: Result) -> str:
        """Return what a cell's processes printed. A log that was pruned is left out."""
        return "".join(Store(self.store).logs(result))

    @property
    def output_groups(self) -> "list[OutputGroup]":
        """The groups of cells whose output agrees. Empty unless the run had `compare`."""
        from compatlab.analyse.output_groups import output_groups

        return output_groups(self.results)

    def to_frame(self) -> "pd.DataFrame":
        """Return a row for each result, with a column for each axis and each `measured.FACT`."""
        import pandas as pd

        axes = sorted({axis for result in self.results for axis in result.axes})
        facts = sorted({fact for result in self.results for fact in result.measured})
        columns = [*_FRAME_FIELDS, "run", "host", "seconds", "finished", "output_group", *axes]
        rows = [
            [
                *msgspec.to_builtins([getattr(result, field) for field in _FRAME_FIELDS]),
                *(result.run, result.host, result.seconds, result.finished, result.output_group),
                *map(result.axes.get, axes),
                *map(result.measured.get, facts),
            ]
            for result in self.results
        ]
        return pd.DataFrame(rows, columns=[*columns, *(f"measured.{fact}" for fact in facts)])

    def to_json(self) -> str:
        """Return what `--json` prints: the results, and the failures as `explain` has them."""
        from compatlab.report import outputs
        from compatlab.report.terminal import failures

        record = {
            "run": self.run_id,
            "store": str(self.store.resolve()),
            "exit_code": self.exit_code,
            "results": msgspec.to_builtins(self.results),
        }
        found = failures.as_json(explain(self)) | outputs.as_json(self.output_groups)
        return json.dumps(record | found, indent=2)

    @raises_lab_error
    def to_markdown(self) -> str:
        """Return the grid and the rules behind its failures, for a bug report."""
        from compatlab.report.exports import markdown
        from compatlab.report.terminal import failures

        store = Store(self.store)
        run = replace(store.run(self.run_id), results=tuple(self.results))
        found = failures.collect(self.results, outcomes_of=store.tests)
        return markdown.write(run, store) + failures.as_markdown(found)

    @raises_lab_error
    def render(self) -> Path:
        """Write the store's dashboard to its site/, and return the path of the front page.

        After a `try`, the older runs of a long store are left out.
        """
        from compatlab.report.dashboard.site import render

        store = Store(self.store)
        tried = bool(self.results) and store.run(self.run_id).profiles == (TRY,)
        return render(store, self.store / "site", recent=tried).resolve()


class Interrupted(KeyboardInterrupt):
    """Ctrl-C stopped a run. `run` has the results so far; the other cells are `missing`."""

    def __init__(self, run: CompletedRun) -> None:
        done = sum(result.status is not Status.MISSING for result in run.results)
        super().__init__(f"{done} of {len(run.results)} results are stored")
        self.run = run


@raises_lab_error
def load(
    store: PathLike | None = None,
    *,
    run_id: str | None = None,
    case: str | None = None,
    lab: PathLike | None = None,
) -> CompletedRun:
    """Return the latest run of a store, or `run_id`. `case` keeps one CASE or CASE/SUBJECT."""
    opened = arguments.open_store(store, lab)
    wanted = arguments.optional_text("run_id", run_id)
    run = opened.run(check_run_id(wanted)) if wanted else opened.latest()
    run = replace(run, results=tuple(_of_case(run.results, case)))
    parts = hosts.split(run, opened)
    return CompletedRun(
        run_id=run.id,
        store=opened.root,
        results=list(run.results),
        exit_code=hosts.combined_exit_code(parts),
        allowed=tuple(sorted({reason for part in parts for reason in part.allowed})),
        advisory=tuple(result for part in parts for result in part.advisory),
    )


def explain(
    case: CompletedRun | str | None = None,
    *,
    store: PathLike | None = None,
    run_id: str | None = None,
    lab: PathLike | None = None,
) -> "list[ExplainedFailure]":
    """Return each distinct failure of a run, with the rule that says in which cells it occurs.

    Give a run, or have the latest one loaded from `store` and narrowed to the case of that name.
    """
    from compatlab.report.terminal import failures

    if not isinstance(case, CompletedRun):
        case = load(store, run_id=run_id, case=case, lab=lab)
    elif store or run_id or lab:
        raise BadInput("explain takes either a run, or the store and run_id to load one from")
    return failures.collect(case.results, None, Store(case.store).tests)


def _of_case(results: Sequence[Result], case: str | None) -> Sequence[Result]:
    if not case:
        return results
    names = dict.fromkeys(result.case for result in results)
    name, _, subject = arguments.text("case", case).partition("/")
    name = choose("case", name, names)
    own = [result for result in results if result.case == name]
    if subject:
        subject = choose("subject", subject, dict.fromkeys(result.subject for result in own))
    return [result for result in own if subject in ("", result.subject)]
