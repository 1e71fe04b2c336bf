"""Holds an output against the text that `--expect` gives, and writes such a text."""

from collections.abc import Iterator, Sequence

from compatlab.judge.output.comparison import (
    DEFAULT,
    Comparison,
    Likeness,
    LineChange,
    Match,
    Matcher,
    compare,
    worst,
)
from compatlab.judge.output.numbers import Tolerance
from compatlab.judge.output.repeats import Output, shape
from compatlab.judge.output.tokens import Line, Token, read_values

ANY = "<any>"
"""In an expected line, it stands for any text."""
_ANY_AS_A_WORD = "ANYTHING_AT_ALL"
_MOST_LINES = 50


def check_expected(output: Output, expected: str, tolerance: Tolerance = DEFAULT) -> Comparison:
    """Say whether every run printed the expected text. In the changes, that text is `first`.

    Its lines must occur in order, each as a line or as a whole value in one: `120` fits
    `total: 120.0`, but not `[120, 5]`. Its dates and durations are values. A line with `<any>`
    must fit a whole line.
    """
    wanted = [
        line._replace(text=line.text.replace(f" {_ANY_AS_A_WORD} ", ANY))
        for line in read_values(expected.replace(ANY, f" {_ANY_AS_A_WORD} "))
    ]
    comparisons = []
    for run, lines in zip(output.runs, output.each, strict=True):
        printed = read_values(run.text)
        changes = tuple(_find_in_order(wanted, printed, Matcher(tolerance)))
        likeness = max([Likeness.SAME, *(change.likeness for change in changes)])
        comparisons.append(Comparison(likeness, changes, lines.cut is not None))
    return max(comparisons, key=lambda comparison: comparison.likeness)


def expectation_of(
    right: Sequence[Output], wrong: Sequence[Output] = (), tolerance: Tolerance = DEFAULT
) -> str:
    """Return a text that `check_expected` finds in each right output, with `<any>` for noise.

    It has the first lines of the output, and for each wrong output a line that it lacks.
    """
    telling = {c.first for each in wrong for c in compare(right[0], each, tolerance).lines[:5]}
    kept: list[str] = []
    for number, line in enumerate(right[0].common.lines):
        if number < _MOST_LINES or line.text in telling:
            text = _without_noise(line)
            longer = "\n".join([*kept, text])
            says_something = text.replace(ANY, "").strip() and not line.shuffled
            if says_something and all(check_expected(o, longer, tolerance).agrees for o in right):
                kept.append(text)
    return "" if right[0].shuffled and len(kept) > 1 else "\n".join(kept)


def _without_noise(line: Line) -> str:
    parts: list[str] = []
    rest = line.text
    for token in line.tokens:
        if not token.text:  # from here on, the runs have different numbers of tokens
            return "".join([*parts, ANY])
        before, found, after = rest.partition(token.text.removeprefix("'") or "'")
        if found:
            parts += [before, ANY if token.noise or token.varies else found]
            rest = after
    return "".join([*parts, rest])


def _find_in_order(
    wanted: Sequence[Line], printed: Sequence[Line], matcher: Matcher
) -> Iterator[LineChange]:
    if not wanted:
        yield from (LineChange(None, line.text, Likeness.DIFFERENT) for line in printed)
    start = 0
    for line in wanted:
        for index in range(start, len(printed)):
            if match := _find_in_line(line, printed[index], matcher):
                if match.likeness:
                    yield LineChange(line.text, printed[index].text, *match[:2])
                start = index + 1
                break
        else:
            words = set(shape(line))
            rest = printed[start:][::-1]
            nearest = max(rest, key=lambda each: len(words & set(shape(each))), default=None)
            gap = matcher.lines(line, nearest).gap if nearest else None
            yield LineChange(line.text, nearest.text if nearest else None, Likeness.DIFFERENT, gap)


def _find_in_line(wanted: Line, printed: Line, matcher: Matcher) -> Match | None:
    """Find the tokens outside any bracket or quote, and not as part of a phrase or a name."""
    size, tokens = len(wanted.tokens), printed.tokens
    if ANY in wanted.text:
        return Match(Likeness.NOISE) if _fits_around(wanted.tokens, tokens, matcher) else None
    depth = 0
    for start in range(len(tokens) - size + 1):
        before = tokens[start - 1] if start else None
        after = tokens[start + size] if start + size < len(tokens) else None
        starts_a_value = not wanted.tokens[0].text[0].isalpha()
        opens = before is None or before.text in (":", "=", ">", ",", ";", "]")
        opens = opens or bool(before and starts_a_value and before.text.isalpha())
        closes = after is None or after.text in (",", ";", "(", ".")
        if not depth and opens and closes:
            match = matcher.tokens(wanted.tokens, tokens[start : start + size])
            if match.likeness is not Likeness.DIFFERENT:
                return (
                    match
                    if wanted.text.strip() in printed.text
                    else worst([Match(Likeness.FORM), match])
                )
        depth += (tokens[start].text in ("(", "[", "{")) - (tokens[start].text in (")", "]", "}"))
    return None


def _fits_around(wanted: Sequence[Token], printed: Sequence[Token], matcher: Matcher) -> bool:
    """Whether a line has the wanted tokens, with anything in the place of each `<any>`."""
    pieces: list[list[Token]] = [[]]
    for token in wanted:
        if _ANY_AS_A_WORD in token.text:
            pieces.append([])
        elif not token.text[1:].isspace():  # quotes keep the spaces that were put around the word
            pieces[-1].append(token)
    rest = [token for token in printed if not token.text[1:].isspace()]

    def fits(piece: Sequence[Token], start: int) -> bool:
        there = rest[start : start + len(piece)]
        same_length = start >= 0 and len(there) == len(piece)
        return same_length and matcher.tokens(piece, there).likeness is not Likeness.DIFFERENT

    if not fits(pieces[0], 0):
        return False
    position = len(pieces[0])
    for piece in pieces[1:-1]:
        found = next((at for at in range(position, len(rest)) if fits(piece, at)), None)
        if found is None:
            return False
        position = found + len(piece)
    start = len(rest) - len(pieces[-1])
    return start >= position and fits(pieces[-1], start)
