"""How a result looks and is counted: one vocabulary for the page, the badges and the exports."""

from collections import Counter
from collections.abc import Iterable, Mapping
from functools import cache
from typing import NamedTuple

from compatlab.model.result import Result
from compatlab.model.status import FAILING, Evidence, Status, Verdict
from compatlab.report.text import plural

SYMBOLS = {
    Status.PASS: "✓",
    Status.FAIL: "✕",
    Status.CRASH: "↯",
    Status.TIMEOUT: "◷",
    Status.FLAKY: "≈",
    Status.UNSUPPORTED: "⊘",
    Status.UNAVAILABLE: "○",
    Status.ERROR: "△",
    Status.MISSING: "?",
}
_MARKS = {Verdict.UNEXPECTED: "!", Verdict.CHANGED: "≠", Verdict.FIXED: "↑"}


class Tone(NamedTuple):
    symbol: str
    one: str
    many: str

    def noun(self, count: int) -> str:
        return self.one if count == 1 else self.many


TONES = {
    "unexpected": Tone("✕!", "unexpected failure", "unexpected failures"),
    "changed": Tone("✕≠", "changed failure", "changed failures"),
    "fixed": Tone("✓↑", "fixed", "fixed"),
    "lost": Tone("?", "missing or error", "missing or error"),
    "known": Tone("✕", "known failure", "known failures"),
    "pass": Tone("✓", "pass", "pass"),
    "unsupported": Tone("⊘", "unsupported", "unsupported"),
    "unavailable": Tone("○", "unavailable", "unavailable"),
}
"""Every result has exactly one. The most urgent comes first."""
SURPRISING = ("unexpected", "changed", "fixed")


class Look(NamedTuple):
    tone: str
    symbol: str
    label: str
    style: str
    """Its CSS classes."""


def tone_of(status: Status, verdict: Verdict) -> str:
    if verdict in _MARKS:
        return verdict.value
    if status in FAILING:
        return "known"
    return "lost" if status in (Status.ERROR, Status.MISSING) else status.value


@cache
def look(status: Status, verdict: Verdict, evidence: Evidence | None = None) -> Look:
    tone = tone_of(status, verdict)
    words, style = [status.value], tone
    if tone in (*SURPRISING, "known"):
        words.append(tone)
    if evidence and evidence is not Evidence.NATIVE:
        words.append(evidence.value)
    if evidence is Evidence.COMPILE_ONLY:
        style += " compiled"
    elif evidence in (Evidence.EMULATED, Evidence.SOFTWARE_GPU, Evidence.VIRTUAL_GPU):
        style += " emulated"
    return Look(tone, SYMBOLS[status] + _MARKS.get(verdict, ""), ", ".join(words), style)


def look_of(result: Result) -> Look:
    return look(result.status, result.verdict, result.evidence)


def tally(results: Iterable[Result]) -> dict[str, int]:
    """How many results have each tone that occurs."""
    return in_order(Counter(look_of(result).tone for result in results))


def in_order(counts: Mapping[str, int]) -> dict[str, int]:
    return {tone: counts[tone] for tone in TONES if counts.get(tone)}


def tally_text(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {TONES[tone].noun(count)}" for tone, count in counts.items())


def headline(counts: Mapping[str, int], unexcused: int) -> tuple[str, str]:
    """The tone and the words of what matters most about a run."""
    surprises = {tone: counts[tone] for tone in SURPRISING if tone in counts}
    gaps = counts.get("lost", 0) + unexcused
    lost = f"{plural(gaps, 'cell')} without a result" if gaps else ""
    if surprises:
        return next(iter(surprises)), ", ".join(filter(None, [tally_text(surprises), lost]))
    if lost:
        return "lost", lost
    ran = counts.get("pass", 0) + counts.get("known", 0)
    if not ran:
        return "unavailable", "No cell ran"
    which = "" if ran == sum(counts.values()) else " that ran"
    return "pass", f"No surprises in {plural(ran, 'cell')}{which}"
