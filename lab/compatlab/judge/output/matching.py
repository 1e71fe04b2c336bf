"""Says how two tokens differ."""

import math
from collections.abc import Iterable, Sequence
from enum import IntEnum
from typing import NamedTuple

from compatlab.judge.output.numbers import (
    Gap,
    Number,
    Tolerance,
    gap_between,
    only_rounding,
    same_value,
)
from compatlab.judge.output.tokens import Lines, Token


class Likeness(IntEnum):
    """How two outputs differ, from least to most."""

    SAME = 0
    FORM = 1
    NOISE = 2
    ROUNDING = 3
    DIFFERENT = 4


class Match(NamedTuple):
    """How two tokens or two lines differ."""

    likeness: Likeness
    gap: Gap | None = None
    reason: str = ""
    """Why a difference does not count."""
    runs_needed: int = 1
    """How many runs of each cell it takes to trust this."""
    runs: tuple[int, int] = (0, 0)
    """The indices of a run of each cell that show it."""


SAME = Match(Likeness.SAME)
FORM = Match(Likeness.FORM, reason="form")
DIFFERENT = Match(Likeness.DIFFERENT)
_OWN_FACT = Match(Likeness.NOISE, reason="each cell's own version, machine or folder")


class Matcher(NamedTuple):
    """Compares tokens within a tolerance."""

    tolerance: Tolerance
    outputs: Sequence[Lines]
    """What the tokens come from. Their floats say how small an error is only rounding."""

    def token(self, first: Token, second: Token) -> Match:
        if first.dtype and second.dtype and first.dtype != second.dtype:
            return DIFFERENT
        if first.text == second.text:
            return SAME
        if first.facts & second.facts:
            return _OWN_FACT
        a, b = first.number, second.number
        if not (a and b):
            return DIFFERENT
        if same_value(a, b):
            in_arrays = a.largest_in_array is not None and b.largest_in_array is not None
            is_padding = in_arrays and a.integer == b.integer and not self.tolerance.is_zero
            return FORM if is_padding else DIFFERENT
        gap = gap_between(a, b) if math.isfinite(a.value - b.value) else None
        scales = [each.scale for each in self.outputs] if a.residual and b.residual else []
        is_narrowed = _is_narrowed(a, b, gap, self.tolerance)
        if only_rounding(a, b, self.tolerance, scales) and not is_narrowed:
            return Match(Likeness.ROUNDING, gap, "rounding")
        return Match(Likeness.DIFFERENT, gap if gap and gap.absolute else None)


def _is_narrowed(first: Number, second: Number, gap: Gap | None, tolerance: Tolerance) -> bool:
    """Whether a single value is a float64 in one output and a float32 in the other."""
    if not (gap and gap.two_formats) or first.residual or tolerance.rtol is not None:
        return False
    in_arrays = first.largest_in_array is not None and second.largest_in_array is not None
    return not in_arrays and gap.absolute > (tolerance.atol or 0.0)


def worst(matches: Sequence[Match]) -> Match:
    """Return the match that decides among many, with the largest gap among its like."""
    likeness = max(match.likeness for match in matches)
    deciding = [match for match in matches if match.likeness is likeness]
    if likeness is Likeness.DIFFERENT:  # one sure difference is enough
        found = min(deciding, key=lambda match: match.runs_needed)
    else:
        found = deciding[0]._replace(runs_needed=max(match.runs_needed for match in matches))
    return found._replace(gap=largest(match.gap for match in deciding))


def largest(gaps: Iterable[Gap | None]) -> Gap | None:
    return max(filter(None, gaps), key=lambda gap: gap.absolute, default=None)
