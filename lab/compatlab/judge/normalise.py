"""Takes out of an error message what varies between two runs of the same bug."""

import re
from typing import NamedTuple

from compatlab.memo import lazy_regex

_PART = r"[^\s/'\"`,;:()\[\]<>]+"
_PATH = lazy_regex(
    r"""(?<=['"])(?:<\w+>)?/[^'":]*/[^'":]*(?=['"])"""
    rf"|(?:<(?!path>)\w+>|(?<![\w/:.<>)\]])(?:~|\.\.?)?)(?:/{_PART})+/?"
)
_WINDOWS_FILE = lazy_regex(r"\[Errno \d+\] [\w ]+: '[\w.][\w. -]*(?:\\\\[\w. -]+)+'")
"""A relative path in an OSError. The scrubber has already rewritten a cell's absolute ones."""
_TEMPORARY_FOLDER = lazy_regex(r"/(?:tmp|T)/|^<tmp>|/\.cache/|/cache/")
_SYSTEM_FOLDER = lazy_regex(
    r"/(?:Applications|Library|System|Users|Volumes|__w|s?bin|builds?|data|dev|etc|github|home"
    r"|lib\d*|media|mnt|nix|opt|private|proc|root|run|scratch|snap|srv|sys|usr|var|work\w*)/"
)
_SPEAKS_OF_FILES = lazy_regex(r"(?i)errno|\bfile|director|folder")
_GENERATED_NAME = lazy_regex(r"^\.?tmp|^cc\w{6}\.|[0-9a-f]{8}|^(?:python)?[\d.]+t?$|^python$")
_ABI_TAG = lazy_regex(r"\.(?:cpython-\d+[\w-]*|pypy[\w-]+|abi3)(?=\.)|-[0-9a-f]{8}(?=\.)")
_SERIAL_NUMBER = lazy_regex(r"\d{3,}")
_UNPRINTABLE = lazy_regex(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ufffd\s]+")
_VOLATILE = [
    (lazy_regex(pattern), replacement)
    for pattern, replacement in (
        (r"[\u2018\u2019]", "'"),  # gcc's quotes depend on its build and on the locale
        (r"\b\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z|[+-]\d\d:?\d\d)?", "<time>"),
        (r"\b\d\d?:\d\d:\d\d(?:[.,]\d+)?\b|\b\d{4}-\d\d-\d\d\b", "<time>"),
        (r"(<path>(?:/[\w.+-]+)?|\w\.[A-Za-z]\w{0,3}|\bMakefile)(?::\d+)+", r"\1"),
        (r"\b([Ll]ine|column|char) \d+", r"\1 <n>"),
        (r"\b0x(?![Cc]0000[0-9a-fA-F]{3}\b)[0-9a-fA-F]{6,}\b", "<address>"),  # not an NTSTATUS
        (r"\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b", "<id>"),
        (r"(?<![A-Za-z\d])(?<!\d\.)(?=\d*[a-f])(?=[a-f]*\d)[0-9a-f]{8,}(?![A-Za-z\d])", "<id>"),
        (r"\btmp(?=[a-z]*[\d_]|[a-z]{8}\b)[a-z0-9_]{8}\b", "<temporary>"),
        (r"(?i)\b(pid|process|thread|worker|port|fd)([ =:#-]+)\d+", r"\1\2<n>"),
        (r"((?:localhost|\d\.\d+\.\d+\.\d+|::1?\]?)(?::|', ))\d+", r"\1<n>"),
        (r"==\d+==", ""),
        (r"\. Did you (?:mean|forget)\b.*\?$", ""),  # only newer Pythons make suggestions
    )
]

_NUMBER = lazy_regex(
    r"(?P<ip>\b\d+\.\d+\.\d+\.\d+\b)"
    r"|(?<![\w.#%])(?<!\w-)[-+]?(?>\d{1,3}(?:,\d{3})+\b|\d+)"
    r"(?P<fraction>(?:\.\d+)++(?:(?:rc|a|b|\.dev|\.post)\d+)?|\.(?=[,\]e]| +[-\d\]]))?+"
    r"(?P<exponent>e[-+]?\d+)?+(?=(?:[mnuµ]?s|[kKMGT]i?B|x|j)?(?!\w))"
)
_NAMES_A_NUMBER = lazy_regex(
    r"(?i)(?:\b(?:errno|(?:win)?error|\w*code|status|signal|exit|exited with|http|rc|argument"
    r"|axis|dim(?:ension)?|check|test|case|bug|stage|version|type|protocol|base)[ =(]+"
    r"|(?:code|status|errno|keyerror|protocol|version): )$"
)
_NAMES_A_LIMIT = lazy_regex(r"(?:tol=|\w[<>=~!]=)$")
_BEFORE_A_MEASUREMENT = lazy_regex(
    r"(?i)(?:\b(?:got|gave|is|was|took|lost|found|only|actual|after|by|diff\w*|iteration|attempt"
    r"|seed|count|(?:max|mean|abs|rel)\w* error)[ =:]+|[!=<>]= | [<>/] | vs\.? )$"
)
_AFTER_A_MEASUREMENT = lazy_regex(
    r" ?(?:%|(?:[mnuµ]?s|[kKMGT]i?B|x|times|sec\w*|bytes?|elements|items|rows|values|updates"
    r"|mismatches|failures|errors|(?:out )?of \d[\d,]+|vs)\b)| (?:[!=<>]=+|[<>/]) "
)
_AFTER_A_NAME = lazy_regex(r"-bit| (?:Client|Server) Error")
_TUPLE = lazy_regex(r"\(-?\d+,(?: ?-?\d+,?)*\)")
_LIST = lazy_regex(r"\[[-\d, ]+\]")
_SPEAKS_OF_SHAPES = lazy_regex(r"(?i)shape|size|dim")
_VALUES = lazy_regex(r"\[ ?(?:<n>|-?\d)(?:,? (?:<n>|-?\d))* ?\]")
_SET = lazy_regex(r"(?<=\{)(?![^{},]*: )[^{}()\[\]]+, [^{}()\[\]]+(?=\})")

_MIXED_CASE = lazy_regex(r"(?a)(?<![\w-])(?!_+Z)(?=[\w-]*[a-z])(?=[\w-]*[A-Z])[\w-]{8,}")
_NAMES_A_TOKEN = lazy_regex(
    r"(?i)(?<![a-z])(?:token|session|nonce|secret|cookie|bearer|api.key|id)[ =:'\"]+$"
)
_WORD = lazy_regex(r"[A-Z]?[a-z]{3,}|(?<![^_-])[A-Z]{3,}(?![^_-])")
_UNPRONOUNCEABLE = lazy_regex(r"(?i)^[^aeiouy]*$|[^aeiouy]{4}|q(?!u)|[jvwz][^aeiouyn]")
_SAME_KIND = lazy_regex(r"[A-Z]?[a-z]+|[A-Z]+|\d+")


class Cause(NamedTuple):
    """Why a process failed, in one line."""

    signature: str
    """Equal for the same bug."""
    words: str
    """The same line with its real numbers."""


def message(text: str) -> Cause:
    """The cause that a program's message gives. The numbers in it may vary."""
    return Cause(normalise(text), without_places(text))


def verbatim(text: str) -> Cause:
    """A cause made of source code or a name, in which every number counts."""
    line = one_line(text)
    return Cause(line, line)


def joined(*causes: Cause | None, between: str = "; ") -> Cause:
    present = [cause for cause in causes if cause and cause.signature]
    return Cause(
        between.join(cause.signature for cause in present),
        between.join(cause.words for cause in present),
    )


def one_line(text: str) -> str:
    return _UNPRINTABLE.sub(" ", text[:2000]).strip()


def without_places(text: str) -> str:
    """The text on one line, without folders, addresses, times, ports and line numbers."""
    line = _WINDOWS_FILE.sub(lambda found: found[0].replace("\\\\", "/"), one_line(text))
    line = _MIXED_CASE.sub(_token, _PATH.sub(_path, line))
    for pattern, replacement in _VOLATILE:
        line = pattern.sub(replacement, line)
    return line.strip()


def normalise(text: str) -> str:
    """Like `without_places`, with `<n>` for measured values and with sets in order."""
    line = without_places(text)
    shapes = [found.span() for found in _TUPLE.finditer(line)]
    shaped = bool(_SPEAKS_OF_SHAPES.search(line))
    if shaped:
        shapes += [found.span() for found in _LIST.finditer(line)]
    line = _NUMBER.sub(lambda found: "<n>" if _varies(found, shapes) else found[0], line)
    line = _VALUES.sub(lambda found: found[0] if shaped and "n" not in found[0] else "[<n>]", line)
    return _SET.sub(_in_order, line)


def _in_order(items: re.Match[str]) -> str:
    return ", ".join(sorted(items[0].split(", ")))


def _token(found: re.Match[str]) -> str:
    """Replace a random token by `<id>`. It has few words in it, unlike a name in camel case."""
    text = found[0]
    if re.fullmatch(r"[a-z]*(?:[A-Z][a-z]+)+", text):
        return text
    words = [word for word in _WORD.findall(text) if not _UNPRONOUNCEABLE.search(word)]
    in_words = sum(map(len, words)) / len(text)
    run_length = len(text) / len(_SAME_KIND.findall(text))
    if _NAMES_A_TOKEN.search(found.string[: found.start()][-30:]):
        is_random = in_words < 0.5 or (in_words < 0.75 and run_length < 4)
    else:
        is_random = len(text) >= 20 and in_words < 0.4 and run_length < 3.2
    return "<id>" if is_random else text


def _path(found: re.Match[str]) -> str:
    """Reduce a path to its file name, which stays since two missing libraries are two bugs.

    What does not look like a file's path, such as a URL's `/api/users`, is kept whole.
    """
    path = found[0]
    name = _ABI_TAG.sub("", path.rstrip("/").rpartition("/")[2])
    temporary = _TEMPORARY_FOLDER.search(path) and not re.fullmatch(r"[\w+-]+(?:\.\w+)+", name)
    scratch_file = re.search(r"(?:/tmp|/T|<tmp>)/(?!lib)[^/]*\w{6}[^/]*$", path)
    module = name.endswith(".py") and found.string.startswith(")", found.end())
    if temporary or scratch_file or module or _GENERATED_NAME.search(name):
        return "<path>"
    is_file = "." in path or _SYSTEM_FOLDER.match(path) or _SPEAKS_OF_FILES.search(found.string)
    if path.startswith("/") and not is_file:
        return path
    return f"<path>/{name if name.startswith('lib') else _SERIAL_NUMBER.sub('<n>', name)}"


def _varies(number: re.Match[str], shapes: list[tuple[int, int]]) -> bool:
    """Whether a number is a measured value, and not a code, a shape or a small count."""
    start, end = number.span()
    before, after = number.string[max(start - 30, 0) : start], number.string[end : end + 20]
    if number["ip"] or _NAMES_A_LIMIT.search(before) or any(a < start < b for a, b in shapes):
        return False
    if number["fraction"] or number["exponent"] or _BEFORE_A_MEASUREMENT.search(before):
        return True
    error_code = before.endswith("returned ") and number[0].startswith("-")
    if error_code or _NAMES_A_NUMBER.search(before) or _AFTER_A_NAME.match(after):
        return False
    return len(number[0].lstrip("+-")) > 1 or bool(_AFTER_A_MEASUREMENT.match(after))
