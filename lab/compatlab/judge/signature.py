"""A failure's cause in one line, free of paths, addresses and line numbers."""

import re
from pathlib import PurePosixPath
from typing import NamedTuple

from compatlab.judge.cause import cause_of, diagnostic
from compatlab.model.outcome import Outcome
from compatlab.model.result import Result

LONGEST = 200

_PART = r"[^\s/'\"`,;:()\[\]<>]+"
_VOLATILE = [
    (re.compile(pattern), replacement)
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
_VARYING = r"(?:<(?:time|path|n|address|id|temporary|cell|cache|lab)>|-?\d+\.\d[\w.+-]*|\d{5,})"
_WILD = re.compile(rf"{_VARYING}(?:\W*?{_VARYING})*")
_MOST_PARTS = 3
_FRAME = re.compile(r'^  File "(?P<file>[^"]+)", line (?P<line>\d+) in (?P<function>\S+)', re.M)
_DUMP = re.compile(r"^(?:Current thread|Stack) .*\(most recent call first.*\):$", re.MULTILINE)


class Frame(NamedTuple):
    file: str
    line: int
    function: str


def normalise(line: str) -> str:
    line = line[:2000]
    for pattern, replacement in _VOLATILE:
        line = pattern.sub(replacement, line)
    line = line.strip()
    return line if len(line) <= LONGEST else line[: LONGEST - 1] + "…"


def pattern_of(signature: str) -> str:
    """A regular expression for the signature, and for its like with other paths and values.

    It lets decimals and long numbers vary, since a wrong value is seldom the same one twice.
    """
    parts = _WILD.split(signature.removesuffix("…"))[:_MOST_PARTS]
    escaped = [re.sub(r"[\\.^$*+?{}\[\]|()]", r"\\\g<0>", part) for part in parts]
    return ".*".join(filter(None, escaped)).strip()


def same_failure(a: Result, b: Result) -> bool:
    """Whether two results have one cause, whichever release worded their signatures."""
    if a.signature_v1 and b.signature_v1:
        return a.signature == b.signature
    first, second = (normalise(each.signature_v1 or each.signature or "") for each in (a, b))
    return first == second


def signature_of(outcome: Outcome, fail_on: str | None) -> str:
    """For an outcome that did not succeed."""
    if outcome.stopped:
        return "timed out" if outcome.stopped == "time" else "exceeded the memory limit"
    if outcome.signal:
        return _crash(outcome.signal, outcome.output)
    if fail_on in outcome.hits and outcome.exit_code in (0, 77):
        return normalise(outcome.hits[fail_on or ""]) or "the output matched fail_on"
    if outcome.left_early:
        return "left through os._exit(0) before its end"
    return normalise(cause_of(outcome.output) or "") or f"exit status {outcome.exit_code}"


def build_signature(output: str) -> str:
    """uv indents what the build printed, and wraps it in words of its own."""
    printed = re.split(r"(?m)^\s*\[std(?:out|err)\]$", output.partition("hint: ")[0])[1:]
    lines = "\n".join(printed).splitlines()
    margin = min((len(line) - len(line.lstrip()) for line in lines if line.strip()), default=0)
    text = "\n".join(line[margin:] for line in lines)
    return normalise(diagnostic(lines, general=False) or cause_of(text or output) or "build failed")


def frames(output: str) -> list[Frame]:
    """Where Python was when it was killed, innermost first, from faulthandler's dump."""
    dumps = list(_DUMP.finditer(output))
    dump = output[dumps[-1].end() :].partition("\n\n")[0] if dumps else ""
    found = [Frame(m["file"], int(m["line"]), m["function"]) for m in _FRAME.finditer(dump)]
    return [frame for frame in found if not frame.file.startswith(("<frozen", "<string>"))]


def _crash(signal: str, output: str) -> str:
    where = ""
    if stack := frames(output):
        path = PurePosixPath(stack[0].file)
        module = path.parent.name if path.stem == "__init__" else path.stem
        where = f" in {module}" + (
            "" if stack[0].function == "<module>" else f".{stack[0].function}"
        )
    last_lines = output.partition("Fatal Python error")[0].splitlines()[-20:]
    said = diagnostic(last_lines) if signal == "SIGABRT" else None
    return normalise(f"{signal}{where}{f': {said}' if said else ''}")
