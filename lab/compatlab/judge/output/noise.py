"""Tells noise from a difference by what the repeats of two cells printed in one place."""

import math
import re
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from compatlab.judge.chance import REPEATS_OF_EACH_SIDE, chance
from compatlab.judge.output.matching import Likeness, Match, Matcher, worst
from compatlab.judge.output.numbers import RTOL_F32, Tolerance
from compatlab.judge.output.tokens import Token

STEADY_RUNS = REPEATS_OF_EACH_SIDE
"""So many equal runs of each cell show that a difference is no chance."""
NOISY_RUNS = 10
"""As many, where something else varies."""
TIMING_RUNS = 20
"""As many, for what may be a timing with so few digits that it often repeats."""
MOST_RUNS = 40
_CHANCE = 0.0002
"""Among many places that vary, some look steady by luck, so the bar is high."""

VARIES = Match(Likeness.NOISE, reason="it changes from run to run")
_VARIES_IN_ONE = Match(Likeness.NOISE, None, "it changes from run to run in one cell", 2)
_RARE = Match(Likeness.NOISE, reason="one cell prints it too seldom to tell from chance")
_NOT_FINITE = re.compile(r"\b(?:nan|NaN|inf|Inf(?:inity)?)\b")
_FLOAT_MARK = "\0"
_ITEMS = (r"(?s).+", r"[^,()\[\]{}]+", r"\([^()]*\)", r"\[[^][]*\]")
"""A line, what stands between its commas, and its innermost tuples and lists."""
_TIME_UNIT = r"[nuµμm]?s(?:ecs?)?|(?:milli|micro)?seconds"

Sides = tuple[Sequence[Token], Sequence[Token]]
"""What each run of two cells has in one place."""

_Floats = tuple[Token, ...]


class Context(NamedTuple):
    """The words on either side of a place."""

    before: str = ""
    after: str = ""


def judge_place(sides: Sides, matcher: Matcher, context: Context) -> Match:
    """Say how two cells differ in one place.

    What varies in both is noise, unless only one is finite. What varies in one and is steady in the
    other is a difference, if that is no chance: it is how uninitialised memory and a race show.
    """
    first, second = sides
    if not (_varies(first) or _varies(second)):
        return _steady(matcher.token(first[0], second[0]), first[0], second[0], context)
    across = [
        [matcher.token(a, second[0])._replace(runs=(n, 0)) for n, a in enumerate(first)],
        [matcher.token(first[0], b)._replace(runs=(0, n)) for n, b in enumerate(second)],
    ]
    found = worst([*across[0], *across[1]])
    wobbles = [*map(_only_wobbles, sides)]
    if _varies(first) and _varies(second) and wobbles[0] == wobbles[1]:
        if unlike_in_kind := _by_finiteness(sides, across):
            return unlike_in_kind
        return found if all(wobbles) and _lie_apart(sides, matcher) else VARIES
    if found.likeness is not Likeness.DIFFERENT:
        return found
    side = int(not _varies(first) or (wobbles[0] and _varies(second)))
    unlike = [match for match in across[side] if match.likeness is Likeness.DIFFERENT] or [found]
    shown = worst(unlike)
    if _could_not_vary(sides[1 - side][0], sides[side], context):
        return _VARIES_IN_ONE._replace(runs=shown.runs)
    found = _one_sided(shown, len(unlike), len(sides[side]), len(sides[1 - side]))
    if found.likeness is Likeness.DIFFERENT and _barely_varies(sides[side]):
        return found._replace(runs_needed=MOST_RUNS)  # the other may long be steady by luck
    return found


def _varies(tokens: Sequence[Token]) -> bool:
    return len({(token.text, token.dtype) for token in tokens}) > 1


def _by_finiteness(sides: Sides, across: Sequence[Sequence[Match]]) -> Match | None:
    """Judge two cells whose values vary, if only one varies in whether they are finite, or none."""
    finite = [[not _NOT_FINITE.search(token.text) for token in side] for side in sides]
    for steady, side in ((0, 1), (1, 0)):
        kinds = set(finite[steady])
        unlike = [m for m, kind in zip(across[side], finite[side], strict=True) if {kind} != kinds]
        if len(kinds) == 1 and unlike:
            return _one_sided(worst(unlike), len(unlike), len(sides[side]), len(sides[steady]))
    return None


def _only_wobbles(tokens: Sequence[Token]) -> bool:
    """Whether these are floats within rounding of each other, as a threaded sum gives."""
    values = [token.number.value for token in tokens if token.number and not token.number.integer]
    if len(values) < len(tokens) or not all(map(math.isfinite, values)):
        return False
    return math.isclose(min(values), max(values), rel_tol=RTOL_F32)


def _barely_varies(tokens: Sequence[Token]) -> bool:
    """Whether these are decimals that differ only by a little in their last digit."""
    numbers = [token.number for token in tokens if token.number and token.number.decimals]
    if len(numbers) < len(tokens):
        return False
    values = [number.value for number in numbers]
    return max(values) - min(values) < 5 * min(number.last_digit for number in numbers)


def _lie_apart(sides: Sides, matcher: Matcher) -> bool:
    """Whether more than rounding lies between all floats of one cell and all of the other."""
    low, high = sorted((sorted(side, key=_value) for side in sides), key=lambda s: _value(s[0]))
    nearest = matcher._replace(tolerance=Tolerance()).token(low[-1], high[0])
    return _value(low[-1]) < _value(high[0]) and nearest.likeness is Likeness.DIFFERENT


def _value(token: Token) -> float:
    return token.number.value if token.number else math.nan


def _steady(match: Match, first: Token, second: Token, context: Context) -> Match:
    """Add how many runs must repeat a difference. What looks like a timing only gets more."""
    if match.likeness is not Likeness.DIFFERENT:
        return match
    a, b = first.number, second.number
    coarse = a and b and a.decimals and b.decimals and max(len(a.digits), len(b.digits)) <= 2
    timing = coarse or (a and b and re.fullmatch(_TIME_UNIT, context.after))
    return match._replace(runs_needed=TIMING_RUNS if timing else STEADY_RUNS)


def _could_not_vary(steady: Token, varying: Sequence[Token], context: Context) -> bool:
    """Whether a cell's steadiness says nothing about what was seen to vary in the other.

    A quick cell's timing has too few digits to vary, and an emulator has fixed addresses.
    """
    if context.before == "at":
        return all(token.text.startswith("0x") for token in (steady, *varying))
    numbers = [token.number for token in (steady, *varying) if token.number]
    if len(numbers) <= len(varying) or not all(0 <= each.value < math.inf for each in numbers):
        return False
    if re.fullmatch(_TIME_UNIT, context.after):
        return True
    own, *others = (each.value for each in numbers)
    digit = min(each.last_digit for each in numbers)
    if not (own and max(others) and digit < 1):
        return False
    return own * (1 - min(others) / max(others)) < 2 * digit and len(numbers[0].digits) <= 2


def _one_sided(shown: Match, unlike: int, runs: int, steady_runs: int) -> Match:
    """Judge `unlike` of one cell's runs against a steady cell, by Fisher's exact test."""
    fewest = min(runs, steady_runs)
    if chance(unlike, runs, steady_runs) <= _CHANCE:
        return shown._replace(runs_needed=min(fewest, NOISY_RUNS))
    if fewest >= MOST_RUNS or (fewest >= NOISY_RUNS and unlike * NOISY_RUNS <= runs):
        return _RARE._replace(runs=shown.runs)
    return shown._replace(runs_needed=MOST_RUNS)


class Inventory:
    """Counts what each run printed in the places that vary, to see a difference in any order.

    A set that has another member in one cell varies in every place, and so would look like noise.
    """

    def __init__(self, first_runs: int, second_runs: int) -> None:
        self._first_runs = first_runs
        self._counts: list[Counter[str]] = [Counter() for _ in range(first_runs + second_runs)]
        self._floats: dict[str, Token] = {}
        self._values: list[dict[str, list[_Floats]]] = [defaultdict(list) for _ in self._counts]
        """For each run and item, the floats that stand in it, each time that it was printed."""
        self._lines: dict[tuple[int, str], str] = {}

    def add(self, run: int, line: str, tokens: Iterable[Token], varying: Iterable[Token]) -> None:
        """Count the `varying` tokens of a line, and the items and tuples among its `tokens`."""
        tokens = list(tokens)
        text = " ".join(map(_key, tokens))
        marks = [found.start() for found in re.finditer(_FLOAT_MARK, text)]
        floats, parts = [token for token in tokens if _key(token) == _FLOAT_MARK], []
        for item in (found for pattern in _ITEMS for found in re.finditer(pattern, text)):
            parts.append(f"item {item[0].strip()}")
            if held := floats[bisect_left(marks, item.start()) : bisect_left(marks, item.end())]:
                self._values[run][parts[-1]].append(tuple(held))
        for token in varying:
            if _is_float(token):
                parts.append(token.text)
                self._floats[token.text] = token
            else:
                parts += _key(token).split("_")  # a random name may have a steady part
        self._counts[run].update(parts)
        if run in (0, self._first_runs):
            self._lines |= {(min(run, 1), part): line for part in parts}

    def difference(self, matcher: Matcher) -> tuple[str | None, str | None] | None:
        """Return a line of each cell with something that it always prints more often."""
        sides = self._counts[: self._first_runs], self._counts[self._first_runs :]
        surplus = [
            [
                part
                for part in own[0] - other[0]
                if all(len({run[part] for run in side}) == 1 for side in sides)
            ]
            for own, other in (sides, sides[::-1])
        ]
        a, b = (
            sorted((self._floats[part] for part in parts if part in self._floats), key=_value)
            for parts in surplus
        )
        for pair in zip(a, b, strict=False):
            if matcher.token(*pair).likeness is not Likeness.DIFFERENT:
                for parts, token in zip(surplus, pair, strict=True):
                    parts.remove(token.text)
        if not any(surplus):
            item = next((it for it in self._values[0] if self._holds_others(it, matcher)), None)
            return (self._lines[0, item], self._lines[1, item]) if item else None
        old, new = (self._lines[n, parts[0]] if parts else None for n, parts in enumerate(surplus))
        return old, new

    def _holds_others(self, item: str, matcher: Matcher) -> bool:
        """Whether an item's floats are steady in each cell, and differ between the two."""
        runs = [
            sorted(run.get(item, []), key=lambda it: [*map(_value, it)]) for run in self._values
        ]
        sides = runs[: self._first_runs], runs[self._first_runs :]
        texts = [{tuple(token.text for each in run for token in each) for run in s} for s in sides]
        ours, theirs = sides[0][0], sides[1][0]
        if len(texts[0]) > 1 or len(texts[1]) > 1 or len(ours) != len(theirs):
            return False

        def agree(first: _Floats, second: _Floats) -> bool:
            matches = map(matcher.token, first, second)
            return all(match.likeness is not Likeness.DIFFERENT for match in matches)

        return any(
            not (agree(each, other) or any(agree(each, another) for another in theirs))
            for each, other in zip(ours, theirs, strict=True)
        )


def _is_float(token: Token) -> bool:
    return token.number is not None and not token.number.integer


def _key(token: Token) -> str:
    """Return a token's text, or a mark if two cells may rightly print it differently."""
    return "#" if token.facts else _FLOAT_MARK if _is_float(token) else token.text
