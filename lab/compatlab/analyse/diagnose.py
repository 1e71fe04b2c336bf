"""Names the known case behind an error, in whatever shape it was pasted.

Terminals and mail wrap lines anywhere, even inside a word. So the text loses all its white space,
and each pattern loses the parts that ask for any. The dashboard does the same in the browser: it
applies `NOISE`, and searches for each clue's `pattern`.
"""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from compatlab.judge.signature import pattern_of
from compatlab.model.case import Case
from compatlab.model.result import Result
from compatlab.model.status import Status, Verdict

__all__ = ["NOISE", "Clue", "Match", "clues", "diagnose", "squeeze"]

NOISE = (
    (r"(?:\x1b|\u241b|\ufffd|\\x1b|\\u001b|\\033|\\e|\^\[)\[[0-9;:]*[A-Za-z]|\[[0-9;]{1,12}m", ""),
    (r"^[ \t]*(?:>[ \t]*)+|^E {2,}|^\d{4}-\d\d-\d\dT[\d:.]+Z ", ""),
    (r"\\[nrt]|\\(?=['\"])|[\s\u200b\ufeff\u2500-\u257f]+", ""),
    (r"[\u2018\u2019]|&#39;|&#x27;", "'"),
    (r"[\u201c\u201d]|&quot;", '"'),
)
"""What to replace, in order, in multi-line mode. Python and JavaScript read these alike."""

_TOKEN = re.compile(r"\\.|\[\^?\]?(?:\\.|[^\]\\])*\]|\.[*+]\??|.", re.DOTALL)
_BLIND = {" ", "\n", "\\ ", r"\s", r"\n", r"\b", "^", "$"}
_QUOTES = {"\u2018": "'", "\u2019": "'", "\u201c": '"', "\u201d": '"'}
_COMMONPLACE = re.compile(
    r"\b\w*(?:Error|Exception)\b|No such file or directory|No module named|Permission denied"
    r"|cannot open shared object file|returned non-zero exit status|Command|assert"
    r"|(?:list |tuple )?index out of range|division by zero|'NoneType' object|has no attribute"
    r"|exit status|Segmentation fault|left through os\._exit\(0\) before its end"
)
_LEAST_TELLING = 12


class Clue(NamedTuple):
    case: str
    pattern: str
    """A regular expression for squeezed text."""
    decisive: bool
    """It names the case by itself. Other clues only rank the cases that are named."""


class Match(NamedTuple):
    case: str
    title: str
    cause: str
    workaround: str | None
    source: str | None


def diagnose(text: str, cases: Iterable[Case], results: Iterable[Result] = ()) -> list[Match]:
    """The cases that the text points to, best first."""
    by_name = {case.name: case for case in cases}
    squeezed = squeeze(text)
    scores: dict[str, tuple[int, int]] = {}
    for clue in clues(by_name.values(), results):
        if found := re.search(clue.pattern, squeezed):
            decisive, length = scores.get(clue.case, (0, 0))
            scores[clue.case] = (decisive + clue.decisive, length + len(found[0]))
    best = sorted(scores, key=lambda name: scores[name], reverse=True)
    return [_match(by_name[name], squeezed) for name in best if scores[name][0]]


def squeeze(text: str) -> str:
    for pattern, replacement in NOISE:
        text = re.sub(pattern, replacement, text, flags=re.MULTILINE)
    return text


def clues(cases: Iterable[Case], results: Iterable[Result] = ()) -> list[Clue]:
    """A case with `symptoms` is named by those alone.

    One without is named by its known failures and the signatures stored for them, unless they
    say no more than many unrelated errors do.
    """
    signatures: dict[str, dict[str, None]] = {}
    for result in results:
        if result.status is Status.FAIL and result.verdict is Verdict.EXPECTED and result.signature:
            signatures.setdefault(result.case, {})[result.signature] = None
    found: list[Clue] = []
    for case in cases:
        found += _clues(case.name, case.symptoms, decisive=True)
        # What a script last printed before it hung is no error message.
        seen = [k.matches for k in case.known if k.matches and k.status is not Status.TIMEOUT]
        for pattern in [*seen, *map(pattern_of, signatures.get(case.name, ()))]:
            found += _clues(case.name, [pattern], not case.symptoms and _is_telling(pattern))
    return list(dict.fromkeys(found))


def _clues(case: str, patterns: Iterable[str], decisive: bool) -> Iterator[Clue]:
    for pattern in patterns:
        blind = "".join(map(_blind, _TOKEN.findall(pattern)))
        try:
            fits_anything = re.search(blind, "")
        except re.error:  # a look-behind, say, that no longer has a fixed width
            continue
        if not fits_anything:
            yield Clue(case, blind, decisive)


def _blind(token: str) -> str:
    if token in _BLIND:
        return "(?:)"
    if token.startswith((".*", ".+")):  # there are no line ends left to stop it
        return ".{0,300}?"
    return _QUOTES.get(token, token)


def _is_telling(pattern: str) -> bool:
    """Whether each alternative has words of its own, beyond those of everyday errors."""
    tokens = _TOKEN.findall(pattern)
    plain = "".join(" " if re.fullmatch(r"\\\w|\[.+", t) else t.lstrip("\\") for t in tokens)
    alternatives = re.sub(r"\([^()]*\|[^()]*\)", " ", plain).split("|")
    own = [re.findall(r"\w", _COMMONPLACE.sub("", each)) for each in alternatives]
    return all(len(letters) >= _LEAST_TELLING for letters in own)


def _match(case: Case, squeezed: str) -> Match:
    """A case that states no cause gives the reason of the known failure that fits."""
    reasons = (
        known.reason
        for known in case.known
        for clue in _clues(case.name, [known.matches or ""], decisive=False)
        if known.reason and re.search(clue.pattern, squeezed)
    )
    cause = case.cause or next(reasons, case.title)
    return Match(case.name, case.title, cause, case.workaround, case.source)
