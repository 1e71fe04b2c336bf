"""Lines up the lines of many runs, or the tokens of many lines, so that like stands under like."""

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from typing import Protocol, TypeVar


class _HasText(Protocol):
    @property
    def text(self) -> str: ...


_Item = TypeVar("_Item", bound=_HasText)


def align(rows: Sequence[Sequence[_Item]]) -> Iterator[Sequence[Sequence[_Item]]]:
    """Cut rows into columns, and yield for each column what each row has in it.

    A column has one item of every row, or else all that lies between two such columns.
    """
    if len(set(map(len, rows))) == 1:
        yield from ([(item,) for item in column] for column in zip(*rows, strict=True))
        return
    texts = [tuple(item.text for item in row) for row in rows]
    distinct = {each: _partners(texts[0], each) for each in set(texts)}
    partners = [distinct[each] for each in texts]
    starts = [0] * len(rows)
    for index in range(len(rows[0]) + 1):
        if all(index in each for each in partners):
            ends = [each[index] for each in partners]
            if ends != starts:
                yield [row[start:end] for row, start, end in zip(rows, starts, ends, strict=True)]
            if index < len(rows[0]):
                yield [row[end : end + 1] for row, end in zip(rows, ends, strict=True)]
            starts = [end + 1 for end in ends]


def changed_columns(rows: Sequence[Sequence[_Item]]) -> Iterator[Sequence[Sequence[_Item]]]:
    """Yield the columns of `align` in which not all rows have the same text."""
    if len(set(map(len, rows))) == 1:  # most lines of a long output are the very same objects
        unequal = [each for each in zip(*rows, strict=True) if each.count(each[0]) < len(rows)]
        rows = [*zip(*unequal, strict=True)] or [()]
    for column in align(rows):
        if len({tuple(item.text for item in part) for part in column}) > 1:
            yield column


def _partners(first: Sequence[str], second: Sequence[str]) -> dict[int, int]:
    """Map each index of `first` to its partner in `second`, and the end to the end."""
    found = {len(first): len(second)}
    for a, a_end, b, b_end in _blocks(first, second):
        if a_end - a == b_end - b:
            found.update(zip(range(a, a_end), range(b, b_end), strict=True))
            continue
        # Around what came or went, other items may differ in their numbers alone.
        shapes = [*map(_shape, first[a:a_end])], [*map(_shape, second[b:b_end])]
        for i, i_end, j, j_end in _blocks(*shapes):
            if i_end - i == j_end - j:
                found.update(zip(range(a + i, a + i_end), range(b + j, b + j_end), strict=True))
    return found


def _blocks(first: Sequence[str], second: Sequence[str]) -> list[tuple[int, int, int, int]]:
    """Return the ranges that are equal and those between them. Equal ends are not searched."""
    head = common_start(first, second)
    tail = common_start(first[head:][::-1], second[head:][::-1])
    a_end, b_end = len(first) - tail, len(second) - tail
    middle = SequenceMatcher(None, first[head:a_end], second[head:b_end]).get_opcodes()
    return [
        (0, head, 0, head),
        *((head + a, head + a2, head + b, head + b2) for _, a, a2, b, b2 in middle),
        (a_end, len(first), b_end, len(second)),
    ]


def common_start(first: Sequence[str], second: Sequence[str]) -> int:
    """Return how many items two sequences start with alike."""
    unequal = (index for index, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return next(unequal, min(len(first), len(second)))


def _shape(text: str) -> str:
    return re.sub(r"-?\b\w*\d[\w.+-]*", "0", text)
