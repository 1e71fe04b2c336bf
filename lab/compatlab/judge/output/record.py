"""Shortens a comparison to what is stored and shown."""

from compatlab.judge.output.align import common_start
from compatlab.judge.output.comparison import Comparison, LineChange
from compatlab.model.result import OutputDifference

MOST_LINES = 10
_LONGEST_LINE = 2000


def difference_record(
    found: Comparison, against: str = "", *, confirmed: bool = True
) -> OutputDifference:
    """Return a comparison as it is stored, with its first lines."""
    aside = [change for change in found.set_aside if change is not found.onset]
    aside.sort(key=lambda change: (-change.likeness, -change.gap.absolute if change.gap else 0))
    return OutputDifference(
        against=against,
        kind=found.likeness.name.lower(),
        text=str(found),
        size=found.gap and found.gap.absolute,
        lines=tuple(_excerpts(change)[1:] for change in found.lines[:MOST_LINES]),
        more_lines=len(found.lines[MOST_LINES:]),
        confirmed=confirmed,
        set_aside=tuple(map(_excerpts, aside[:MOST_LINES])),
        more_set_aside=len(aside[MOST_LINES:]),
        onset=found.onset and _excerpts(found.onset),
    )


def _excerpts(change: LineChange) -> tuple[str, str | None, str | None]:
    """Return why a change does not count, and its two lines. Long ones start where they part."""
    old, new, start = change.first, change.second, 0
    if old and new and max(len(old), len(new)) > _LONGEST_LINE:
        start = max(common_start(old, new) - 80, 0)
    return change.excuse, old and cut(old, start), new and cut(new, start)


def cut(line: str, start: int = 0) -> str:
    """Return as much of a line, from `start` on, as is worth storing."""
    end = start + _LONGEST_LINE
    return ("…" if start else "") + line[start:end] + ("…" if line[end:] else "")
