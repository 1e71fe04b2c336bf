"""Names the known case behind an error, and says how sure that is.

All scoring is done before there is a text: `clues` are ranked, and each holds its whole answer. So
the command and the dashboard's paste box only show the first clue of each case that a text has.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import dropwhile
from typing import NamedTuple

from msgspec.structs import replace

from compatlab.analyse.pasted_patterns import NOISE, Pasted, Search, search_for, split, words_of
from compatlab.judge.normalise import normalise
from compatlab.judge.patterns import escape, pattern_of
from compatlab.model.case import Case
from compatlab.model.result import Result
from compatlab.model.status import FAILING, Status, Verdict
from compatlab.store import Run, Store

_STOCK_PHRASES = re.compile(
    r"\b\w*(?:Error|Exception)\b|No such file or directory|No module named|Permission denied"
    r"|cannot open shared object file|returned non-zero exit status|Command|assert|Errno \d+"
    r"|(?:list |tuple )?index out of range|division by zero|'NoneType' object|has no attribute"
    r"|exit status \d*|Segmentation fault|left through os\._exit\(0\) before its end|SIG[A-Z]+"
    r"|timed out|exceeded the memory limit|Not equal to tolerance.*|Mismatched elements"
    r"|ExceptionGroup|unhandled errors in a TaskGroup|\b(?:error|failed)\b"
)
_COMMON_WORD = re.compile(
    r"(?i)\b(?:an?|the|is|was|be|in|of|to|for|no|not|cannot|could|unable|bad|invalid|unknown|missing"
    r"|unexpected|unsupported|internal|fatal|error|failed|failure|found|open|load|read|write|file"
    r"|directory|path|library|module|argument|value|type|name|format|input|data|version)\b"
)
_LEAST_DISTINCTIVE_LETTERS = 12
_NAMES_A_COMMAND = re.compile("CalledProcessError|returned non-zero")
_OWN_ERROR = Search(r"\berror(?:\[\w+\])?: ", spaced=True)

# What a signature adds to the words that the program printed, as `pattern_of` spells it.
_ADDED_PART = re.compile(r"(?:in|at) |and \d+ more #|exit status \d+\$?$")
_ADDED_WORDS = re.compile(
    r"^\^?(?:SIG[A-Z]+(?: in [^\s:]+)?(?:: |\$?$))?"
    r"(?:caused by |uncaught |panic: )?(?:AssertionError: (?=assert))?"
)
_REWORDED = re.compile(r"(?<=\{)[^{}]+, [^{}]+(?=\})|(?<=<path>)/(?!lib)\w+\.so\b| #\d+$")

_COMMAND_ONLY = "It names only the command that failed. That command's own error would say why."
_NO_SYMPTOM = "This case has failed with these words, but they are not among its symptoms."
_TOO_COMMON = "Many unrelated errors have these words."
_NOT_KNOWN = "This case has failed with these words, but that is none of its known failures."
_NOT_VERIFIED = "`compatlab why` looked into these words, and did not verify a cause."


class Clue(NamedTuple):
    """Words that point to a case, and the answer for a text that has them."""

    case: str
    title: str
    cause: str
    workaround: str | None = None
    source: str | None = None
    doubt: str | None = None
    """Why it is weak. None if it is strong."""
    searches: tuple[Search, ...] = ()
    """All of these must be found."""
    unless: Search | None = None
    test: str | None = None
    """A test of the case's suite that fails so."""
    run: str | None = None
    """The run of `why` that gave this answer."""


class Match(NamedTuple):
    case: str
    title: str
    cause: str
    workaround: str | None
    source: str | None
    strength: str
    """`strong` or `weak`."""
    matched: list[str]
    """The words of the text that point to the case."""
    doubt: str | None
    tests: tuple[str, ...] = ()
    """In a suite: one test for each of its failures that the text fits."""


def diagnose(
    text: str, cases: Iterable[Case], results: Iterable[Result] = (), more: Iterable[Clue] = ()
) -> list[Match]:
    """Return the cases that the text points to, best first."""
    pasted = Pasted(text)
    found: dict[str, list[tuple[Clue, list[str]]]] = defaultdict(list)
    for clue in clues(cases, results, more):
        words = [each for sought in clue.searches if (each := pasted.find(sought))]
        if len(words) == len(clue.searches) and not (clue.unless and pasted.find(clue.unless)):
            found[clue.case].append((clue, words))
    return list(map(_match, found.values()))


def page_data(found: Iterable[Clue]) -> dict[str, object]:
    """Return all that the dashboard's paste box needs."""
    return {"noise": NOISE, "clues": [clue._asdict() for clue in found]}


def clues(
    cases: Iterable[Case], results: Iterable[Result] = (), more: Iterable[Clue] = ()
) -> list[Clue]:
    """Return the clues from each case's symptoms, known failures and signatures, best first."""
    stored: dict[str, dict[str, Result]] = defaultdict(dict)
    for result in single_failures(results):
        if result.signature:
            signatures = stored[result.case]
            if result.verdict is Verdict.EXPECTED or result.signature not in signatures:
                signatures[result.signature] = result
    found = list(more)
    for case in cases:
        found += _written_clues(case)
        for signature, result in stored[case.name].items():
            found += _stored_clues(case, signature, result)

    def rank(clue: Clue) -> tuple[bool, bool, int]:
        letters = sum(letter.isalpha() for each in clue.searches for letter in each.needs)
        return clue.doubt is not None, clue.doubt == _NOT_KNOWN, -letters

    return sorted(dict.fromkeys(found), key=rank)


def why_clues(store: Store, runs: Iterable[Run]) -> Iterator[Clue]:
    """Yield the clues from the answers that `why` stored with these runs."""
    for run in runs:
        answer = store.why(run.id) if run.is_search else None
        if answer is None or not answer.causes:
            continue
        failing = (each for each in run.results if each.cell == answer.failing)
        for result in single_failures(failing):
            said = " ".join(dropwhile(answer.headline.__ne__, answer.lines)) or answer.headline
            title = f"What why found in run {run.id}"
            clue = Clue(answer.case, title, said.removeprefix("Cause: "), run=run.id)
            if answer.outcome != "verified":
                clue = clue._replace(doubt=_NOT_VERIFIED)
            yield from _signature_clues(clue, result.signature or "")


def single_failures(results: Iterable[Result]) -> Iterator[Result]:
    """Yield each failed result. A suite's comes once for each way in which its tests fail."""
    seen: set[object] = set()
    for result in results:
        if result.status in FAILING and not result.failed_tests:
            yield result
        for test in result.failed_tests:
            if (key := (result.case, test.signature, test.verdict)) not in seen:
                seen.add(key)
                yield replace(
                    result,
                    signature=test.signature,
                    verdict=test.verdict,
                    known=test.known,
                    failed_tests=(test,),
                )


def _answer(case: Case, reason: str | None = None) -> Clue:
    """Return a case's own answer. `reason` is that of one known failure."""
    reasons = {known.reason for known in case.known if known.reason}
    cause = case.cause or reason or (reasons.pop() if len(reasons) == 1 else case.title)
    return Clue(case.name, case.title, cause, case.workaround, case.source)


def _written_clues(case: Case) -> Iterator[Clue]:
    """A known failure names a case that has no symptoms, if it has words of its own."""
    for alternative in (each for symptom in case.symptoms for each in split(symptom, "|")):
        is_common = not re.search(r"\w", _COMMON_WORD.sub("", alternative))
        clue = _answer(case)._replace(doubt=_TOO_COMMON if is_common else None)
        yield from _clue(clue, [alternative])
    for known in () if case.symptoms else case.known:
        if not known.matches or known.status is Status.TIMEOUT:  # a hang prints no error
            continue
        alternatives = [_printed_parts(each) for each in split(known.matches, "|")]
        if all(map(_is_distinctive, alternatives)):
            clue = _answer(case, known.reason)._replace(test=next(iter(known.tests), None))
            for parts in alternatives:
                yield from _clue(clue, parts)


def _stored_clues(case: Case, signature: str, result: Result) -> Iterator[Clue]:
    """A doubtful cause gets no workaround."""
    clue = _answer(case, result.known)
    if result.verdict is not Verdict.EXPECTED:
        clue = clue._replace(doubt=_NOT_KNOWN, cause="Not known.", workaround=None)
    elif case.symptoms and result.known:
        clue = clue._replace(doubt=_NO_SYMPTOM, cause=result.known, workaround=None)
    elif case.symptoms:
        clue = clue._replace(doubt=_NO_SYMPTOM)
    test = next((each.id for each in result.failed_tests), None)
    return _signature_clues(clue._replace(test=test), signature)


def _signature_clues(clue: Clue, signature: str) -> Iterator[Clue]:
    """Yield clues for the error that a signature was made from, and for the signature itself."""
    parts = _printed_parts(pattern_of(_REWORDED.sub("…", normalise(signature))))
    if not (clue.doubt or _is_distinctive(parts)):
        clue = clue._replace(doubt=_TOO_COMMON)
    if has_words := re.search(r"\w", _own_words(parts)):
        yield from _clue(clue, parts)
    shown = Pasted(signature).squeezed
    # "SIGSEGV" or "timed out" within a longer text says nothing.
    exact = escape(shown) if has_words else f"^{escape(shown)}$"
    yield clue._replace(searches=(Search(exact, spaced=False, needs=shown.lower()),))


def _clue(clue: Clue, patterns: list[str]) -> Iterator[Clue]:
    """Fill in the searches. A failed command is a weak clue, and none beside another error."""
    searches = tuple(filter(None, map(search_for, patterns)))
    if any(map(_NAMES_A_COMMAND.search, patterns)):
        clue = clue._replace(doubt=_COMMAND_ONLY, unless=_OWN_ERROR)
    if searches:
        yield clue._replace(searches=searches)


def _printed_parts(pattern: str) -> list[str]:
    """The parts of a signature's pattern that the program itself printed."""
    first, *others = (part.lstrip() for part in split(pattern, ";"))
    parts = [first, *(part for part in others if not _ADDED_PART.match(part))]
    return [_ADDED_WORDS.sub("", part) for part in parts]


def _own_words(parts: list[str]) -> str:
    """Return the words that the patterns ask for beyond Python's and the system's stock ones."""
    return " ".join(_STOCK_PHRASES.sub("", " ".join(words_of(part))) for part in parts)


def _is_distinctive(parts: list[str]) -> bool:
    """Whether the patterns have enough words of their own to stand for one bug."""
    words = _own_words(parts)
    is_long = len(re.findall(r"\w", words)) >= _LEAST_DISTINCTIVE_LETTERS
    return is_long and re.search(r"\w", _COMMON_WORD.sub("", words)) is not None


def _match(found: list[tuple[Clue, list[str]]]) -> Match:
    best, words = found[0]
    strength = "weak" if best.doubt else "strong"
    tests = tuple(dict.fromkeys(clue.test for clue, _ in found if clue.test))
    return Match(
        best.case,
        best.title,
        best.cause,
        best.workaround,
        best.source,
        strength,
        words,
        best.doubt,
        tests,
    )
