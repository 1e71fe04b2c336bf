"""Semantic versions, as Rust, Julia and their packages number their releases."""

import re
from dataclasses import dataclass, field

from compatlab.model.versions import OPERATORS, Scheme

_VERSION = re.compile(
    r"v?(\d{1,18}(?:\.\d{1,18}){0,2})(?:-([0-9A-Za-z.-]+))?(?:\+([0-9A-Za-z.-]+))?", re.ASCII
)

_Identifiers = tuple[tuple[int, int, str], ...]


@dataclass(frozen=True, order=True)
class SemVer:
    """A version such as `1.0.0-beta.2`. One with fewer than three numbers stands for a series."""

    release: tuple[int, ...]
    is_final: bool
    pre: _Identifiers
    build: _Identifiers
    """Julia orders the builds of a binary package by this."""
    text: str = field(compare=False)

    def __str__(self) -> str:
        return self.text

    @property
    def is_series(self) -> bool:
        return len(self.release) < 3

    @property
    def compatible(self) -> str:
        """The series whose releases may replace each other: `1` for 1.2.3, `0.8` for 0.8.5."""
        length = next((i + 1 for i, number in enumerate(self.release) if number), 3)
        return ".".join(map(str, self.release[:length]))


class Semantic(Scheme[SemVer]):
    example = "1.2.0 or 2.0.0-beta.1"

    def version(self, text: str) -> SemVer | None:
        found = _VERSION.fullmatch(text)
        if not found or ".." in text:
            return None
        release = tuple(map(int, found[1].split(".")))
        pre, build = _identifiers(found[2]), _identifiers(found[3])
        return SemVer(release, not pre, pre, build, text.removeprefix("v"))

    def numbers(self, version: SemVer) -> tuple[int, ...]:
        return version.release

    def compare(self, version: SemVer, sign: str, written: SemVer) -> bool | None:
        """Compare at the precision written, so that `<=1.80` includes 1.80.1."""
        have, wanted = version.release, written.release
        if len(have) < len(wanted) and have == wanted[: len(have)]:
            return None
        if written.is_series:
            return OPERATORS[sign](have[: len(wanted)], wanted)
        if written.build:
            return OPERATORS[sign](version, written)
        return OPERATORS[sign](
            (have, version.is_final, version.pre), (wanted, written.is_final, written.pre)
        )


SEMVER = Semantic()


def semver(text: str) -> SemVer:
    """Parse a version that a tool or a registry gave. Raises ValueError."""
    if version := SEMVER.version(text):
        return version
    raise ValueError(f"{text!r} is not a semantic version")


def _identifiers(text: str | None) -> _Identifiers:
    """Numbers sort by value, and before words."""
    parts = text.split(".") if text else []
    return tuple((0, int(p), "") if p.isdigit() and len(p) < 19 else (1, 0, p) for p in parts)
