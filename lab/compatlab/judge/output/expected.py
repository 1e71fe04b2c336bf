"""Holds an output against the text that `--expect` gives, and writes such a text."""

import itertools
import re
from collections.abc import Iterator, Sequence

from compatlab.judge.output.align import align
from compatlab.judge.output.comparison import DEFAULT, Comparison, LineChange, compare
from compatlab.judge.output.matching import (
    DIFFERENT,
    FORM,
    SAME,
    Likeness,
    Match,
    Matcher,
    worst,
)
from compatlab.judge.output.numbers import Tolerance, same_value
from compatlab.judge.output.runs import Output
from compatlab.judge.output.tokens import ANY, Line, Printed, Token, read_lines
from compatlab.memo import lazy_regex

_MOST_LINES = 50
_MOST_MISSING = 10
_MOMENT = lazy_regex(
    rf"(?:(?:[A-Z][a-z]{{2}},? +|\d[\d/-]*[ T]){{1,4}})?\d\d:(?:\d\d|{ANY}):(?:\d\d|{ANY})"
    rf"(?:[.,](?:\d+|{ANY}))?(?: \d{{4}})?"
)


def check_expected(output: Output, expected: str, tolerance: Tolerance = DEFAULT) -> Comparison:
    """Say whether every run printed the expected text. In the changes, that text is `first`.

    Its lines must occur in order, each as a line or as a whole value in one: `120` fits
    `total: 120.0`, but not `[120, 5]`. A line with `<any>` must fit a whole line.
    """
    lines = read_lines(Printed(expected.replace("\r\n", "\n"))).lines
    wanted = [line for line in lines if line.text.strip()]
    comparisons = []
    for text in dict.fromkeys(run.text for run in output.runs):
        printed = read_lines(Printed(text))
        changes = _find_in_order(wanted, printed.lines, Matcher(tolerance, [printed]))
        comparisons.append(Comparison.of([*changes], printed.is_cut))
    return max(comparisons, key=lambda comparison: comparison.likeness)


def expectation_of(
    right: Sequence[Output], wrong: Sequence[Output] = (), tolerance: Tolerance = DEFAULT
) -> str:
    """Return a text that `check_expected` finds in each right output, with `<any>` for noise.

    It has the first lines of the output, and for each wrong output a line that it lacks.
    """
    telling = {c.first for each in wrong for c in compare(right[0], each, tolerance).lines[:5]}
    kept: list[str] = []
    for number, column in enumerate(align([lines.lines for lines in right[0].each])):
        if any(len(part) != 1 for part in column):
            continue
        versions = [part[0] for part in column]
        is_telling = any(line.text in telling for line in versions)
        if number < _MOST_LINES or is_telling:
            text = _without_noise(versions)
            if not is_telling or any(ANY in moment for moment in _MOMENT.findall(text)):
                text = _MOMENT.sub(ANY, text)  # the date holds still for a day, but not for a case
            longer = "\n".join([*kept, text])
            says_something = re.search(r"\w", text.replace(ANY, ""))
            if says_something and all(check_expected(o, longer, tolerance).agrees for o in right):
                kept.append(text)
    return "\n".join(kept)


def _without_noise(versions: Sequence[Line]) -> str:
    """Return the first version of a line, with `<any>` for what varies or is the cell's own."""
    text, parts, position = versions[0].text, [], 0
    matcher = Matcher(DEFAULT, [])
    for own, *others in align([line.tokens for line in versions]):
        steady = len(own) == 1 and all(
            len(other) == 1 and matcher.token(own[0], other[0]).likeness is not Likeness.DIFFERENT
            for other in others
        )
        start, end = (own[0].span[0], own[-1].span[1]) if own else (position, position)
        parts += [text[position:start], text[start:end] if steady and not own[0].facts else ANY]
        position = end
    return re.sub(f"(?:{ANY})+", ANY, "".join(parts))


def _find_in_order(
    wanted: Sequence[Line], printed: Sequence[Line], matcher: Matcher
) -> Iterator[LineChange]:
    if not wanted:
        lines = (line.text for line in printed if line.text.strip())
        yield from (LineChange(None, text, Likeness.DIFFERENT) for text in lines)
    start = missing = 0
    for number, line in enumerate(wanted):
        words = [token.text for token in line.tokens if token.text.isalpha() and not token.number]
        for index in range(start, len(printed)):
            there = printed[index]
            if there.text == line.text:
                match: Match | None = SAME
            elif all(word in there.text for word in words):
                match = _find_in_line(line, there, matcher, may_be_trimmed=not number)
            else:
                continue
            if match:
                if match.likeness:
                    yield LineChange(line.text, there.text, *match[:3])
                start = index + 1
                break
        else:
            yield _missing(line, words, printed[start:], matcher)
            if (missing := missing + 1) == _MOST_MISSING:
                return


def _missing(
    line: Line, words: Sequence[str], rest: Sequence[Line], matcher: Matcher
) -> LineChange:
    """Return a line that was not printed, with the printed one that is most like it."""
    candidates = [each for each in rest if each.text.strip()]
    if not candidates:
        return LineChange(line.text, None, Likeness.DIFFERENT)
    parts = [*words, *line.text.split()]
    nearest = max(candidates[::-1], key=lambda each: sum(part in each.text for part in parts))
    gap = _tokens(line.tokens[:-1], nearest.tokens[:-1], matcher).gap
    return LineChange(line.text, nearest.text, Likeness.DIFFERENT, gap)


def _find_in_line(
    wanted: Line, printed: Line, matcher: Matcher, may_be_trimmed: bool
) -> Match | None:
    """Find the tokens outside any bracket or quote, and not as part of a phrase or a name."""
    sought, tokens = wanted.tokens[:-1], printed.tokens[:-1]
    indentation = printed.tokens[0].space.rpartition("\r")[2]
    any_indentation = sought[0].text == ANY or (may_be_trimmed and not sought[0].space)
    indented_alike = any_indentation or sought[0].space == indentation
    if ANY in wanted.text:
        fits = indented_alike and _fits_around(sought, tokens, matcher)
        return Match(Likeness.NOISE, reason=f"{ANY} stands for any text") if fits else None
    depth = 0
    for start in range(len(tokens) - len(sought) + 1):
        before = tokens[start - 1].text if start else ""
        opens = before in (":", "=", ">", ",", ";", "]") or "\r" in tokens[start].space
        opens = opens or (before.isalpha() and not sought[0].text[0].isalpha())
        closes = printed.tokens[start + len(sought)].text in ("", ",", ";", "(", ".")
        is_part = _joins_digits(tokens, start - 1) or _joins_digits(tokens, start + len(sought))
        if not (depth or is_part) and closes and (opens if start else indented_alike):
            match = _tokens(sought, tokens[start : start + len(sought)], matcher)
            if match.likeness is not Likeness.DIFFERENT:
                return match if wanted.text.strip() in printed.text else worst([FORM, match])
        depth += (tokens[start].text in ("(", "[", "{")) - (tokens[start].text in (")", "]", "}"))
    return None


def _joins_digits(tokens: Sequence[Token], at: int) -> bool:
    """Whether a token is a sign within one value, as in `1,120` and `10:30`."""
    if not 0 < at < len(tokens) - 1:
        return False
    before, sign, after = tokens[at - 1 : at + 2]
    is_numeric = all(re.match(r"[-+]?\d", each.text) for each in (before, after))
    return sign.text in (",", ":", ".") and not (sign.space or after.space) and is_numeric


def _tokens(wanted: Sequence[Token], printed: Sequence[Token], matcher: Matcher) -> Match:
    """Compare tokens and the spaces between them."""
    if len(wanted) != len(printed):
        return DIFFERENT
    pairs = list(zip(wanted, printed, strict=True))
    matches = [SAME, *(_token(a, b, matcher) for a, b in pairs)]
    for n, (a, b) in enumerate(pairs[1:], 1):
        aligns = any(match.likeness is Likeness.ROUNDING for match in matches[n : n + 2])
        if a.space != b.space and not aligns:
            return worst([*matches, DIFFERENT])
    return worst(matches)


def _token(wanted: Token, printed: Token, matcher: Matcher) -> Match:
    """Compare two tokens. `120` fits `120.0`, unless in an array or with zero tolerances."""
    a, b = wanted.number, printed.number
    is_whole = a and a.integer and a.largest_in_array is None and not wanted.dtype
    if a and b and is_whole and not b.integer and not matcher.tolerance.is_zero:
        if same_value(a, b):
            return FORM
        wanted = wanted._replace(number=a._replace(integer=False))
    if wanted.number and not wanted.number.is_long:
        wanted = wanted._replace(number=wanted.number._replace(typed=True))
    return matcher.token(wanted, printed)


def _fits_around(wanted: Sequence[Token], printed: Sequence[Token], matcher: Matcher) -> bool:
    """Whether a line has the wanted tokens, with anything in the place of each `<any>`."""
    marks = [-1, *(n for n, token in enumerate(wanted) if token.text == ANY), len(wanted)]
    pieces = [wanted[start + 1 : end] for start, end in itertools.pairwise(marks)]

    def fits(piece: Sequence[Token], start: int) -> bool:
        there = printed[start : start + len(piece)]
        return start >= 0 and _tokens(piece, there, matcher).likeness is not Likeness.DIFFERENT

    if not fits(pieces[0], 0):
        return False
    position = len(pieces[0])
    for piece in pieces[1:-1]:
        found = next((at for at in range(position, len(printed) + 1) if fits(piece, at)), None)
        if found is None:
            return False
        position = found + len(piece)
    start = len(printed) - len(pieces[-1])
    return start >= position and fits(pieces[-1], start)
