"""Signatures exactly as the first release worded them. Do not improve this module.

Stores and saved cases still hold that wording, often with the log long pruned. So each failure
also records what the first release would have called it, and that is what they are compared with.
"""

import re
from pathlib import PurePosixPath
from typing import NamedTuple

from compatlab.memo import lazy_regex
from compatlab.model.outcome import Outcome

_TRACEBACK = lazy_regex(r"^[ |+]*(?:Exception Group )?Traceback \(most recent call last\):$")
_EXCEPTION = lazy_regex(r"^([A-Za-z_][\w.<>]*)(?::\s?(.*))?$")
_BARE_EXCEPTION = lazy_regex(r"^(?:\w+\.)*[A-Z]\w*(?:Error|Exception)(?::.*)?$")
_WRAPPER = lazy_regex(
    r"CalledProcessError|returned non-zero exit status|died with <Signals"
    r"|command .* failed(?: with exit (?:code|status) \d+|: |$)|exit (?:code|status) \d+\)?$"
)
_DIAGNOSTICS = [
    lazy_regex(pattern)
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
_PANIC = lazy_regex(r"^thread '.*' (?:\(\d+\) )?panicked at .*:$")
_COMPLAINT = lazy_regex(r"(?i)\b(?:error|fatal|fail(?:ed|ure)?|panic|cannot|not found|denied)\b")
_REPORTED = lazy_regex(
    r"\b(?:(?i:error|fatal|failed|panic):|ERROR|FATAL|FAIL(?:ED)?)(?!\w)"
    r"|(?:^|: )(?i:cannot |(?:command )?not found|Permission denied)"
)
"""A line that reports a failure, and does not merely mention one, as "max error 0.1" does."""
_SOURCE_MARKS = lazy_regex(r"^[\s^~]*$")
_LONGEST = 200
_PART = r"[^\s/'\"`,;:()\[\]<>]+"
_VOLATILE = [
    (lazy_regex(pattern), replacement)
    for pattern, replacement in (
        (r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ufffd]+", " "),
        (r"[\u2018\u2019]", "'"),  # gcc's quotes depend on its build and on the locale
        (r"\b\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z|[+-]\d\d:?\d\d)?", "<time>"),
        (r"\b\d\d:\d\d:\d\d(?:[.,]\d+)?\b", "<time>"),
        (r"(['\"])(?:<\w+>)?/[^'\"]*/[^'\"]*\1", r"\1<path>\1"),
        (rf"(?:<\w+>|(?<![\w/:.<>)\]])(?:~|\.\.?)?)(?:/{_PART})+/?", "<path>"),
        (r"(<path>|\w\.[A-Za-z]\w{0,3})(?::\d+)+", r"\1"),
        (r"\b([Ll]ine) \d+", r"\1 <n>"),
        (r"\b0x[0-9a-fA-F]{6,}\b", "<address>"),
        (r"\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b|\b(?=\d*[a-f])[0-9a-f]{16,}\b", "<id>"),
        (r"\btmp[a-z0-9_]{8}\b", "<temporary>"),
        (r"(?i)\b(pid|process|thread)([ =:]+)\d+", r"\1\2<n>"),
        (r"==\d+==", ""),
        (r"\b\d+\.\d+ ?(ms|s|seconds)\b", r"<n> \1"),
        (r"\s+", " "),
    )
]
_FRAME = lazy_regex(r'^  File "(?P<file>[^"]+)", line (?P<line>\d+) in (?P<function>\S+)', re.M)
_DUMP = lazy_regex(r"^(?:Current thread|Stack) .*\(most recent call first.*\):$", re.MULTILINE)


class _Frame(NamedTuple):
    file: str
    line: int
    function: str


class _Raised(NamedTuple):
    start: int
    """The line on which its traceback begins."""
    name: str
    message: list[str]
    source: str


def signature_of(outcome: Outcome, fail_on: str | None) -> str:
    """For an outcome that did not succeed."""
    if outcome.stopped:
        return "timed out" if outcome.stopped == "time" else "exceeded the memory limit"
    if outcome.signal:
        return _crash(outcome.signal, outcome.output)
    if fail_on in outcome.hits and outcome.exit_code in (0, 77):
        return _normalise(outcome.hits[fail_on or ""]) or "the output matched fail_on"
    if outcome.left_early:
        return "left through os._exit(0) before its end"
    return _normalise(_cause_of(outcome.output) or "") or f"exit status {outcome.exit_code}"


def build_signature(output: str) -> str:
    """uv indents what the build printed, and wraps it in words of its own."""
    printed = re.split(r"(?m)^\s*\[std(?:out|err)\]$", output.partition("hint: ")[0])[1:]
    lines = "\n".join(printed).splitlines()
    margin = min((len(line) - len(line.lstrip()) for line in lines if line.strip()), default=0)
    text = "\n".join(line[margin:] for line in lines)
    return _normalise(
        _diagnostic(lines, general=False) or _cause_of(text or output) or "build failed"
    )


def _frames(output: str) -> list[_Frame]:
    """Where Python was when it was killed, innermost first, from faulthandler's dump."""
    dumps = list(_DUMP.finditer(output))
    dump = output[dumps[-1].end() :].partition("\n\n")[0] if dumps else ""
    found = [_Frame(m["file"], int(m["line"]), m["function"]) for m in _FRAME.finditer(dump)]
    return [frame for frame in found if not frame.file.startswith(("<frozen", "<string>"))]


def _crash(signal: str, output: str) -> str:
    where = ""
    if stack := _frames(output):
        path = PurePosixPath(stack[0].file)
        module = path.parent.name if path.stem == "__init__" else path.stem
        where = f" in {module}" + (
            "" if stack[0].function == "<module>" else f".{stack[0].function}"
        )
    last_lines = output.partition("Fatal Python error")[0].splitlines()[-20:]
    said = _diagnostic(last_lines) if signal == "SIGABRT" else None
    return _normalise(f"{signal}{where}{f': {said}' if said else ''}")


def _normalise(line: str) -> str:
    line = line[:2000]
    for pattern, replacement in _VOLATILE:
        line = pattern.sub(replacement, line)
    line = line.strip()
    return line if len(line) <= _LONGEST else line[: _LONGEST - 1] + "…"


def _cause_of(output: str) -> str | None:
    """None if the output has no line at all."""
    lines = [line[:2000].rstrip() for line in re.split(r"[\r\n]", output)]
    raised = _exceptions(lines)
    if not raised:
        return _diagnostic(lines) or _last_words(lines)
    # An exception that only says "a program failed" points at what that program printed.
    for index in reversed(range(len(raised))):
        this = raised[index]
        headline = _headline(this)
        if found := _diagnostic(this.message[1:], general=False):
            return found
        if not _WRAPPER.search(headline):
            return headline
        if found := _diagnostic(this.message[1:] + lines[: this.start], general=index == 0):
            return found
    complaints = [line for line in lines[: raised[0].start] if _COMPLAINT.search(line)]
    return complaints[-1] if complaints else _headline(raised[-1])


def _diagnostic(lines: list[str], *, general: bool = True) -> str | None:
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
