"""What counts as the bug, what says so, and the one rule by which a cause is verified."""

from enum import Enum, auto
from typing import Literal, NamedTuple

from compatlab.authoring.bug_report.quote import Quote, class_of, without_prefixes
from compatlab.judge.matching import Match, likeness, match_error, says
from compatlab.judge.observation import Error, Observation, errors_in
from compatlab.model.why import WhyOutcome
from compatlab.search.oracle import SKIP, Oracle
from compatlab.search.why.cause import Findings

_SHELL_CODES = {"SIGILL": 132, "SIGABRT": 134, "SIGBUS": 135, "SIGSEGV": 139}


class Origin(Enum):
    """What can say that a behaviour is the bug. Prose cannot."""

    FLAG = auto()
    SCRIPT = auto()
    """Its own assertion fails, or the user's own script fails as it was given."""
    ENVIRONMENTS = auto()
    """It is what tells the environment of `--bad` from that of `--good`."""
    QUOTE = auto()
    """It strictly matches what the report quotes."""


class Definition(NamedTuple):
    oracle: Oracle
    origin: Origin | None
    """None for a guess."""
    kind: Literal["failure", "output", "time"] = "failure"
    """A warning counts as a failure."""


def outcome_of(definition: Definition, found: Findings) -> WhyOutcome:
    """A cause is verified if something defined the bug, and both swaps held."""
    if definition.origin and found.is_proved:
        return "verified"
    if found.failing:
        return "likely" if found.culprits else "unexplained"
    ran = any(set(step.runs) != {SKIP} for step in found.steps)
    return "not-reproduced" if ran and not found.budget_spent else "unexplained"


class QuotedError:
    """The exception, warning or crash that a report quotes, to hold runs against."""

    def __init__(self, quote: Quote) -> None:
        self._quote = quote
        self.error = _error_of(quote)

    def __bool__(self) -> bool:
        return bool(self.error or self._quote.crash)

    def shows(self, seen: Observation) -> bool:
        return self.match(seen) is Match.YES

    def match(self, seen: Observation) -> Match:
        crash, error = self._quote.crash, self.error
        if crash and seen.failed:
            codes = [step.exit_code for step in seen.result.runs]
            if crash in seen.signature or _SHELL_CODES.get(crash, -1) in codes:
                return Match.YES
        if error is None:
            return Match.NO
        if error.name == "AssertionError" and seen.own_check and not self._may_be(seen.own_check):
            return Match.RELATED
        own = errors_in(seen.said, error.name)
        best = max((match_error(error, each) for each in own), default=Match.NO)
        if best is Match.NO and seen.failed and error.message and says(seen.said, error.message[0]):
            return Match.RELATED
        return best

    def likeness(self, seen: Observation) -> float:
        errors = seen.errors if self.error else ()
        return max((likeness(self.error, each) for each in errors if self.error), default=0.0)

    def _may_be(self, assertion: str) -> bool:
        """Whether the quoted traceback shows this `assert`, or none."""
        quoted = "".join(self._quote.traceback.split())
        return "assert" not in quoted or "".join(assertion.split()) in quoted


def _error_of(quote: Quote) -> Error | None:
    text = quote.exception or quote.warning
    name = class_of(text)
    if text.startswith("AssertionError: assert "):  # pytest's rewriting, with the values
        text = name
    if not (found := errors_in(text, name)):
        return None
    whole = [
        each for each in errors_in(without_prefixes(quote.traceback), name) if each.name == name
    ]
    return found[0]._replace(libraries=whole[-1].libraries if whole else ())
