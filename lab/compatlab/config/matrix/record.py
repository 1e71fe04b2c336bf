"""The record of how a project tests itself."""

import re

from msgspec import Struct
from msgspec.structs import replace

from compatlab.model.case import Invocation

_PYTHON = re.compile(
    r"(?:(pypy)|cpython|python|py|cp)?[-@]?(?:3\.?(\d\d?)(?:\.[\dx]+)?|3)?(t)?(?:-dev|-v[\d.]+)?"
)
ANY_PYPY = "pypy3"


class Requirements(Struct, frozen=True, kw_only=True):
    """What one of tox's test environments installs."""

    python: str | None
    deps: tuple[str, ...] = ()
    """The lines of a requirements file in the project's top folder."""
    extras: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()


class Matrix(Struct, frozen=True, kw_only=True):
    pythons: dict[str, tuple[str, ...]] = {}
    """Values of the `python` axis, or `ANY_PYPY`, by the file that names them."""
    runners: tuple[str, ...] = ()
    """The labels of the GitHub runners on which its tests run."""
    tox_file: str = ""
    environments: tuple[Requirements, ...] = ()
    """At most one for each interpreter. The first also stands for those that have none."""
    variables: dict[str, str] = {}
    options: tuple[str, ...] = ()
    paths: tuple[str, ...] = ()
    """With `options`, pytest's arguments."""
    python_flags: tuple[str, ...] = ()
    by_python: tuple[Invocation, ...] = ()
    lock_file: str = ""
    locked: tuple[str, ...] = ()
    """The lock file's versions, as constraints."""
    not_followed: tuple[str, ...] = ()
    """In words, each with its file."""

    def merged(self, other: "Matrix") -> "Matrix":
        """Return this record with the interpreters, runners and lock of another added."""
        return replace(
            self,
            pythons=self.pythons | other.pythons,
            runners=(*self.runners, *other.runners),
            lock_file=self.lock_file or other.lock_file,
            locked=self.locked or other.locked,
            not_followed=(*self.not_followed, *other.not_followed),
        )


def python_value(written: str) -> str | None:
    """Return the axis value for `py312`, `3.14t`, `pypy-3.11` and the like. None for other text."""
    found = _PYTHON.fullmatch(written.strip().lower())
    if not found:
        return None
    pypy, minor, free_threaded = found.groups("")
    if not minor:
        return ANY_PYPY if pypy else None
    return f"{pypy}3.{minor}{free_threaded}"
