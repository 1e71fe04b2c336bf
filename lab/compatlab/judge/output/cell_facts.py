"""Finds in a cell's output what the lab itself chose: its versions, its machine and its folders."""

import re
from collections.abc import Iterator, Mapping

from compatlab.memo import lazy_regex

Span = tuple[int, int]

_VERSION = lazy_regex(r"(?<![\d.])\d+(?:\.\d+)+(?:(?:a|b|rc|\.dev|\.post)\d+)*(?:\+[\w.]+)?")
_NOT_VERBATIM = lazy_regex(r"[\d.\W]*|.{0,4}|true|false")
"""A measured value that a script may well print for another reason."""
_PATH = r"(?<![\w/>])(?:<\w+>)?(?:/[^\s'\"/]+)*"
_INSTALLATION = (
    r"{path}/lib(?:64)?/(?:python|pypy){major}\.{minor}t?\b(?:/(?:site|dist)-packages)?"
    r"|{path}/(?:Lib|python{major})/(?:site|dist)-packages"
    r"|<cache>/\w+/(?:[Ll]ib(?=/)|(?:Scripts/)?python\.exe|bin/(?:python|pypy)[\d.]*t?)"
    r"|{path}/bin/python{major}\.{minor}t?\b"
    r"|(?<=\.)cp(?:ython-)?{major}{minor}[\w-]*(?:\.so|\.pyd|(?=\.pyc))"
)


class CellFacts:
    """Recognises the facts of one cell, from the `measured` of its result."""

    def __init__(self, measured: Mapping[str, str]) -> None:
        self._versions = {
            key: found[0] for key, value in measured.items() if (found := _VERSION.search(value))
        }
        patterns = [
            (key, r"(?<![\w.])" + r"\s+".join(map(re.escape, value.split())) + r"(?!\w|\.\d)")
            for key, value in measured.items()
            if not _NOT_VERBATIM.fullmatch(value)
        ]
        if python := self._versions.get("python"):
            major, minor, micro, *_ = re.findall(r"\d+", f"{python}.0")
            patterns += [
                ("installation", _INSTALLATION.format(path=_PATH, major=major, minor=minor)),
                ("python", rf"\b(?:cpython-|cp){major}{minor}\b"),
                ("python", rf"(?<!\w)\({major}, {minor}(?:, {micro}(?:, 'final', 0)?)?\)"),
                ("python", rf"sys\.version_info\(major={major}, minor={minor}, [^()]*\)"),
            ]
        self._patterns = [(key, re.compile(pattern)) for key, pattern in patterns]

    def find(self, text: str) -> dict[Span, frozenset[str]]:
        """Return where a text states a fact, with the names of all facts that it may be."""
        found: dict[Span, frozenset[str]] = {}
        for key, span in (*self._verbatim(text), *self._own_versions(text)):
            found[span] = found.get(span, frozenset()) | {key}
        return found

    def spanning_lines(self, text: str) -> list[Span]:
        """Return the facts with a line break in them, as `sys.version` may have."""
        spans = (span for _, span in self._verbatim(text, only="python.build"))
        return [(start, end) for start, end in spans if "\n" in text[start:end]]

    def _verbatim(self, text: str, only: str | None = None) -> Iterator[tuple[str, Span]]:
        for key, pattern in self._patterns:
            if only in (None, key):
                yield from ((key, match.span()) for match in pattern.finditer(text))

    def _own_versions(self, text: str) -> Iterator[tuple[str, Span]]:
        """Find the cell's versions. One that could be a float needs its name before it."""
        for match in _VERSION.finditer(text) if self._versions else ():
            for key, version in self._versions.items():
                if f"{version}.".startswith(f"{match[0]}."):
                    before = text[max(match.start() - 60, 0) : match.start()].lower()
                    label = before.rstrip(" :=_'\"").removesuffix(" v").rstrip(" :=")
                    name = re.escape(key.rpartition(".")[2].lower())
                    if match[0].count(".") > 1 or re.search(rf"(?<![a-z])({name}|version)$", label):
                        yield key, match.span()
