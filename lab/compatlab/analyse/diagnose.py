"""Names the known case behind an error, and says how sure that is.

The dashboard's paste box is given the same clues, and scores them in the same way.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from enum import IntEnum
from typing import NamedTuple

from msgspec.structs import replace

from compatlab.analyse.pasted_patterns import NOISE, Pasted, Search, search_for, split, words_of
from compatlab.judge.normalise import normalise
from compatlab.judge.patterns import escape, pattern_of
from compatlab.model.case import Case
from compatlab.model.result import Result
from compatlab.model.status import FAILING, Status, Verdict

__all__ = ["Clue", "Match", "clues", "diagnose", "page_data", "single_failures"]

_COMMONPLACE = re.compile(
    r"\b\w*(?:Error|Exception)\b|No such file or directory|No module named|Permission denied"
    r"|cannot open shared object file|returned non-zero exit status|Command|assert|Errno \d+"
    r"|(?:list |tuple )?index out of range|division by zero|'NoneType' object|has no attribute"
    r"|exit status \d*|Segmentation fault|left through os\._exit\(0\) before its end|SIG[A-Z]+"
    r"|timed out|exceeded the memory limit|Not equal to tolerance.*|Mismatched elements"
    r"|ExceptionGroup|unhandled errors in a TaskGroup|\b(?:error|failed)\b"
)
_LEAST_TELLING = 12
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
_EVERYDAY = "Many unrelated errors have these words."
_NOT_KNOWN = "This case has failed with these words, but that is none of its known failures."


class Strength(IntEnum):
    SUPPORTS = 0
    """It only ranks a case that another clue names."""
    WEAK = 1
    STRONG = 2


class Clue(NamedTuple):
    case: str
    searches: tuple[Search, ...]
    """All of these must be found."""
    strength: Strength
    doubt: str | None = None
    """Why it is weak."""
    cause: str | None = None
    """The cause of this one failure, where the case's own may not apply."""
    unless: Search | None = None
    test: str | None = None
    """A test of the case's suite that fails so."""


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


def diagnose(text: str, cases: Iterable[Case], results: Iterable[Result] = ()) -> list[Match]:
    """The cases that the text points to, best first."""
    by_name = {case.name: case for case in cases}
    pasted = Pasted(text)
    found: dict[str, list[tuple[Clue, list[str]]]] = defaultdict(list)
    for clue in clues(by_name.values(), results):
        words = [each for sought in clue.searches if (each := pasted.find(sought))]
        if len(words) == len(clue.searches) and not (clue.unless and pasted.find(clue.unless)):
            found[clue.case].append((clue, words))

    def score(name: str) -> tuple[int, int, int]:
        strengths = [clue.strength for clue, _ in found[name]]
        length = sum(len(each) for _, words in found[name] for each in words)
        return max(strengths), strengths.count(Strength.STRONG), length

    named = [name for name in sorted(found, key=score, reverse=True) if score(name)[0]]
    return [_match(by_name[name], found[name]) for name in named]


def page_data(cases: Iterable[Case], results: Iterable[Result]) -> dict[str, object]:
    """All that the dashboard's paste box needs."""
    cases = list(cases)
    stories = [[case.name, case.cause, case.workaround] for case in cases]
    return {"noise": NOISE, "clues": clues(cases, results), "stories": stories}


def clues(cases: Iterable[Case], results: Iterable[Result] = ()) -> list[Clue]:
    """The clues of each case: its symptoms, its known failures and its stored signatures."""
    stored: dict[str, dict[str, Result]] = defaultdict(dict)
    for result in single_failures(results):
        if result.signature:
            signatures = stored[result.case]
            if result.verdict is Verdict.EXPECTED or result.signature not in signatures:
                signatures[result.signature] = result
    found: list[Clue] = []
    for case in cases:
        found += _written_clues(case)
        for signature, result in stored[case.name].items():
            found += _stored_clues(case, signature, result)
    return list(dict.fromkeys(found))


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


def _written_clues(case: Case) -> Iterator[Clue]:
    """A known failure names a case that has no symptoms, if it has words of its own."""
    for symptom in case.symptoms:
        for alternative in split(symptom, "|"):
            yield from _clue(Clue(case.name, (), Strength.STRONG), [alternative])
    for known in case.known:
        if not known.matches or known.status is Status.TIMEOUT:  # a hang prints no error
            continue
        alternatives = [_printed_parts(each) for each in split(known.matches, "|")]
        telling = all(_own_letters(parts) >= _LEAST_TELLING for parts in alternatives)
        strength = Strength.STRONG if telling and not case.symptoms else Strength.SUPPORTS
        cause = None if case.cause else known.reason or None
        clue = Clue(case.name, (), strength, cause=cause, test=next(iter(known.tests), None))
        for parts in alternatives:
            yield from _clue(clue, parts)


def _stored_clues(case: Case, signature: str, result: Result) -> Iterator[Clue]:
    """The signature as the lab shows it, and the error that it was made from."""
    parts = _printed_parts(pattern_of(_REWORDED.sub("…", normalise(signature))))
    letters = _own_letters(parts)
    if result.verdict is not Verdict.EXPECTED:
        clue = Clue(case.name, (), Strength.WEAK, _NOT_KNOWN, "Not known.")
    elif case.symptoms:
        clue = Clue(case.name, (), Strength.WEAK, _NO_SYMPTOM, result.known)
    elif letters < _LEAST_TELLING:
        clue = Clue(case.name, (), Strength.WEAK, _EVERYDAY)
    else:
        clue = Clue(case.name, (), Strength.STRONG, cause=None if case.cause else result.known)
    clue = clue._replace(test=next((each.id for each in result.failed_tests), None))
    if letters:
        yield from _clue(clue, parts)
    shown = Pasted(signature).squeezed
    # "SIGSEGV" or "timed out" within a longer text says nothing.
    exact = escape(shown) if letters else f"^{escape(shown)}$"
    yield clue._replace(searches=(Search(exact, spaced=False, needs=shown.lower()),))


def _clue(clue: Clue, patterns: list[str]) -> Iterator[Clue]:
    """Fill in the searches. A failed command is a weak clue, and none beside another error."""
    searches = tuple(filter(None, map(search_for, patterns)))
    if clue.strength and any(map(_NAMES_A_COMMAND.search, patterns)):
        clue = clue._replace(strength=Strength.WEAK, doubt=_COMMAND_ONLY, unless=_OWN_ERROR)
    if searches:
        yield clue._replace(searches=searches)


def _printed_parts(pattern: str) -> list[str]:
    """The parts of a signature's pattern that the program itself printed."""
    first, *others = (part.lstrip() for part in split(pattern, ";"))
    parts = [first, *(part for part in others if not _ADDED_PART.match(part))]
    return [_ADDED_WORDS.sub("", part) for part in parts]


def _own_letters(parts: list[str]) -> int:
    """How many letters the patterns ask for beyond those of everyday errors."""
    words = " ".join(_COMMONPLACE.sub("", " ".join(words_of(part))) for part in parts)
    return len(re.findall(r"\w", words))


def _match(case: Case, found: list[tuple[Clue, list[str]]]) -> Match:
    """The strongest clue decides what is said. A doubtful cause gets no workaround."""
    best = max((clue for clue, _ in found), key=lambda clue: clue.strength)
    words = dict.fromkeys(w for clue, each in found if clue.strength is best.strength for w in each)
    matched = [each for each in words if not any(each in other for other in words if other != each)]
    reasons = (clue.cause for clue, _ in found if clue.cause)
    cause = best.cause or case.cause or next(reasons, case.title)
    workaround = None if best.doubt and best.cause else case.workaround
    strength = best.strength.name.lower()
    tests = tuple(dict.fromkeys(clue.test for clue, _ in found if clue.test and clue.strength))
    return Match(
        case.name, case.title, cause, workaround, case.source, strength, matched, best.doubt, tests
    )
