"""Finds the line of a failure's output that names its cause."""

import re
from typing import NamedTuple

_TRACEBACK = re.compile(r"^[ |+]*(?:Exception Group )?Traceback \(most recent call last\):$")
_EXCEPTION = re.compile(r"^([A-Za-z_][\w.<>]*)(?::\s?(.*))?$")
_BARE_EXCEPTION = re.compile(r"^(?:\w+\.)*[A-Z]\w*(?:Error|Exception)(?::.*)?$")
_WRAPPER = re.compile(
    r"CalledProcessError|returned non-zero exit status|died with <Signals"
    r"|command .* failed(?: with exit (?:code|status) \d+|: |$)|exit (?:code|status) \d+\)?$"
)
_DIAGNOSTICS = [
    re.compile(pattern)
    for pattern in (
        r"\b(error in backend: .+)",
        r"\b(internal compiler error: .+)",
        r"\bLLVM (ERROR: .+)",
        r"(?:\S:\d+(?::\d+)?|\S\(\d+\)): (?:fatal |catastrophic )?(error(?: #\d+)?: .+)",
        r"^error: \S+:\d+(?::\d+)?(?: <.*?>)?: (.+)",
        r"\b(undefined (?:reference to|symbol:?) .+)",
        r"^(error\[E\d+\]: .+)",
        r"\b(Assertion .+ failed)",
        r"^(?:\S+: )?(?:fatal )?(error: (?!command |linker command|Failed to (?:build|prep)).+)",
    )
]
_PANIC = re.compile(r"^thread '.*' (?:\(\d+\) )?panicked at .*:$")
_COMPLAINT = re.compile(r"(?i)\b(?:error|fatal|fail(?:ed|ure)?|panic|cannot|not found|denied)\b")
_REPORTED = re.compile(
    r"\b(?:(?i:error|fatal|failed|panic):|ERROR|FATAL|FAIL(?:ED)?)(?!\w)"
    r"|(?:^|: )(?i:cannot |(?:command )?not found|Permission denied)"
)
"""A line that reports a failure, and does not merely mention one, as "max error 0.1" does."""
_SOURCE_MARKS = re.compile(r"^[\s^~]*$")


class _Raised(NamedTuple):
    start: int
    """The line on which its traceback begins."""
    name: str
    message: list[str]
    source: str


def without_quoted_source(output: str) -> str:
    """The output without the source lines that tracebacks and pytest quote."""
    output = re.sub(r"(?m)^(  File .*\n)(?:    .*\n)*", r"\1", output)
    return re.sub(r"(?m)^(?:    .*\n|\n)*>   .*\n(?:    .*\n)*", "", output)


def cause_of(output: str) -> str | None:
    """None if the output has no line at all."""
    lines = [line[:2000].rstrip() for line in re.split(r"[\r\n]", output)]
    raised = _exceptions(lines)
    if not raised:
        return diagnostic(lines) or _last_words(lines)
    # An exception that only says "a program failed" points at what that program printed.
    for index in reversed(range(len(raised))):
        this = raised[index]
        headline = _headline(this)
        if found := diagnostic(this.message[1:], general=False):
            return found
        if not _WRAPPER.search(headline):
            return headline
        if found := diagnostic(this.message[1:] + lines[: this.start], general=index == 0):
            return found
    complaints = [line for line in lines[: raised[0].start] if _COMPLAINT.search(line)]
    return complaints[-1] if complaints else _headline(raised[-1])


def diagnostic(lines: list[str], *, general: bool = True) -> str | None:
    """What a compiler, a linker or a runtime gave as its reason: the first error, not the last."""
    stripped = [line.strip() for line in lines]
    for pattern in _DIAGNOSTICS if general else _DIAGNOSTICS[:-1]:
        for line in stripped:
            if found := pattern.search(line):
                return found[1]
    for line, following in zip(stripped, stripped[1:], strict=False):  # noqa: RUF007
        if _PANIC.match(line):
            return f"panic: {following}"
    return None


def _exceptions(lines: list[str]) -> list[_Raised]:
    starts = [index for index, line in enumerate(lines) if _TRACEBACK.match(line)]
    raised = []
    for start, end in zip(starts, [*starts[1:], len(lines)], strict=False):
        if start and lines[start - 1].startswith("Exception ignored"):
            continue
        margin = lines[start].index("Traceback") if "Group" not in lines[start] else 4
        block = [line[margin:] for line in lines[start + 1 : end]]
        for offset, line in enumerate(block):
            if found := _EXCEPTION.match(line):
                code = [each for each in block[:offset] if not _SOURCE_MARKS.match(each)][-1:]
                source = code[0].strip() if code and code[0].startswith("    ") else ""
                raised.append(
                    _Raised(start, found[1], [found[2] or "", *block[offset + 1 :]], source)
                )
                break
    return raised


def _headline(raised: _Raised) -> str:
    name = raised.name.rpartition(".")[2]
    first = raised.message[0].strip()
    if not first and raised.source.startswith("assert"):
        return f"{name}: {raised.source}"
    rest = [
        line.strip()
        for line in raised.message[1:]
        if re.search(r"\w", line) and not line.startswith(("During handling", "The above exc"))
    ]
    if rest and (not first or first.endswith(":")):
        first = f"{first} {rest[0]}".strip()
    return f"{name}: {first}" if first else name


def _last_words(lines: list[str]) -> str | None:
    said = [line.strip() for line in lines if re.search(r"\w", line)]
    named = [line for line in said if _BARE_EXCEPTION.match(line)]
    complaints = [line for line in said[-10:] if _REPORTED.search(line)]
    return next((each[-1] for each in (named, complaints, said) if each), None)
