"""Reads what a report quotes of a run: printed text, a traceback, a warning, a crash."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import NamedTuple

from compatlab.agent.capture import strip_ansi
from compatlab.judge import tracebacks

EXCEPTION_CLASS = r"(?:[A-Za-z_]\w*\.)*(?:[A-Z]\w*)?(?:Error|Exception|Interrupt)"
WARNING_CLASS = r"(?:[A-Za-z_]\w*\.)*(?:[A-Z]\w*)?Warning"
DOTTED_CLASS = (
    r"(?:[a-z_]\w*\.)+(?:[a-z]*error|timeout|(?:[A-Z]+[a-z]+){2,}(?<!Warning)(?=: \S+ \S))"
    r"|(?:[a-z_]\w*\.)+_?(?:exceptions?|errors?|exc)\.[A-Z]\w*(?<!Warning)"
)
"""A class that only its module marks as an exception, as in `re.error: bad escape`."""
SIGNALS = {
    "SIGSEGV": r"segmentation fault|\bSIGSEGV\b|access violation",
    "SIGILL": r"illegal (?:hardware )?instruction|\bSIGILL\b",
    "SIGABRT": r"aborted \(core dumped\)|abort trap|\bSIGABRT\b|Fatal Python error: Aborted",
    "SIGBUS": r"\bbus error|\bSIGBUS\b",
}

_PREFIX = re.compile(
    r"(?: *(?:>|E|#\d+|\d+[.:/-][\d:.,TZ/+-]+|\[[^\]\n]{1,60}\]:?|[\w.-]+ +\|"
    r"|DEBUG|INFO|ERROR:?|LoadError:)(?: |$)){0,6}"
)
"""What a log puts before each line: a time stamp, a level, a step's number, pytest's `E`."""
_EXCEPTION = re.compile(rf"{EXCEPTION_CLASS}(?::(?: .*)?)?$|(?:{WARNING_CLASS}|{DOTTED_CLASS}): .*")
_RAISED = re.compile(r"(?m)^ *raise (?:\w+\.)*(\w+)\b.*\n(?: +[~^]+\n)?(?:\w+\.)*\1(?::(?: .*)?)?$")
"""A `raise` line, and below it the exception that it names."""
_ESCAPES = {"n": "\n", "r": "", "t": "\t"}
_WARNING = re.compile(rf"(?:^|\S:\d+: )({WARNING_CLASS}:(?: .*)?)$")
_IPYTHON_HEADER = re.compile(r"([\w.]+) +Traceback \(most recent call last\)$")
_HEADER = re.compile(r"(?m)^(?:-{20,}\n)?.{0,100}Traceback \(most recent call last\)")
_FRAME = re.compile(
    r"(?m)^ *File \".+\", line \d|^Fatal Python error|^[~./A-Z]\S+\.pyx? in [\w<]"
    r"|^File \S+:\d+, in |^Cell In ?\[|^\S+\.py:\d+: in \S+$"
)
_MESSAGE = re.compile(
    r"(?m)^ *(\S.*)\n.*\[end of output\]|^ *\[stderr\]\n(?:.*\S.*\n)*? *(\S.*)$(?!\n.*\S)"
    r"|^thread '.*panicked at .*:\n(.+)|^error\[E\d+\]: (.+)"
)
"""The line that tells a failure which is no exception: of pip's or uv's build, a panic, rustc."""


@dataclass(frozen=True)
class Quote:
    """What a report spells out about a run. Nothing here is inferred from its wording."""

    printed: str = ""
    """The pasted output, up to any traceback and without warnings. Of a failure that has no
    exception, such as a build's or a panic, only the line that tells it."""
    traceback: str = ""
    """The pasted failure, whole."""
    exception: str = ""
    """`Class: message`, with the message's further lines."""
    warning: str = ""
    """`Class: message` of the warning that the report is about."""
    crash: str = ""
    """The name of the signal that pasted output shows, such as `SIGSEGV`."""
    unlabelled_outputs: tuple[str, ...] = ()
    """In place of `printed`: several outputs of the same code, of which none is called wrong."""
    values: tuple[str, ...] = ()
    """Values that prose or a comment gives as what came out."""
    expected: tuple[str, ...] = ()
    """Outputs and values that it gives as right."""

    @property
    def failed(self) -> bool:
        return bool(self.exception or self.crash)


class _Line(NamedTuple):
    prefix: str
    text: str


def class_of(quoted: str) -> str:
    """Return the class of `Class: message`, without its module."""
    return quoted.partition(":")[0].rpartition(".")[2]


def without_colours(text: str) -> str:
    """Remove escape sequences, also where `gh` or a pager has spelt ESC as `^[`."""
    return strip_ansi(re.sub(r"(?:\^\[|␛)(?=\[[\d;]*[mK])", "\x1b", text))


def without_prefixes(output: str) -> str:
    """Remove what a log has put before each line."""
    return "\n".join(_split(line).text for line in output.split("\n"))


def in_output(output: str) -> Quote:
    """Split pasted output into what was printed, what was warned of, and how it failed."""
    found = _in_output(output)
    if found.failed or "\\n" not in output:
        return found
    unescaped = _in_output("\n".join(map(_unescaped, output.split("\n"))))
    return replace(unescaped, printed="") if unescaped.exception else found


def _unescaped(line: str) -> str:
    """Return the lines for which one line stands, if it was pasted from a string's repr or JSON."""
    if "\\n" not in line:
        return line
    line = re.sub(r"""(?:\\n['"][,)}\]]*|"[,)}\]]+)$""", "", line.rstrip())
    return re.sub(r"""\\([nrt'"\\])""", lambda found: _ESCAPES.get(found[1], found[1]), line)


def _in_output(output: str) -> Quote:
    pasted = tracebacks.without_boxes(without_colours(output).strip("\n").splitlines())
    pasted = [line.rstrip() for line in pasted]
    lines = [_split(line) for line in pasted]
    start = _failure_line(lines)
    before = list(_without_warnings(pasted[:start]))
    printed = "\n".join(line for line in before if not _signal_in(line)).rstrip()
    crash = _signal_in("\n".join(pasted))
    if start is None and (message := _MESSAGE.search("\n".join(pasted))):
        line = _split(message[message.lastindex or 0]).text.strip()
        return Quote(line, "\n".join(pasted), crash=crash)
    if start is None:
        return Quote(
            printed, warning="" if crash else "".join(warnings_in(output)[:1]), crash=crash
        )
    return Quote(printed, "\n".join(pasted[start:]), _exception(lines[start:]), crash=crash)


def warnings_in(output: str) -> list[str]:
    """Return `Class: message` of each warning in pasted output."""
    lines = [_split(line).text.strip() for line in without_colours(output).splitlines()]
    return [
        f"{found[1]} {following}" if found[1].endswith(":") else found[1]
        for line, following in zip(lines, [*lines[1:], ""], strict=False)
        if (found := _WARNING.search(line))
    ]


def failure_start(text: str) -> int | None:
    """Return where a traceback or an exception's line begins, in a block that starts with code."""
    pattern = (
        rf"(?m)^(?:E +)?(?:{EXCEPTION_CLASS}(?::(?: .*)?)?|(?:{DOTTED_CLASS}): .*"
        rf"|\S+:\d+: {WARNING_CLASS}:.*)$"
    )
    found = (_HEADER.search(text), _FRAME.search(text), re.search(pattern, text))
    starts = [each.start() for each in found if each]
    if raised := _RAISED.search(text):  # after other code, the `raise` is part of that
        starts.append(text.rfind("\n", 0, raised.end()) + 1 if raised.start() else 0)
    return min(starts, default=None)


def _split(line: str) -> _Line:
    found = _PREFIX.match(line)
    return _Line(found[0], line[found.end() :]) if found else _Line("", line)


def _signal_in(text: str) -> str:
    return next((name for name, words in SIGNALS.items() if re.search(words, text, re.I)), "")


def _without_warnings(lines: list[str]) -> Iterator[str]:
    """Yield the lines that are neither a warning nor the indented source line below one."""
    follows_warning = False
    for line in lines:
        is_warning = bool(_WARNING.search(_split(line).text.strip()))
        if not is_warning and not (follows_warning and line.startswith("  ")):
            yield line
        follows_warning = is_warning


def _is_pytest_error(line: _Line) -> bool:
    return line.prefix.endswith("E ") and line.text.startswith(" ")


def _failure_line(lines: list[_Line]) -> int | None:
    """Return the index of the line on which the failure begins."""
    if any(map(_is_pytest_error, lines)):  # the rest of pytest's report is no output of the script
        return 0
    text = "\n".join(line.text for line in lines)
    if header := _HEADER.search(text):
        return text.count("\n", 0, header.start())
    found = (_FRAME.search(text), _RAISED.search(text))
    starts = [text.count("\n", 0, each.start()) for each in found if each]
    errors = (i for i, line in enumerate(lines) if _EXCEPTION.match(line.text.strip()))
    return min(
        [*starts, *(i for i in errors if not _WARNING.match(lines[i].text.strip()))], default=None
    )


def _below_frames(lines: list[str]) -> list[str]:
    """Return the class, whatever its name, that ends a traceback whose top was cut off."""
    text = "\n".join(lines)
    below = r'(?m)^( *)  File ".+", line \d.*\n(?:\1    .*\n)*\1(?:\w+\.)*([A-Z]\w*)(?:: .*)?$'
    return _RAISED.findall(text) or [name for _, name in re.findall(below, text)]


def _exception(lines: list[_Line]) -> str:
    """Return the last exception with its message. A traceback's shape tells any class."""
    texts = [line.text.strip(" |") for line in lines]
    headers = [found[1] for text in texts if (found := _IPYTHON_HEADER.match(text))]
    named = [each.name for each in tracebacks.exceptions([line.text for line in lines])] or headers
    if not (named or any(map(_EXCEPTION.match, texts))):
        named = _below_frames([line.text for line in lines])
    own = re.compile(rf"(?:[\w<>]+\.)*{re.escape(named[-1])}(?::.*)?$") if named else _EXCEPTION
    starts = [  # of each run of pytest's `E` lines, which names any class
        i
        for i, line in enumerate(lines)
        if _is_pytest_error(line) and not (i and lines[i - 1].prefix.rstrip().endswith("E"))
    ]
    if starts and texts[starts[-1]].startswith("assert "):
        return f"AssertionError: {texts[starts[-1]]}"
    heads = [i for i in starts if tracebacks.EXCEPTION.match(texts[i])]
    heads = heads or [i for i, text in enumerate(texts) if own.match(text)]
    if not heads:  # IPython names the class first, which may be all that is left
        return "".join(headers[-1:])
    first, *rest = lines[heads[-1] :]
    margin = len(first.text) - len(first.text.lstrip(" |"))

    def continues(line: _Line) -> bool:
        is_alike = bool(line.prefix) == bool(first.prefix) and not line.text[:margin].strip(" |")
        return is_alike and bool(line.text.strip(" |+-")) and ":" in first.text

    return "\n".join(line.text[margin:] for line in (first, *takewhile(continues, rest)))
