"""The page of a `why` run: its answer, its proof, and the trail of cells between them."""

from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

from compatlab import axes
from compatlab.model.result import Result
from compatlab.model.status import FAILING
from compatlab.model.why import WhyRecord
from compatlab.report.text import readable_log, slug
from compatlab.store import Run, Store

_LOG_TAIL = 4000
"""How many characters of each cell's output the page holds."""
_TONES = {"verified": "pass", "likely": "known"}


def why_page(site: Path, run_id: str) -> Path:
    """Return where a site has the page of a `why` run."""
    return site / "why" / f"{slug(run_id)}.html"


class WhyView:
    def __init__(self, record: WhyRecord, run: Run, store: Store) -> None:
        self.record = record
        self.run = run
        self.path = why_page(Path(), run.id).as_posix()
        self.tone = _TONES.get(record.outcome, "unsupported")
        self.title = record.headline or record.outcome
        self.results = {result.cell: result for result in run.results}
        self.numbers = {step.cell: number for number, step in enumerate(record.trail, 1)}
        self._store = store

    def paragraphs(self) -> Iterator[tuple[bool, str]]:
        """Yield the answer's lines but its title. Deeply indented ones come together, as code."""
        lines = (line for line in self.record.lines if line != self.title)
        for is_code, group in groupby(lines, lambda line: line.startswith("    ") or not line):
            if is_code:
                yield True, "\n".join(line[4:] for line in group)
            else:
                yield from ((False, line) for line in group)

    def output(self, result: Result) -> str:
        """Return the end of what a cell printed, or its signature if the log is gone."""
        text = readable_log("\n".join(self._store.logs(result))).rstrip()
        if len(text) > _LOG_TAIL:
            return "…" + text[-_LOG_TAIL:]
        silent = result.signature if result.status in FAILING or not result.runs else None
        return text or silent or ""

    def differences(self, passing: str, failing: str) -> list[tuple[str, str, str]]:
        """Return each axis or measured fact in which two cells differ, with both values."""
        good, bad = (
            result.axes | result.measured if (result := self.results.get(cell)) else {}
            for cell in (passing, failing)
        )
        names = sorted(good.keys() | bad.keys()) if good and bad else []
        return [
            (name, good.get(name, "absent"), bad.get(name, "absent"))
            for name in names
            if good.get(name) != bad.get(name)
            if axes.of(name).kind != "resolver"  # the packages that it chose are listed
        ]
