"""Finds what a compiler, a sanitizer or the runtime of another language gave as its reason."""

import re

from compatlab.judge.normalise import Cause, joined, message, verbatim
from compatlab.memo import lazy_regex

ERROR_WORDS = (
    "error|fehler|erreur|errore|erro|fout|fel|virhe|chyba|błąd|hiba|eroare|hata"
    "|ошибка|помилка|错误|錯誤|エラー|오류"
)
"""How translated programs say "error"."""

_DIAGNOSTICS = [
    lazy_regex(pattern)
    for pattern in (
        r"\b(error in backend: .+)",
        r"\b(internal compiler error: .+)",
        r"\bLLVM (ERROR: .+)",
        r"\S:\d+:\d+: (runtime error: .+)",
        r"(?:\S:\d+(?::\d+)?|\S\(\d+\)): (?:fatal |catastrophic )?(error(?: #\d+)?: .+)",
        rf"(?i)\S:\d+:\d+: ?(?:\w+ )?((?:{ERROR_WORDS})(?: fatale?)? ?[:\uff1a].+)",
        r"^error: \S+:\d+(?::\d+)?(?: <.*?>)?: (.+)",
        r"\b(undefined (?:reference to|symbol:?) .+)",
        r"\b(Assertion .+ failed)",
        r"^(Assertion failed: .+?)(?:, function .*)?$",
        r"^\S+\.go:\d+:\d+: (.+)",
    )
]
_GENERAL = lazy_regex(
    r"^(?:\S+: )?(?:fatal )?(error: (?!command |linker command|Failed to (?:build|prep)).+)"
)
_SANITIZER = lazy_regex(r"(?:ERROR|WARNING): (\w+Sanitizer): (.+?)(?: on | \(|: |$)")
_SANITIZER_FRAME = lazy_regex(r"#\d+ (?:0x\w+ in )?(?!0x)([^\s(]+)")
_SANITIZER_RUNTIME = lazy_regex(r"__|operator|(?:[mc]|re)alloc$|free$|mem\w+$|str\w{3,4}$")
_THROWN = lazy_regex(
    r"terminate called after throwing an instance of '(.+)'"
    r"|terminating (?:with|due to) uncaught exception of type (.+?)(?:: (.*))?$"
)
_ABORTED = lazy_regex(
    r"^(?:(?:free|[mc]alloc|realloc|munmap_chunk|malloc_consolidate)\(\): .+|double free or .+"
    r"|corrupted (?:size|double-linked).+|\*\*\* .+ detected \*\*\*|terminate called .+"
    r"|pure virtual method called|fatal runtime error: .+|memory allocation of .+ failed"
    r"|Fatal glibc error: .+|OMP: Error .+"
    r"|Fatal Python error: (?!Aborted|Segmentation fault|Bus error|Illegal instr|Floating).+)"
    r"|(?<= )malloc: .+"
)
_PANIC = lazy_regex(r"thread '(.*?)' (?:\(\d+\) )?panicked at (?:'(.*?)'?, )?(\S+?:\d+):\d+:?$")
_PANIC_WITHOUT_WORDS = lazy_regex(r"assertion `left \S+ right` failed$|called `Option|explicit")
_UNCAUGHT = lazy_regex(
    r'(?:Exception in thread "[^"]*" |Uncaught |(Caused by: |\[cause\]: ))?'
    r"(?:\w+\.)*(\w*(?:Error|Exception)(?: \[\w+\])?(?::.*)?)$"
)
_RUSTC = lazy_regex(r"error\[E\d+\]: .+")
_RUSTC_LABEL = lazy_regex(r"\|[ |_-]*\^+ (.+)")
_JULIA = lazy_regex(r"ERROR: (?:LoadError: |InitError: )*(.+)")
_JULIA_TEST = lazy_regex(r"(?:Test Failed|Error During Test) at ")
_GO_TEST = lazy_regex(r"--- FAIL: (\S+)")
_CTEST = lazy_regex(r"\d+ - (.+ \([^()]+\))")


def diagnostic(lines: list[str], *, general: bool = True) -> Cause | None:
    """The most specific report in the lines; of several alike, the first.

    Without `general`, a line that merely begins with "error:" does not count.
    """
    lines = [line.strip() for line in lines]
    for read in (
        _sanitizer,
        _uncaught_in_cpp,
        _rustc,
        _julia,
        _compiler,
        _panics,
        _go,
        _stack,
        _cmake,
        _ctest,
    ):
        if found := read(lines):
            return found
    said = next(filter(None, map(_GENERAL.search, lines)), None) if general else None
    return message(said[1]) if said else None


def abort_reason(lines: list[str]) -> Cause | None:
    """What the C library or a runtime printed just before it aborted."""
    if found := _sanitizer(lines):
        return found
    last = [line.strip() for line in lines[-60:]]
    said = next(filter(None, map(_ABORTED.search, reversed(last))), None)
    return _uncaught_in_cpp(last) or (message(said[0]) if said else diagnostic(last[-20:]))


def _compiler(lines: list[str]) -> Cause | None:
    for pattern in _DIAGNOSTICS:
        for line in lines:
            if found := pattern.search(line):
                return message(found[1])
    return None


def _sanitizer(lines: list[str]) -> Cause | None:
    """The kind of fault, and the innermost function that is not the sanitizer's own."""
    for index, line in enumerate(lines):
        if "Sanitizer" in line and (found := _SANITIZER.search(line)):
            frames = filter(None, map(_SANITIZER_FRAME.search, lines[index : index + 20]))
            own = next((each[1] for each in frames if not _SANITIZER_RUNTIME.match(each[1])), "")
            return joined(message(f"{found[1]}: {found[2]}"), verbatim(own and f"in {own}"))
    return None


def _uncaught_in_cpp(lines: list[str]) -> Cause | None:
    """Find an uncaught C++ exception. libstdc++'s and libc++'s wordings get one signature."""
    for line, following in zip(lines, [*lines[1:], ""], strict=False):
        if found := _THROWN.search(line):
            what = following.partition("what():")[2] or found[3] or ""
            return joined(verbatim(f"uncaught {found[1] or found[2]}"), message(what))
    return None


def _rustc(lines: list[str]) -> Cause | None:
    """Find rustc's error with its label, since the headline is often only a category."""
    for index, line in enumerate(lines):
        if _RUSTC.match(line):
            labels = filter(None, map(_RUSTC_LABEL.match, lines[index : index + 6]))
            return joined(message(line), next((message(each[1]) for each in labels), None))
    return None


def _panics(lines: list[str]) -> Cause | None:
    """Rust's first panic, or under `cargo test` that of each failed test."""
    tests = {line[5:-12] for line in lines if re.fullmatch(r"---- .+ stdout ----", line)}
    panics = []
    for line, following in zip(lines, [*lines[1:], ""], strict=False):
        if (found := _PANIC.match(line)) and (not tests or found[1] in tests):
            said = found[2] or following
            place = found[3].rpartition("/")[2] if _PANIC_WITHOUT_WORDS.match(said) else ""
            if found[3].startswith(("/rustc/", "library/")) or "/registry/" in found[3]:
                place = place.partition(":")[0]  # a dependency's lines move with its releases
            test = found[1] if tests else ""
            where = verbatim(place and f"at {place}"), verbatim(test and f"in {test}")
            panics.append(joined(message(f"panic: {said}"), *where))
    return joined(*sorted(set(panics if tests else panics[:1]))) if panics else None


def _julia(lines: list[str]) -> Cause | None:
    """Julia's first uncaught error, or the expression of each `@test` that failed."""
    if not any(line.startswith(("Stacktrace:", "in expression starting at ")) for line in lines):
        return None
    tests = [
        next((each for each in lines[index : index + 4] if each.startswith("Expression: ")), "")
        for index, line in enumerate(lines)
        if _JULIA_TEST.search(line)
    ]
    if failed := sorted({each.replace("Expression:", "@test", 1) for each in tests if each}):
        return joined(*map(verbatim, failed))
    found = next(filter(None, map(_JULIA.match, lines)), None)
    return message(found[1]) if found else None


def _go(lines: list[str]) -> Cause | None:
    panic = next((line for line in lines if line.startswith("panic: ")), "")
    tests = sorted({found[0] for found in map(_GO_TEST.match, lines) if found})
    return joined(message(panic), *map(verbatim, tests)) if panic or tests else None


def _stack(lines: list[str]) -> Cause | None:
    """An uncaught exception of Java or JavaScript, with the last of its causes."""
    outer = root = None
    for index, line in enumerate(lines):
        found = _UNCAUGHT.match(line)
        if found and any(each.startswith("at ") for each in lines[index + 1 : index + 12]):
            more = "".join(lines[index + 1 : index + 3]) if line.endswith(":") else ""
            said = f"{found[2]} {'' if more.startswith('at ') else more}"
            outer, root = (outer, said) if found[1] else (said, None)
    return joined(message(outer), message(f"caused by {root}" if root else "")) if outer else None


def _ctest(lines: list[str]) -> Cause | None:
    """The tests that CTest lists as failed, without their numbers."""
    heading = "The following tests FAILED:"
    listed = lines[lines.index(heading) :] if heading in lines else []
    tests = sorted({found[1] for found in map(_CTEST.match, listed) if found})
    return verbatim(f"CTest: {', '.join(tests)}") if tests else None


def _cmake(lines: list[str]) -> Cause | None:
    for line, following in zip(lines, [*lines[1:], ""], strict=False):
        if line.startswith("CMake Error"):
            reason = following if line.endswith(":") else ""
            return joined(message(line.removesuffix(":")), message(reason))
    return None
