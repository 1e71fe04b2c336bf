"""What one run of a cell showed: how it ended, its exceptions and warnings, and its output."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from compatlab.judge import tracebacks
from compatlab.judge.cause import lines_of, without_quoted_source
from compatlab.judge.normalise import normalise
from compatlab.judge.output import Printed
from compatlab.judge.printed import printed_by
from compatlab.model.result import Result
from compatlab.model.status import FAILING, Evidence, Status

_CLASS = r"(?:[A-Z]\w*)?(?:Error|Exception|Warning|Interrupt)"
_LIBRARY = re.compile(r"(?:site|dist)-packages[/\\]+(\w+)")
_PYTEST_MARGIN = re.compile(r"^E(?: +|$)")
_MESSAGE_LINES = 3


class Error(NamedTuple):
    """An exception or a warning, as some output shows it."""

    name: str
    """Its class, without the module."""
    message: tuple[str, ...] = ()
    """The first lines."""
    libraries: tuple[str, ...] = ()
    """The installed packages that its traceback passes through, the innermost last."""

    @property
    def text(self) -> str:
        return ": ".join([self.name, *self.message[:1]])


def errors_in(text: str, other_class: str = "") -> list[Error]:
    """Return the exceptions and warnings in an output, in order, whatever margin they have.

    `other_class` is a further class to look for, whose name does not end as most do.
    """
    classes = f"{_CLASS}|{re.escape(other_class)}" if other_class else _CLASS
    with_message = re.compile(rf"(?:^|[\s:>|])(?:[\w<>]+\.)*({classes}):(?:\s(.*)|$)")
    bare = re.compile(rf"[\s|]*(?:[\w<>]+\.)*({classes})()$")
    raw = lines_of(text)
    lines = [_PYTEST_MARGIN.sub("", line) for line in raw]
    errors: list[Error] = []
    libraries: list[str] = []
    for index, line in enumerate(lines):
        if found := with_message.search(line) or bare.match(line):
            message = _message(found[2], lines[index + 1 :]) if ":" in line else ()
            errors.append(Error(found[1], message, tuple(libraries)))
            libraries = []
        elif line != raw[index] and line.startswith("assert "):  # as pytest rewrites it
            errors.append(Error("AssertionError", (), tuple(libraries)))
        else:
            libraries += _LIBRARY.findall(line)
    return errors


def _message(first: str | None, following: list[str]) -> tuple[str, ...]:
    lines = [first.strip()] if first and first.strip() else []
    for line in map(str.strip, following[: _MESSAGE_LINES + 1]):
        if line.startswith(("Traceback", "File ")) or (lines and not line):
            break
        if line:
            lines.append(line)
    return tuple(lines[:_MESSAGE_LINES])


@dataclass(frozen=True)
class Observation:
    """One run of a cell. Its parts are read from the output when they are first asked for."""

    result: Result
    output: str

    @property
    def passed(self) -> bool:
        return self.result.status is Status.PASS

    @property
    def failed(self) -> bool:
        return self.result.status in FAILING

    @property
    def signature(self) -> str:
        return self.result.signature or ""

    @property
    def is_emulated(self) -> bool:
        return self.result.evidence is Evidence.EMULATED

    @property
    def printed(self) -> Printed:
        return printed_by(self.result, self.output)

    @cached_property
    def said(self) -> str:
        """The output less quoted source, which may hold the message of an error never raised."""
        return without_quoted_source(self.output)

    @cached_property
    def errors(self) -> list[Error]:
        """Its exceptions and warnings, in order."""
        return errors_in(self.said)

    @property
    def warnings(self) -> list[Error]:
        return [each for each in self.errors if each.name.endswith("Warning")]

    @property
    def exception(self) -> Error | None:
        """The last exception of a run that failed."""
        raised = [each for each in self.errors if not each.name.endswith("Warning")]
        return (raised or self.warnings)[-1] if self.failed and self.errors else None

    @cached_property
    def own_check(self) -> str | None:
        """The script's own `assert` or `raise` that ended it. None if something else did.

        It is empty where the script exited with an error and no traceback tells the line.
        """
        if self.result.status is not Status.FAIL or self.result.phase == "build":
            return None
        raised = tracebacks.exceptions(lines_of(self.output))
        if not raised:
            is_check = self.exception is None or self.exception.name == "AssertionError"
            return "" if is_check else None
        last = raised[-1]
        own = [frame for frame in last.frames if not tracebacks.is_library(frame)]
        if not own:
            return None
        asserts = last.name == "AssertionError" and "assert" in own[-1].source
        raises = own[-1] is last.frames[-1] and own[-1].source.startswith("raise ")
        return own[-1].source if asserts or raises else None

    @property
    def behaviour(self) -> str:
        """A line that is equal for runs that ended alike: the signature, a warning, or `passes`."""
        if not self.passed:
            return self.signature
        return normalise(self.warnings[-1].text) if self.warnings else "passes"
