"""Holds an output against the text that `--expect` gives."""

from collections.abc import Iterator, Sequence

from compatlab.judge.output.comparison import (
    DEFAULT,
    Comparison,
    Likeness,
    LineChange,
    Match,
    Matcher,
    worst,
)
from compatlab.judge.output.numbers import Tolerance
from compatlab.judge.output.repeats import Output, shape
from compatlab.judge.output.tokens import Line, read_values


def check_expected(output: Output, expected: str, tolerance: Tolerance = DEFAULT) -> Comparison:
    """Say whether every run printed the expected text. In the changes, that text is `first`.

    Its lines must occur in order, each as a line or as a whole value in one: `120` fits
    `total: 120.0`, but not `[120, 5]`. Its dates and durations are values.
    """
    wanted = read_values(expected)
    comparisons = []
    for run, lines in zip(output.runs, output.each, strict=True):
        printed = read_values(run.text)
        changes = tuple(_find_in_order(wanted, printed, Matcher(tolerance)))
        likeness = max([Likeness.SAME, *(change.likeness for change in changes)])
        comparisons.append(Comparison(likeness, changes, lines.cut is not None))
    return max(comparisons, key=lambda comparison: comparison.likeness)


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
