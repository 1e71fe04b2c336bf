"""Whether `why` finds the true cause from bug reports of many shapes, with no flag but `--yes`.

Each folder of reports/ has a `report.md` and its model-labelled `truth.toml`. Names on the command
line, as in `python -m bench.reports black-command`, run only those.
"""

import json
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from bench.timing import COMPATLAB, JOBS, Row

REPORTS = Path(__file__).parent / "reports"


class Score(NamedTuple):
    outcome: str
    is_true: bool
    cells: int


def measure(folder: Path, rounds: int, names: Sequence[str] = ()) -> list[Row]:
    names = names or sorted(each.parent.name for each in REPORTS.glob("*/report.md"))
    scores = [solve(folder, name) for name in names]
    true = sum(each.is_true for each in scores)
    verified = [each.is_true for each in scores if each.outcome == "verified"]
    cells = statistics.median(each.cells for each in scores)
    return [
        Row(
            "`why` ends in a report's true cause",
            f"{true} of {len(scores)}",
            "nine in ten",
            true >= 0.9 * len(scores),
        ),
        Row(
            "reports verified",
            f"{sum(verified)}, and {verified.count(False)} wrongly",
            "none wrongly",
            all(verified),
        ),
        Row("cells for a report, the median", f"{cells:.0f}", ""),
    ]


def solve(folder: Path, name: str) -> Score:
    """Run `why` on one report, with a store of its own and the usual cache."""
    work = folder / name
    work.mkdir()
    shutil.copy(REPORTS / name / "report.md", work)
    command = [COMPATLAB, "why", "report.md", "--yes", "--json", "--store", "store", "-j", JOBS]
    started = time.perf_counter()
    done = subprocess.run(command, cwd=work, capture_output=True, text=True)
    seconds = time.perf_counter() - started
    if not done.stdout:
        print(f"{name}: error", done.stderr[-2000:], sep="\n", file=sys.stderr)
        return Score("error", False, 0)
    answer = json.loads(done.stdout)
    truth = tomllib.loads((REPORTS / name / "truth.toml").read_text())
    score = Score(answer["outcome"], is_true(answer["causes"], truth), answer["tried"])
    verdict = "true" if score.is_true else "NOT TRUE"
    head = f"{name}: {score.outcome}, {verdict}, {score.cells} cells, {seconds:.0f} s"
    print(head, *answer["lines"], sep="\n  ", file=sys.stderr)
    return score


def is_true(causes: Sequence[Mapping[str, Any]], truth: Mapping[str, Any]) -> bool:
    """Whether each true cause is found at its release, and any other axis is one of `also`."""
    found = {cause["axis"]: f"{cause['bad']}." for cause in causes}
    wanted = {cause["axis"]: cause.get("bad") for cause in truth["causes"]}
    return found.keys() <= {*wanted, *truth.get("also", ())} and all(
        axis in found and (bad is None or found[axis].startswith(f"{bad}."))
        for axis, bad in wanted.items()
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="bench-") as temporary:
        for row in measure(Path(temporary), 1, sys.argv[1:]):
            print(f"{row.work}: {row.measured}")
