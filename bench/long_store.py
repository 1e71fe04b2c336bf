"""What a store's length adds to a one-line `try`."""

import statistics
from datetime import timedelta
from pathlib import Path

import msgspec
from msgspec.structs import replace

from bench.timing import COMPATLAB, Row, usage_of
from compatlab.store import Store, layout

RUNS = 3650


def lengthen(store: Path) -> None:
    """Put copies of the store's one run before it, an hour apart."""
    run = Store(store).latest()
    (plan,), (result,) = run.plans, run.results
    for number in range(RUNS - 1):
        name, back = f"try-{number}", timedelta(hours=RUNS - number)
        after = (f"try-{number - 1}",) if number else ()
        folder = store / layout.RUNS / name
        folder.mkdir()
        records = {
            "plan-0.json": replace(plan, run=name, started=plan.started - back, after=after),
            "results-0.jsonl": replace(result, run=name, finished=result.finished - back),
        }
        for file, record in records.items():
            (folder / file).write_bytes(msgspec.json.encode(record) + b"\n")


def measure(folder: Path, rounds: int) -> list[Row]:
    def cpu_of_try(store: str) -> float:
        return usage_of([COMPATLAB, "try", "line.py", "--store", store], folder).cpu

    (folder / "line.py").write_text("assert 1 + 1 == 2\n")
    cpu_of_try("long")
    lengthen(folder / "long")
    pairs = [(cpu_of_try(f"empty-{each}"), cpu_of_try("long")) for each in range(rounds)]
    empty, long = map(statistics.median, zip(*pairs, strict=True))
    return [
        Row(
            f"a one-line `try` into a store of {RUNS:,} runs",
            f"{long / empty:.2f}x an empty store ({long:.2f} s to {empty:.2f} s of CPU)",
            "at most 1.5x",
            long <= 1.5 * empty,
        )
    ]
