"""The symbols, colours and counts of results, shared by the page, the badges and the exports."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import NamedTuple

from compatlab.model.result import Result, output_differs
from compatlab.model.status import FAILING, Evidence, Status, Verdict
from compatlab.model.wording import at_most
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
_MOST_CAVEATS = 4
_MOST_REASONS = 8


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
    "differs": Tone("✓≠", "with another output", "with another output"),
    "lost": Tone("?", "missing or error", "missing or error"),
    "known": Tone("✕", "known failure", "known failures"),
    "pass": Tone("✓", "pass", "pass"),
    "unsupported": Tone("⊘", "unsupported", "unsupported"),
    "unavailable": Tone("○", "unavailable", "unavailable"),
}
"""Every result has exactly one. The most urgent comes first."""
SURPRISING = ("unexpected", "changed", "fixed")


class Appearance(NamedTuple):
    tone: str
    symbol: str
    label: str
    style: str
    """Its CSS classes."""


def tone_of(status: Status, verdict: Verdict, differs: bool = False) -> str:
    if verdict in _MARKS:
        return verdict.value
    if differs and status is Status.PASS:
        return "differs"
    if status in FAILING:
        return "known"
    return "lost" if status in (Status.ERROR, Status.MISSING) else status.value


@cache
def appearance(
    status: Status,
    verdict: Verdict,
    evidence: Evidence | None = None,
    real_gpu: bool = False,
    differs: bool = False,
) -> Appearance:
    tone = tone_of(status, verdict, differs)
    words, style = [status.value], tone
    if tone in (*SURPRISING, "known"):
        words.append(tone)
    elif tone == "differs":
        words.append("another output")
    if evidence and evidence is not Evidence.NATIVE:
        words.append(evidence.value)
    if real_gpu:
        words.append("real GPU")
        style += " gpu"
    elif evidence is Evidence.REPORTED:
        style += " reported"
    elif evidence is Evidence.COMPILE_ONLY:
        style += " compiled"
    elif evidence in (Evidence.EMULATED, Evidence.SOFTWARE_GPU, Evidence.VIRTUAL_GPU):
        style += " emulated"
    symbol = TONES[tone].symbol if tone == "differs" else SYMBOLS[status] + _MARKS.get(verdict, "")
    return Appearance(tone, symbol, ", ".join(words), style)


def appearance_of(result: Result) -> Appearance:
    gpu, differs = on_real_gpu(result), output_differs(result)
    return appearance(result.status, result.verdict, result.evidence, gpu, differs)


def on_real_gpu(result: Result) -> bool:
    """Whether a process ran with a GPU that is neither software, virtual nor emulated."""
    device = result.axes.get("device", "cpu")
    return (
        device not in ("cpu", "interp")
        and result.evidence in (Evidence.NATIVE, Evidence.CONTAINER)
        and result.phase != "build"
    )


def tally(results: Iterable[Result]) -> dict[str, int]:
    """How many results have each tone that occurs."""
    return in_order(Counter(appearance_of(result).tone for result in results))


def in_order(counts: Mapping[str, int]) -> dict[str, int]:
    return {tone: counts[tone] for tone in TONES if counts.get(tone)}


def tally_text(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {TONES[tone].noun(count)}" for tone, count in counts.items())


def caveats(results: Sequence[Result]) -> list[str]:
    """Return what these results left untested, in a few words each."""
    suites = [each for each in results if not each.ops]  # an operator that is absent is a finding
    skipped = {each.test_counts.get("skipped", 0) for each in suites if each.test_counts}
    found = []
    if any(skipped):
        most = plural(max(skipped), "test")
        found.append(f"{most} skipped" if len(skipped) == 1 else f"up to {most} skipped")
    if any(each.test_selection for each in results):
        found.append("only the tests that were asked for ran")
    for text, count in Counter(text for each in results for text in each.caveats).items():
        found.append(text if count == len(results) else f"{text} in {plural(count, 'cell')}")
    return at_most(found, _MOST_CAVEATS)


def skip_reasons(results: Iterable[Result]) -> dict[str, str]:
    """Return the commonest reasons for skipping tests, each as in `3 tests in 2 cells`."""
    found: dict[str, list[int]] = {}
    for result in results:
        for reason, count in result.skip_reasons.items():
            found.setdefault(reason, []).append(count)
    return {
        reason: f"{'' if min(counts) == max(counts) else 'up to '}{plural(max(counts), 'test')} "
        f"in {plural(len(counts), 'cell')}"
        for reason, counts in sorted(found.items(), key=lambda it: -sum(it[1]))[:_MOST_REASONS]
    }


def mostly_excused(counts: Mapping[str, int], unexcused: int) -> bool:
    """Whether over half of the cells were unavailable for reasons that their profile allows."""
    return 2 * (counts.get("unavailable", 0) - unexcused) > sum(counts.values())


def headline(
    counts: Mapping[str, int],
    unexcused: int,
    standing: Mapping[str, int] | None = None,
    outputs: int = 0,
    untested: Sequence[str] = (),
) -> tuple[str, str]:
    """Return the tone and the words of what matters most about a run.

    `standing` counts the surprises of other runs that this one did not measure again.
    `outputs` is the number of its output groups, and `untested` its `caveats`.
    """
    total = sum(counts.values())
    ran = total - counts.get("unavailable", 0) - counts.get("lost", 0)
    said: list[tuple[str, str]] = []
    if surprises := {tone: counts[tone] for tone in SURPRISING if tone in counts}:
        said.append((next(iter(surprises)), tally_text(surprises)))
    if outputs > 1:
        said.append(("changed", f"{outputs} different outputs"))
    if standing:
        count = sum(standing.values())
        what = plural(count, "earlier surprise")
        if not surprises and len(standing) == 1 and "fixed" not in standing:
            what = tally_text(standing)
        said.append((next(iter(standing)), f"{what} still {'stands' if count == 1 else 'stand'}"))
    if gaps := counts.get("lost", 0) + unexcused:
        said.append(("lost", f"{plural(gaps, 'cell')} without a result"))
    if not said and not counts.get("pass") and not counts.get("known"):
        return "unavailable", "No cell ran"
    if mostly_excused(counts, unexcused):
        said.append(("lost", f"{'only' if said else 'Only'} {ran:,} of {total:,} cells ran"))
    if said:
        return said[0][0], ", ".join(words for _, words in said)
    judged = counts.get("pass", 0) + counts.get("known", 0)
    which = "" if judged == total else " that ran"
    return "pass", "; ".join([f"No surprises in {plural(judged, 'cell')}{which}", *untested])
