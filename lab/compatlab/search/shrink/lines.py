"""Shrinks the source of any language, by indented blocks and then by single lines."""

import re
from collections.abc import Callable, Sequence

from compatlab.search.minimise import minimise

Holds = Callable[[str], bool]
"""Whether a source still shows the bug."""

_CLOSES = re.compile(r"\s*(?:[})\]]|(?:end|fi|done|esac|else|elseif|elif|catch|finally)\b)")


def shrink_lines(source: str, holds: Holds) -> str:
    lines = [line for line in source.splitlines() if line.strip()]
    if not holds(_text(lines)):  # a blank line can be part of a string
        lines = source.splitlines()
    while True:
        before = lines
        for depth in sorted(set(map(_indentation, lines))):
            lines = _drop(lines, _blocks(lines, depth), holds)
        lines = _drop(lines, [range(at, at + 1) for at in range(len(lines))], holds)
        lines = _unwrap(lines, holds)
        if lines == before:
            return _text(lines)


def _drop(lines: list[str], units: Sequence[range], holds: Holds) -> list[str]:
    def keeping(kept: Sequence[range]) -> list[str]:
        dropped = {at for unit in set(units).difference(kept) for at in unit}
        return [line for at, line in enumerate(lines) if at not in dropped]

    return keeping(minimise(units, lambda kept: holds(_text(keeping(kept)))))


def _unwrap(lines: list[str], holds: Holds) -> list[str]:
    """Put the body of the first block that allows it in the block's place."""
    for depth in sorted(set(map(_indentation, lines))):
        for block in _blocks(lines, depth):
            body = [lines[at] for at in block if _indentation(lines[at]) > depth]
            margin = min(map(_indentation, body), default=depth) - depth
            smaller = [*lines[: block.start], *(it[margin:] for it in body), *lines[block.stop :]]
            if body and holds(_text(smaller)):
                return smaller
    return lines


def _blocks(lines: Sequence[str], depth: int) -> list[range]:
    """Return each line at a depth, with the deeper lines after it and the line that closes them."""
    blocks: list[range] = []
    for at, line in enumerate(lines):
        own, follows = _indentation(line), bool(blocks) and blocks[-1].stop == at
        goes_on = _CLOSES.match(line) or line.strip() == "{"
        if follows and (own > depth or (own == depth and goes_on)):
            blocks[-1] = range(blocks[-1].start, at + 1)
        elif own == depth:
            blocks.append(range(at, at + 1))
    return blocks


def _indentation(line: str) -> int:
    return len(line) - len(line.lstrip())


def _text(lines: Sequence[str]) -> str:
    return "".join(f"{line}\n" for line in lines)
