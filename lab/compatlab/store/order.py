"""Puts runs in the order in which they were made, even if a clock was wrong.

A plan records the runs that its store already held. Dates order only what those links leave open.
"""

import heapq
from collections import Counter
from collections.abc import Callable, Mapping
from datetime import datetime, timedelta
from typing import NamedTuple

_CLOCK_SLACK = timedelta(minutes=10)
_ONE_COPY = timedelta(seconds=1)
"""Files written this close together may have been copied at once, so their times say nothing."""


class Start(NamedTuple):
    """The date and the `after` links of a run's first plan."""

    date: datetime
    after: tuple[str, ...] = ()
    search: bool = False
    profile: str = ""


def newest(starts: Mapping[str, Start]) -> tuple[str, ...]:
    """Return the runs that no other run is known to follow."""
    followed = {run_id for start in starts.values() for run_id in start.after}
    return tuple(sorted(starts.keys() - followed))


def misdated(starts: Mapping[str, Start], now: datetime) -> list[str]:
    """Return the runs that are dated in the future, and that no `after` link orders."""
    linked = {name for run, start in starts.items() if start.after for name in (run, *start.after)}
    return [run for run in starts if starts[run].date > now + _CLOCK_SLACK and run not in linked]


def in_order(
    starts: Mapping[str, Start], now: datetime, written: Callable[[str], datetime]
) -> list[str]:
    """Return the run ids, oldest first. `written` tells when a run's files were made."""
    dates = _corrected_dates(starts, now, written)
    by_date = sorted(starts, key=lambda run: (dates[run], starts[run].date, run), reverse=True)
    age = {run: index for index, run in enumerate(by_date)}
    followers = Counter(each for run in starts for each in set(starts[run].after) - {run})
    free = [age[run] for run in by_date if not followers[run]]
    placed: dict[str, None] = {}
    while len(placed) < len(starts):
        # Merged stores may link in a circle. The date then breaks it.
        run = by_date[heapq.heappop(free)] if free else next(r for r in by_date if r not in placed)
        placed[run] = None
        for predecessor in set(starts[run].after):
            followers[predecessor] -= 1
            if not followers[predecessor] and predecessor in age and predecessor not in placed:
                heapq.heappush(free, age[predecessor])
    return list(reversed(placed))


def _corrected_dates(
    starts: Mapping[str, Start], now: datetime, written: Callable[[str], datetime]
) -> dict[str, datetime]:
    """Return each run's date, with the time of its files in place of a date in the future.

    Such a run stays the last only if its files show that it is.
    """
    dates = {run: start.date for run, start in starts.items()}
    ahead = [run for run in dates if dates[run] > now + _CLOCK_SLACK]
    last = max(dates.keys() - ahead, key=lambda run: (dates[run], run), default=None)
    for run in ahead if last else ():
        assert last
        made = written(run)
        is_last = written(last) + _ONE_COPY < made <= now
        dates[run] = (
            now + _CLOCK_SLACK if is_last else min(made, dates[last] - timedelta.resolution)
        )
    return dates
