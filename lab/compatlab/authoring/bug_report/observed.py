"""Reads what a reporter saw from pasted output: printed text, a traceback, a crash."""

import re
from dataclasses import dataclass

from compatlab.judge import tracebacks

_COLOUR = re.compile(r"\x1b\[[0-9;:]*[A-Za-z]")
_NAME = r"(?:[A-Za-z_]\w*\.)*(?:[A-Z]\w*)?(?:Error|Exception|Interrupt)"
_EXCEPTION = re.compile(rf"(?m)^(?:E +|[ \t]*)({_NAME}(?::(?: .*)?)?)$")
_PYTEST_ASSERT = re.compile(r"(?m)^E +assert ")
_IN_PROSE = re.compile(rf"(?<![\w.]){_NAME}: [^`\n]+")
_IPYTHON_HEADER = re.compile(r"(?m)^([\w.]+) +Traceback \(most recent call last\)$")
_TRACEBACK = re.compile(
    r"(?m)^(?:-{20,}\n)?.{0,100}Traceback \(most recent call last\)|^ *File \".+\", line \d"
    r"|^Fatal Python error|^[~./A-Z]\S+\.pyx? in [\w<]|^File \S+:\d+, in |^Cell In ?\["
)
_CRASHES = {
    "SIGSEGV": r"segmentation fault|\bsegfault|\bSIGSEGV\b|access violation",
    "SIGILL": r"illegal (?:hardware )?instruction|\bSIGILL\b",
    "SIGABRT": r"aborted \(core dumped\)|abort trap|\bSIGABRT\b|Fatal Python error: Aborted",
    "SIGBUS": r"\bbus error|\bSIGBUS\b",
}


@dataclass(frozen=True)
class Observed:
    printed: str = ""
    """The values and text that came before any traceback."""
    traceback: str = ""
    exception: str = ""
    """The line that ends the traceback, such as `KeyError: 'a'`."""
    crash: str = ""
    """The name of the signal that killed it, such as `SIGSEGV`."""
    rivals: tuple[str, ...] = ()
    """In place of `printed`: several outputs of the same code, of which none is called wrong."""

    @property
    def failed(self) -> bool:
        return bool(self.exception or self.crash)

    @property
    def exception_type(self) -> str:
        """The class's name without its module."""
        return self.exception.partition(":")[0].rpartition(".")[2]

    def resembles(self, signature: str) -> bool:
        """Whether a signature has this crash, or this exception with a third of its words."""
        if self.crash and self.crash in signature:
            return True
        if self.exception == "AssertionError" and signature.startswith("assert "):
            return True
        if not (self.exception and self.exception_type in signature):
            return False
        message = re.sub(r"""\S*[/\\]\S*""", "", self.exception.partition(":")[2])
        theirs, ours = (set(re.findall(r"[a-z_]{3,}", t.lower())) for t in (message, signature))
        last = "".join(re.findall(r"([a-z_]{3,})\.*$", message.lower()))  # it may be cut short
        ours |= {last} if any(word.startswith(last) for word in ours) else set()
        return 3 * len(theirs & ours) >= len(theirs)


def without_colours(text: str) -> str:
    return _COLOUR.sub("", text)


def in_output(output: str) -> Observed:
    """Splits output into what was printed and how it failed."""
    lines = tracebacks.without_boxes(without_colours(output).strip("\n").splitlines())
    text = "\n".join(line.rstrip() for line in lines)
    if _PYTEST_ASSERT.search(text):  # the rest of pytest's report is no output of the script
        return Observed(traceback=text, exception=_exception_line(text) or "AssertionError")
    start = _TRACEBACK.search(text) or _EXCEPTION.search(text)
    crash = crash_in(text)
    if start is None:
        shown = [line for line in text.splitlines() if not crash_in(line)]
        return Observed("\n".join(shown), crash=crash)
    traceback = text[start.start() :]
    return Observed(text[: start.start()].rstrip(), traceback, _exception_line(traceback), crash)


def in_prose(text: str) -> Observed:
    """The first exception or crash that a sentence or a comment quotes."""
    found = _IN_PROSE.search(text)
    return Observed(exception=found[0].strip() if found else "", crash=crash_in(text))


def class_in(text: str) -> str:
    """The first exception class that a text names."""
    found = re.search(rf"(?<![\w.]){_NAME}\b", text)
    return found[0] if found else ""


def classes_in(text: str) -> tuple[str, ...]:
    """The exception classes that a text names, without their modules."""
    names = re.findall(rf"(?<![\w.]){_NAME}\b", text)
    return tuple(dict.fromkeys(name.rpartition(".")[2] for name in names))


def crash_in(text: str) -> str:
    return next((name for name, words in _CRASHES.items() if re.search(words, text, re.I)), "")


def failure_start(text: str) -> int | None:
    """Where a traceback or an exception's line begins, in a block that may start with code."""
    unindented = (each for each in _EXCEPTION.finditer(text) if not each[0][0].isspace())
    found = _TRACEBACK.search(text) or next(unindented, None)
    return found.start() if found else None


def _exception_line(traceback: str) -> str:
    """The last exception. A traceback's shape tells its class even if that is not named `Error`."""
    named = [each.name for each in tracebacks.exceptions(traceback.splitlines())]
    for name in (named or _IPYTHON_HEADER.findall(traceback))[-1:]:
        if own := re.findall(rf"(?m)^[ |]*((?:[\w<>]+\.)*{re.escape(name)}(?::.*)?)$", traceback):
            return str(own[-1])
    # IPython names the class first, which is all that is left of a traceback that was cut short.
    lines = _EXCEPTION.findall(traceback) or _IPYTHON_HEADER.findall(traceback)
    return str(lines[-1]) if lines else ""
