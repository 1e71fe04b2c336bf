"""How the releases of Python and of C compilers are spelled."""

import re

from packaging.version import Version

from compatlab.errors import BadInput, unknown
from compatlab.model.versions import Release, Series

_PYTHON = re.compile(
    r"(?:(pypy|conda)|cpython|python|py)?[-_ ]?"
    r"(\d{1,3}(?:\.\d{1,3}){0,2}(?:(?:a|b|rc)\d{1,3})?)?(t)?",
    re.ASCII,
)
_PYTHON_FAMILIES = {
    "": "{}",
    "free-threaded": "{}t",
    "pypy": "pypy{}",
    "conda": "conda-{}",
    "conda-free-threaded": "conda-{}t",
}
_COMPILER = re.compile(r"(gcc|clang|apple-clang)?[-_ @]?(\d{1,4}(?:\.\d{1,3}){0,2})?", re.ASCII)


class PythonScheme(Series):
    """3.12, 3.12.4, 3.14t, pypy3.9, conda-3.12."""

    example = "3.12, 3.12.4, 3.14t, pypy3.9, conda-3.12 or system"

    def parse(self, value: str) -> Release[Version] | None:
        found = _PYTHON.fullmatch(value.lower())
        if not found or not value:
            return None
        family = "-".join(filter(None, [found[1], found[3] and "free-threaded"]))
        if family not in _PYTHON_FAMILIES:
            return None
        return Release(family, Version(found[2]) if found[2] else None)

    def spell(self, release: Release[Version]) -> str:
        return _PYTHON_FAMILIES[release.family].format(release.version)

    def clean(self, text: str) -> str:
        release = self.parse(text)
        if release is None or release.version is None or len(release.version.release) < 2:
            raise BadInput(f"{text!r} is not a Python version; write one like {self.example}")
        return self.spell(release)


class CompilerScheme(Series):
    """gcc, gcc-12, clang-19, clang-18.1.8."""

    example = "gcc, gcc-12, clang-18.1.8 or system"
    named_families = True

    def parse(self, value: str) -> Release[Version] | None:
        found = _COMPILER.fullmatch(value.lower())
        if not found or not (found[1] or found[2]):
            return None
        return Release(found[1] or "", Version(found[2]) if found[2] else None)

    def spell(self, release: Release[Version]) -> str:
        return f"{release.family}-{release.version}" if release.version else release.family

    def clean(self, text: str) -> str:
        release = self.parse(text)
        if release is None:
            number = re.search(r"\d[\d.]*$", text)
            suffix = f"-{number[0]}" if number else ""
            raise unknown("compiler", text, ["system", f"gcc{suffix}", f"clang{suffix}"])
        if not release.family:
            raise BadInput(
                f"{text!r} does not say which compiler; write clang-{text} or gcc-{text}"
            )
        return self.spell(release)

    def names(self, value: str) -> list[str]:
        """Apple's compiler is a `clang` too, but its version numbers are its own."""
        return [value, "clang"] if value.startswith("apple-clang") else [value]


PYTHON = PythonScheme()
COMPILER = CompilerScheme()
