"""A failure's signature: its cause in one line, equal for every run of the same bug."""

import re
from pathlib import PurePosixPath

from compatlab.judge.cause import cause_of, lines_of, shortened
from compatlab.judge.diagnostics import abort_reason, diagnostic
from compatlab.judge.normalise import Cause, joined, message, verbatim
from compatlab.judge.scripts import NO_SCRIPTS, Scripts
from compatlab.judge.tracebacks import Frame
from compatlab.model.outcome import Outcome

_FRAME = re.compile(r'^  File "([^"\n]+)", line (\d{1,9}) in (\S+)', re.MULTILINE)
_DUMP = re.compile(r"^(?:Current thread|Stack) .*\(most recent call first.*\):$", re.MULTILINE)
_DUMP_START = re.compile(r"Fatal Python error: Aborted|^Python runtime state", re.MULTILINE)


def signature_of(outcome: Outcome, fail_on: str | None, scripts: Scripts = NO_SCRIPTS) -> str:
    """The signature of an outcome that did not succeed."""
    return cause_of_outcome(outcome, fail_on, scripts).signature


def cause_of_outcome(outcome: Outcome, fail_on: str | None, scripts: Scripts) -> Cause:
    """The signature of an outcome that did not succeed, and the same line with real numbers."""
    if outcome.stopped:
        cause = verbatim("timed out" if outcome.stopped == "time" else "exceeded the memory limit")
    elif outcome.signal:
        cause = _crash(outcome.signal, outcome.output)
    elif fail_on in outcome.hits and outcome.exit_code in (0, 77):
        cause = message(outcome.hits[fail_on or ""].strip() or "the output matched fail_on")
    elif outcome.left_early:
        cause = verbatim("left through os._exit(0) before its end")
    else:
        found = cause_of(outcome.output, scripts, outcome.exit_code)
        cause = found if found and found.signature else verbatim(f"exit status {outcome.exit_code}")
    return Cause(shortened(cause.signature), shortened(cause.words))


def build_signature(output: str) -> str:
    """The signature of a failed build. uv indents what it printed, and adds words of its own."""
    printed = re.split(r"(?m)^[ \t]*\[std(?:out|err)\]$", output.partition("hint: ")[0])[1:]
    lines = "\n".join(printed).splitlines()
    margin = min((len(line) - len(line.lstrip()) for line in lines if line.strip()), default=0)
    text = "\n".join(line[margin:] for line in lines)
    cause = diagnostic(lines_of(text), general=False) or cause_of(text or output, NO_SCRIPTS)
    return shortened(cause.signature if cause else "") or "build failed"


def frames(output: str) -> list[Frame]:
    """Where Python was when it was killed, innermost first, from faulthandler's dump."""
    dumps = list(_DUMP.finditer(output))
    dump = output[dumps[-1].end() :].partition("\n\n")[0] if dumps else ""
    found = [Frame(each[1], int(each[2]), each[3]) for each in _FRAME.finditer(dump)]
    return [frame for frame in found if not frame.file.startswith(("<frozen", "<string>"))]


def _crash(signal: str, output: str) -> Cause:
    where = ""
    if stack := frames(output):
        path = PurePosixPath(stack[0].file)
        module = path.parent.name if path.stem == "__init__" else path.stem
        function = "" if stack[0].function == "<module>" else f".{stack[0].function}"
        where = f" in {module}{function}"
    before_the_dump = _DUMP_START.split(output, maxsplit=1)[0]
    said = abort_reason(lines_of(before_the_dump)) if signal == "SIGABRT" else None
    return joined(message(signal + where), said, between=": ")
