"""Chooses the interpreters on which a project is tested by default."""

import contextlib
from typing import NamedTuple

from packaging.specifiers import SpecifierSet

from compatlab import toolchains
from compatlab.axes import sort_key
from compatlab.config.matrix.record import ANY_PYPY, Matrix
from compatlab.errors import BadInput
from compatlab.machines.local import HostSite
from compatlab.model.availability import Unavailable
from compatlab.packages.services import Services


class Interpreters(NamedTuple):
    taken: tuple[str, ...] = ()
    missing: tuple[str, ...] = ()
    """Those that the lab cannot get, or that `requires-python` excludes."""

    @property
    def not_followed(self) -> tuple[str, ...]:
        why = "which the lab cannot get or requires-python excludes"
        return (f"Python {', '.join(self.missing)}, {why}",) if self.missing else ()

    @property
    def ends(self) -> tuple[str, ...]:
        """The oldest and the newest of those taken, if possible ordinary CPython."""
        plain = [each for each in self.taken if _form(each) == "{}"] or list(self.taken)
        return tuple(dict.fromkeys(plain[:1] + plain[-1:]))


def of_matrix(matrix: Matrix, requires_python: str | None, services: Services) -> Interpreters:
    """Sort the interpreters that a project names by whether a cell can have them."""
    named = dict.fromkeys(value for values in matrix.pythons.values() for value in values)
    wanted = SpecifierSet(requires_python or "")
    forms = {_form(value) for value in named}
    allowed = [it for form in forms for it in _available(form, services) if allows(wanted, it)]
    pypys = [each for each in allowed if each.startswith("pypy")]
    meant = [pypys[-1] if each == ANY_PYPY and pypys else each for each in named]
    taken = sorted({*meant} & {*allowed}, key=lambda each: sort_key("python", each))
    return Interpreters(tuple(taken), tuple(each for each in meant if each not in allowed))


def allows(wanted: SpecifierSet, python: str) -> bool:
    """Whether some patch release of a series, such as `3.12`, `3.14t` or `pypy3.9`, fits."""
    series = python.removeprefix("pypy").removesuffix("t")
    return f"{series}.0" in wanted or f"{series}.99" in wanted


def _form(python: str) -> str:
    return "pypy{}" if python.startswith("pypy") else "{}t" if python.endswith("t") else "{}"


def _available(form: str, services: Services) -> list[str]:
    with contextlib.suppress(BadInput, Unavailable):
        ends = form.format("3.8"), form.format("3.99")
        return toolchains.between(HostSite(services), "python", *ends, precision=2)
    return []
