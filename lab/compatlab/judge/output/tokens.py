"""Splits output into lines of words, numbers and noise, leaving out what is only form.

Form is spacing, the wrapping and commas of an array, the kind of quotes, the order of a set, and
wrappers such as `np.float64(...)` and `tensor(..., device='cpu')`.
"""

import math
import re
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from compatlab.judge.output.noise import Printed, noise_in, warning_lines
from compatlab.judge.output.numbers import Number
from compatlab.memo import lazy_regex

_QUOTED = lazy_regex(r"""(?<![^\Wbru])(?<!\w\w)(['"])(?:\\.|(?!\1)[^\\\n]){0,2000}+\1(?!\w)""")
_EXPONENT = r"(?:[eE][-+]?\d{1,3}(?!\d))"
_TOKEN = lazy_regex(
    r"(?P<space>\s+)"
    r"|\d+(?:\.\d+){2,}|\d+(?::\d\d)+(?:\.\d+)?"  # a version or a clock is no float
    r"|(?P<number>(?:(?<![\w)\]])[-+]|[-+](?=[\d.e+-]{1,30}j\b))?"
    rf"(?:(?:\d+\.\d*|(?<![\w.])\.\d+){_EXPONENT}?|(?!0\d)\d+{_EXPONENT}?(?=(?:j|[mnuµ]?s)?\b)"
    r"|(?:nan|NaN|inf|Inf(?:inity)?)\b))"
    r"|(?:np\.|numpy\.)?\w+|."
)
_WRAPPER = lazy_regex(
    r"(?:np|numpy)\.(?P<dtype>(?:float|u?int|complex)\d+|longdouble|str_|bytes_)"
    r"|array|tensor|(?:Device)?Array"
)
_BOOLEANS = {"np.True_": "True", "np.False_": "False"}
_RESIDUAL = lazy_regex(
    r"(?i)(?<![a-z])(?<!std.)(?<!standard.)(?:err(?:or)?|diff(?:erence)?|resid(?:ual)?)"
    r"(?![a-z])[^\d,;]*$"
)
_LEFT_OUT = lazy_regex(r"\[\.\.\. [\d,]+ bytes left out(?: \.\.\.\]|, among them:)")
_CLOSERS = {"(": ")", "[": "]", "{": "}"}


class Token(NamedTuple):
    text: str
    number: Number | None = None
    noise: str = ""
    """The kind of noise that it looks like, if any."""
    sure: bool = True
    stated: tuple[tuple[str, str], ...] = ()
    """The `dtype` and `shape` of the value that starts here. Only some printers state them."""
    array: int = 0
    """How many numbers the array has that holds it."""
    varies: bool = False
    """The runs of one cell disagree on it."""

    @property
    def key(self) -> str:
        """The text, with all noise of one kind alike."""
        return "\0varies" if self.varies else f"\0{self.noise}" if self.noise else self.text


class Line(NamedTuple):
    """A line of output, or several that one pair of brackets spans."""

    text: str
    tokens: tuple[Token, ...]
    shuffled: bool = False
    """The runs of one cell print these tokens in different orders."""
    ragged: bool = False
    """The runs of one cell print different numbers of tokens between a common start and end."""

    @property
    def key(self) -> tuple[str, ...]:
        return tuple(token.key for token in self.tokens)


class Lines(NamedTuple):
    """The lines of one run."""

    lines: tuple[Line, ...]
    warnings: tuple[str, ...] = ()
    cut: int | None = None
    """Where the middle of a long output is missing: the number of lines before it."""


def read_lines(run: Printed) -> Lines:
    """Split a run's output into lines and tokens. Blank lines go, and warnings are set aside."""
    texts = [line.rstrip("\r").rpartition("\r")[2] for line in run.text.split("\n")]
    warnings = warning_lines(texts)
    aside = tuple(texts[index] for index in sorted(warnings))
    texts = [text for index, text in enumerate(texts) if index not in warnings]
    mark = next((index for index, text in enumerate(texts) if _LEFT_OUT.fullmatch(text)), None)
    if not mark:
        return Lines(_lines(texts, run), aside)
    head, tail = texts[:mark], texts[mark + 1 :]
    if "...]" in tail and texts[mark].endswith(":"):
        tail = tail[tail.index("...]") + 1 :]
    # The lines beside the mark are torn, at a place that moves with the width of any noise.
    first, last = _lines(head[:-1] or head, run), _lines(tail[1:] if any(tail[1:]) else tail, run)
    return Lines(first + last, aside, len(first))


def read_values(text: str) -> tuple[Line, ...]:
    """Split a text in which no date, duration or version is taken for noise."""
    return read_lines(Printed(text, seconds=-1)).lines


def numbers_in(text: str) -> list[float]:
    """Return the numbers that a text prints, in order, without those of types and devices."""
    lines = read_values(text)
    return [token.number.value for line in lines for token in line.tokens if token.number]


def _lines(texts: list[str], run: Printed) -> tuple[Line, ...]:
    return tuple(
        Line(text, tuple(_flatten(_nest(_scan(text, run)))))
        for text in _join_brackets(texts)
        if text.strip()
    )


def _join_brackets(texts: list[str]) -> Iterator[str]:
    """Yield the lines, with those that a pair of brackets spans as one."""
    ends = list(range(len(texts)))
    opened: list[tuple[str, int]] = []
    for index, text in enumerate(texts):
        if index and text.startswith(("[GCC ", "[Clang ")):  # older Pythons break sys.version here
            ends[index - 1] = index
        for bracket in re.findall(r"[][(){}]", _QUOTED.sub("", text)):
            if bracket in _CLOSERS:
                opened.append((_CLOSERS[bracket], index))
            elif opened and opened[-1][0] == bracket:
                ends[opened.pop()[1]] = index
    start = end = 0
    for index in range(len(texts)):
        end = max(end, ends[index])
        if index == end:
            yield "\n".join(texts[start : end + 1])
            start = end + 1


def _scan(text: str, run: Printed) -> Iterator[Token]:
    """Yield a line's tokens. Inside quotes, spaces and the spelling of a number count."""
    noises = noise_in(text, run)[::-1]
    quotes = [match.span() for match in _QUOTED.finditer(text)][::-1]
    position = 0
    while position < len(text):
        if noises and noises[-1].start == position:
            noise = noises.pop()
            yield Token(text[position : noise.end], noise=noise.kind, sure=noise.sure)
            position = noise.end
            continue
        while quotes and quotes[-1][1] <= position:
            quotes.pop()
        match = _TOKEN.match(text, position, noises[-1].start if noises else len(text))
        assert match, "the pattern takes any character"
        if quotes and quotes[-1][0] <= position:
            at_edge = position in (quotes[-1][0], quotes[-1][1] - 1)
            yield Token("'" if at_edge else f"'{match[0]}")
        elif match["number"]:
            residual = bool(_RESIDUAL.search(text, max(position - 40, 0), position))
            yield Token(match[0], Number.parse(match[0])._replace(residual=residual))
        elif not match["space"]:
            yield Token(_BOOLEANS.get(match[0], match[0]))
        position = match.end()


class _Bracket(NamedTuple):
    opener: str
    items: list["Token | _Bracket"]


def _nest(tokens: Iterator[Token]) -> list[Token | _Bracket]:
    """Gather tokens under their brackets. A bracket with no partner is a plain token."""
    stack = [_Bracket("", [])]
    for token in tokens:
        if token.text in _CLOSERS and len(stack) < 50:
            stack.append(_Bracket(token.text, []))
        elif token.text == _CLOSERS.get(stack[-1].opener):
            closed = stack.pop()
            stack[-1].items.append(closed)
        else:
            stack[-1].items.append(token)
    for unclosed in stack[1:]:
        stack[0].items.extend([Token(unclosed.opener), *unclosed.items])
    return stack[0].items


def _flatten(items: list[Token | _Bracket]) -> list[Token]:
    tokens: list[Token] = []
    for item in items:
        if isinstance(item, Token):
            tokens.append(item)
            continue
        parts = [
            _flatten(list(part)) for comma, part in groupby(item.items, _is_comma) if not comma
        ]
        wrapper = _WRAPPER.fullmatch(tokens[-1].text) if tokens and item.opener == "(" else None
        if wrapper and parts and (value := _unwrap(parts, wrapper["dtype"])):
            tokens[-1:] = value
            continue
        if item.opener == "{" and not any(
            isinstance(t, Token) and t.text == ":" for t in item.items
        ):
            parts.sort(key=_set_order)
        inner = [token for part in parts for token in part]
        if item.opener == "[":
            inner = _as_array(inner)
        tokens += [Token(item.opener), *inner, Token(_CLOSERS[item.opener])]
    return tokens


def _is_comma(item: Token | _Bracket) -> bool:
    return isinstance(item, Token) and item.text == ","


def _set_order(element: list[Token]) -> list[tuple[str, float]]:
    return [("", token.number.value) if token.number else (token.key, 0.0) for token in element]


def _unwrap(arguments: list[list[Token]], dtype: str | None) -> list[Token] | None:
    """Return the value of `array(VALUE, dtype=...)` or the like. None if it is something else."""
    value, *keywords = arguments
    stated = {"dtype": dtype} if dtype else {}
    for keyword in keywords:
        if len(keyword) < 3 or keyword[1].text != "=":
            return None
        if keyword[0].text in ("dtype", "shape"):
            said = " ".join(token.text for token in keyword[2:])
            stated[keyword[0].text] = said.removeprefix("torch . ")
    if dtype and dtype.startswith("complex") and len(value) > 2:  # as Python prints one
        value = [Token("("), *value, Token(")")]
    return [value[0]._replace(stated=tuple(stated.items())), *value[1:]]


def _as_array(tokens: list[Token]) -> list[Token]:
    """Tell the numbers of a purely numeric array how large it is, and how large its values are."""
    if not all(token.number or token.text in ("[", "]", "(", ")", ".", "j") for token in tokens):
        return tokens
    sizes = [abs(token.number.value) for token in tokens if token.number]
    scale = max(filter(math.isfinite, sizes), default=0.0)
    return [
        token._replace(number=token.number._replace(scale=scale), array=len(sizes))
        if token.number
        else token
        for token in tokens
    ]
