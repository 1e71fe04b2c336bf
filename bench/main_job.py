"""The profile `local`, the first time and after that."""

import os
from pathlib import Path

from bench.timing import COMPATLAB, JOBS, Contestant, Row, timed


def measure(folder: Path, rounds: int) -> list[Row]:
    os.environ["COMPATLAB_CACHE"] = str(folder / "cache")
    run = Contestant([COMPATLAB, "run", "local", "-j", JOBS])
    first = timed(folder, run)
    if "unavailable" in (folder / "last.log").read_text():
        return [Row("`local`", "not measured: some of its cells cannot run here", "")]
    second = timed(folder, run)
    return [
        Row(
            "`local` with an empty cache, downloads included",
            f"{first:.0f} s",
            "300 s",
            first <= 300,
        ),
        Row("`local` after that", f"{second:.0f} s", "90 s", second <= 90),
    ]
