"""Whether `try --compare` takes noise for a difference, and whether it sees real ones."""

import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

import compatlab
from bench.healthy_scripts import PLAIN, WITH_NUMPY
from bench.timing import JOBS, Row

INTERPRETERS = {"python": ["3.9", "3.11", "3.12", "3.13"]}
NUMERICS = {
    "python": ["3.11"],
    "pkg.numpy": ["1.26.4", "2.2.6"],
    "env.OPENBLAS_CORETYPE": ["Nehalem", "Sandybridge", "Haswell"],
}

FORTRAN_ORDER = """
import numpy as np
print("total:", np.matmul(np.ones((3, 2, 4)), np.ones((3, 4, 5)), order="F").sum())
"""
INVERSE_SHAPE = """
import numpy as np
table = np.array([[1, 2], [3, 4], [1, 2]])
rows, where = np.unique(table, axis=0, return_inverse=True)
print(rows[where])
"""
PROMOTION = """
import time, numpy as np
start = time.time()
print("balance:", float(np.float32(1e6) + 0.01 - 1e6), f"in {time.time() - start:.6f} s")
"""
WRONG = [
    (FORTRAN_ORDER, {"2.2.6": "A", "2.3.0": "B", "2.3.1": "A"}),
    (INVERSE_SHAPE, {"1.26.4": "A", "2.0.0": "B", "2.0.1": "A"}),
    (PROMOTION, {"1.26.4": "A", "2.2.6": "B"}),
]
"""Real changes in numpy, with the group of each release."""


def measure(folder: Path, rounds: int) -> list[Row]:
    healthy = [(name, text, INTERPRETERS) for name, text in PLAIN.items()]
    healthy += [(name, text, NUMERICS) for name, text in WITH_NUMPY.items()]
    runs = [_compare(folder, *script) for _ in range(rounds) for script in healthy]
    alarms = sum(len(run.output_groups) > 1 for run in runs)
    unequal = sum(any(r.output_difference for r in run.results) for run in runs)
    results = [result for run in runs for result in run.results]
    seen = 0
    for text, groups in WRONG * rounds:
        run = _compare(folder, "wrong", text, {"python": ["3.11"], "pkg.numpy": [*groups]})
        seen += {each.axes["pkg.numpy"]: each.output_group for each in run.results} == groups
    return [
        Row(
            f"{len(healthy)} healthy scripts, {rounds} times each",
            f"{alarms} of {len(runs)} differ; the text was not the same in {unequal}",
            "0",
            alarms == 0,
        ),
        Row(
            "runs of a healthy cell",
            f"{sum(each.attempts for each in results) / len(results):.1f} on average",
            "",
        ),
        Row(
            f"{len(WRONG)} real changes in numpy, {rounds} times each",
            f"{seen} of {len(WRONG) * rounds} grouped rightly",
            "all",
            seen == len(WRONG) * rounds,
        ),
    ]


def _compare(
    folder: Path, name: str, text: str, axes: Mapping[str, Sequence[str]]
) -> compatlab.CompletedRun:
    script = folder / name / "script.py"
    script.parent.mkdir(exist_ok=True)
    script.write_text(text)
    run = compatlab.try_script(
        script, axes=axes, compare=True, store=folder / "store", jobs=int(JOBS)
    )
    if not all(result.output_group for result in run.results):  # it would look like agreement
        sys.exit(f"{name} did not run everywhere:\n{run.to_markdown()}")
    groups = [(group.letter, group.difference) for group in run.output_groups]
    print(name, [(letter, found and found.text) for letter, found in groups], file=sys.stderr)
    if name != "wrong" and groups[1:]:
        print(run.to_markdown(), file=sys.stderr)
    return run
