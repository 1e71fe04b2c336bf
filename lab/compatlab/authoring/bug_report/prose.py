"""Reads what sentences and comments quote: an exception, a warning, values, names of errors."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from compatlab.authoring.bug_report import quote
from compatlab.authoring.bug_report.markdown_blocks import role_of
from compatlab.authoring.bug_report.quote import DOTTED_CLASS, EXCEPTION_CLASS, WARNING_CLASS, Quote
from compatlab.authoring.bug_report.stated import Passage

_CLOSING = {"`": "`", '"': '"', "“": "”", "'": "'", "*": "*"}
_VALUE = re.compile(
    r"(?i)\b(?P<verb>return(?:s|ed)?|g[ai]ves?|print(?:s|ed)?|outputs?|g[eo]t|yield(?:s|ed)?"
    r"|produce[sd]?|shows?|be|(?:result|output|answer|value) (?:is|was)|expect(?:ed|s)?"
    r"|instead of|rather than|not):? (?:just |only |me |now )?"
    r"(?:`(?P<quoted>[^`\n]+)`|(?P<bare>-?\d+(?:[./]\d+)?(?:e-?\d+)?|(?-i:True|False|None|nan))"
    r"(?=[,;)]|\.?(?:\s*$|\s+(?-i:[A-Z(])| (?:here|instead|but|and|as|on|in|with|for|now)\b)))"
)
_CALLS_IT_RIGHT = re.compile(
    r"(?i)\b(?:should|ought|must|expect\w*|used to|earlier|older|previous\w*|before|correct\w*"
    r"|right|instead of|rather than)\b"
)
_CLAUSE_END = re.compile(r"(?i)[.;,!?]\s|\b(?:but|while|whereas|however|and|now)\b")
_ANY_CLASS = f"{EXCEPTION_CLASS}|{DOTTED_CLASS}"
_STOCK_MESSAGES = {
    "AttributeError": r"(?:module '\S+'|type object '\w+'|'\S+' object) has no attribute '\w+'",
    "ImportError": r"cannot import name '\w+' from '[\w.]+'",
    "ModuleNotFoundError": r"No module named '[\w.]+'",
}
"""The messages with which Python itself raises a class."""
_HINTS = {
    **quote.SIGNALS,
    "SIGSEGV": rf"{quote.SIGNALS['SIGSEGV']}|\bseg ?fault",
    "timeout": r"\b(?:hangs?|hanging|hung|(?<!pip )freezes?|deadlock\w*|forever"
    r"|(?:infinite|endless) loop|never (?:returns|ends|finishes|terminates))\b",
}


def completed(
    pasted: Quote, outputs: Sequence[str], passages: Sequence[Passage], code: str
) -> Quote:
    """Add to the reproducer's own output what other blocks, the prose and comments quote."""
    comments = re.findall(r"(?m)(?:^|\s)# ?(.*)", code)
    prose = [each.text for each in passages if role_of(each.heading) not in ("expected", "aside")]
    prose.sort(key=lambda each: "\n" not in each)  # titles last, since they paraphrase
    text = "\n".join([*prose, *comments])
    if not pasted.failed:
        quoted = [*map(quote.in_output, [*outputs, *_pasted_in(prose)])]
        quoted += [Quote(exception=each) for each in _quoted(_ANY_CLASS, text)]
        if not pasted.printed:  # or else the code may have caught the error, and printed this
            quoted += [Quote(exception=each) for each in _without_class(text)]
        failures = [each for each in quoted if each.failed] or [q for q in quoted if q.traceback]
        for first in failures[:1]:
            pasted = replace(
                pasted, traceback=first.traceback, exception=first.exception, crash=first.crash
            )
    warnings = [pasted.warning, *(w for each in outputs for w in quote.warnings_in(each))]
    warnings = [*filter(None, warnings), *_quoted(WARNING_CLASS, text)]
    warnings.sort(key=lambda each: quote.class_of(each) not in text)
    is_about_it = not pasted.printed or re.search(r"(?i)warn|deprecat", text)
    has_failure = pasted.failed or pasted.traceback  # whose last line may be cut off
    values = [each for line in [*_labelled(passages), *comments] for each in _values(line)]
    expected = dict.fromkeys([*pasted.expected, *(value for value, is_right in values if is_right)])
    return replace(
        pasted,
        warning=warnings[0] if warnings and is_about_it and not has_failure else "",
        values=tuple(dict.fromkeys(value for value, _ in values if value not in expected)),
        expected=tuple(expected),
    )


def hints(text: str) -> tuple[str, ...]:
    """Return the exception and warning classes, signals and `timeout` that a text mentions."""
    classes = re.findall(rf"(?<![\w.])(?:{EXCEPTION_CLASS}|{WARNING_CLASS})\b", text)
    others = [name for name, words in _HINTS.items() if re.search(words, text, re.I)]
    return tuple(dict.fromkeys([*map(quote.class_of, classes), *others]))


def _labelled(passages: Sequence[Passage]) -> Iterator[str]:
    """Yield the lines of prose, each after the word for which its heading stands."""
    for passage in passages:
        word = {"expected": "expected ", "output": "got "}.get(role_of(passage.heading), "")
        yield from (word + line.strip() for line in passage.text.splitlines())


def _pasted_in(prose: Sequence[str]) -> Iterator[str]:
    """Yield the output that stands in prose with no fence: block quotes and bare tracebacks."""
    for text in prose:
        yield from re.findall(r"(?m)(?:^ *>.*\n?)+", text)
        if (start := quote.failure_start(text)) is not None:
            yield text[start:]
        yield from re.findall(r"(?m)^`?([A-Z][a-z ]+ \(core dumped\))`?$", text)


def _quoted(classes: str, text: str) -> Iterator[str]:
    """Yield each `Class: message` in a text. It ends with the quotation that holds it."""
    for line in text.splitlines():
        if found := re.search(rf"(?<![\w.])(?:{classes}): \S.*", line):
            before = line[: found.start()]
            if re.search(r"(?i)\b(?:should|expect\w*|used to)\b", _CLAUSE_END.split(before)[-1]):
                continue
            closing = "`" if before.count("`") % 2 else _CLOSING.get(before[-1:])
            if closing == "'":  # messages are full of these
                yield found[0].rpartition(closing)[0] or found[0]
            else:
                yield (found[0].partition(closing)[0] if closing else found[0]).strip()


def _without_class(text: str) -> Iterator[str]:
    """Yield `Class: message` for each of Python's own messages that a text quotes alone."""
    for name, message in _STOCK_MESSAGES.items():
        yield from _quoted(
            name, re.sub(rf"(?<!Error: ){message}", rf"`{name}: \g<0>`", text.replace("`", ""))
        )


def _values(line: str) -> Iterator[tuple[str, bool]]:
    """Yield each value that a sentence gives as a result, and whether it calls it right."""
    last_end = None
    for found in _VALUE.finditer(line[:2000]):
        value, verb = found["quoted"] or found["bare"], found["verb"].lower()
        clause = _CLAUSE_END.split(line[last_end or 0 : found.end("verb")])[-1]
        contrasts = verb == "not" and last_end is not None and found.start() - last_end < 6
        is_right = bool(_CALLS_IT_RIGHT.search(clause))
        is_negated = re.search(r"(?i)(?:\bnot|n't|\bnever|\bno longer) ", clause)
        is_error = re.search(rf"\b(?:{EXCEPTION_CLASS}|{WARNING_CLASS})\b", value)
        if contrasts:  # "gives 7, not 8", or "should be 8, not 7"
            yield value, not _CALLS_IT_RIGHT.search(line[: found.start()])
        elif not (is_negated or is_error or verb == "not") and (is_right or verb != "be"):
            yield value, is_right
        last_end = found.end()
