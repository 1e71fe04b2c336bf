"""Lets a search start from conda's builds, move between their releases, and leave them for wheels.

A setup names each Python package that conda installed. The native libraries are always the newest
that fit those, never a day's, so that nothing outside the setup decides a result.
"""

import contextlib
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import date

from compatlab import axes, host
from compatlab.axes import BLAS
from compatlab.axes.selector import fits_value
from compatlab.config.case import project_on
from compatlab.model.availability import Unavailable
from compatlab.model.outcome import CONDA, Blocked
from compatlab.packages.sources import NEWEST
from compatlab.search.why.description import Description
from compatlab.search.why.ecosystems.python import Python
from compatlab.search.why.experiments import ABSENT, Request, Setup
from compatlab.search.why.setups import PlannedCell
from compatlab.search.why.variations import Change, Clues


class Conda(Python):
    """conda's packages, with wheels beside them. With none of the former, it is `Python`."""

    def create(self, wanted: Description, base: Setup | None = None) -> Setup | Blocked:
        """Take conda's builds where a listing shows them, and wheels if those cannot be had."""
        for each in self._with_listed_builds(wanted):
            if not isinstance(found := super().create(self._completed(each), base), Blocked):
                return found
        return super().create(self._completed(wanted), base)

    def resolve(self, request: Request) -> Setup | Blocked:
        found = super().resolve(request)
        kept = [a for a in _builds_in(self._describe(request).axes) if a not in request.fixed]
        if isinstance(found, Blocked) and kept:  # they may have to move with it
            freed = {**dict.fromkeys(kept, NEWEST), **request.fixed}
            found = super().resolve(request._replace(fixed=freed))
        return found

    def prepare(self, request: Request) -> None:
        """conda's environments are too large to install on a guess."""
        if not _uses_conda(request.base):
            super().prepare(request)

    def releases(self, axis: str, value: str) -> dict[str, date | None]:
        if not (name := axes.conda_package(axis)):
            return super().releases(axis, value)
        days = self._services.conda.releases(name)
        return {each: date.fromisoformat(day) if day else None for each, day in days.items()}

    def _known_releases(self, axis: str) -> dict[str, date | None]:
        """Return no release if conda is out of reach, so that wheels stand in."""
        with contextlib.suppress(Unavailable):
            return self.releases(axis, "")
        return {}

    def variations(self, setup: Setup, clues: Clues) -> list[Change]:
        changes = super().variations(setup, clues)
        if builds := _builds_in(setup):
            others = [{BLAS: "openblas"}] if setup[BLAS] == "mkl" else []
            others += [dict.fromkeys([*builds, BLAS], ABSENT)]
            may_use_mkl = f"{CONDA}.numpy" in setup and host.arch() == "x86_64"
            cheap = [it for it in changes if all(axes.of(axis).kind == "script" for axis in it)]
            others = [*cheap, *others, *(each for each in changes if each not in cheap)]
            changes = [*others, {BLAS: "mkl"}] if may_use_mkl and setup[BLAS] != "mkl" else others
        return changes

    def required(self, setup: Setup, names: Sequence[str]) -> list[str]:
        builds = [axis for axis in _builds_in(setup) if project_on(axis) in names]
        return [*builds, *super().required(setup, names)]

    def dependencies(self, setup: Setup, axis: str) -> set[str]:
        return set() if _uses_conda(setup) else super().dependencies(setup, axis)

    def _describe(self, request: Request) -> Description:
        """When a wheel replaces a conda package, keep its version."""
        wanted = super()._describe(request)
        values, listed = dict(wanted.axes), dict(wanted.listed)
        for axis in _builds_in(request.base):
            project = project_on(axis) or ""
            is_wheel = request.fixed.get(f"pkg.{project}", ABSENT) != ABSENT
            if not request.day and axes.split(axis, request.base[axis]):
                listed.setdefault(project, request.base[axis])
            if axis not in request.fixed and (is_wheel or request.day):
                del values[axis]
                if request.day and not is_wheel and (then := self._on(request.day, axis)):
                    values[axis] = then
        return replace(wanted, axes=values, listed=listed)

    def _axis_values(self, wanted: Description, *, sources: bool = True) -> dict[str, str]:
        """To conda, `system` is only a series."""
        values = super()._axis_values(wanted, sources=sources)
        if _uses_conda(values) and "python" in values:
            values["python"] = wanted.axes["python"]
        return values

    def _register(self, cell: PlannedCell, wanted: Description, facts: Mapping[str, str]) -> Setup:
        if builds := _builds_in(facts):
            self._setups.labels.setdefault(("host", "python", facts["python"]), facts["python"])
            given = {axis: value for axis, value in wanted.axes.items() if axis not in builds}
            wanted = replace(wanted, axes=given)
        return super()._register(cell, wanted, facts)

    def _with_listed_builds(self, wanted: Description) -> Iterator[Description]:
        """Yield it with an axis for each listed build that the script needs, then less exactly."""
        if not wanted.conda or wanted.axes.get("platform", "host") != "host":
            return
        taken = set(map(project_on, wanted.axes))
        needed = {*wanted.required, *self._from_index(wanted)} - taken
        values = {}
        for project in sorted(needed & wanted.conda.keys()):
            axis = f"{CONDA}.{wanted.conda[project].name}"
            version = _version(wanted, project) or (wanted.day and self._on(wanted.day, axis))
            if version and any(fits_value(axis, version, it) for it in self._known_releases(axis)):
                values[axis] = version
        if not _builds_in({**values, **wanted.axes}):
            return
        values = {**values, **({BLAS: wanted.blas} if wanted.blas else {}), **wanted.axes}
        yield replace(wanted, axes=values)
        if series := re.fullmatch(r"(3\.\d+)\.\d+", values.get("python", "")):
            yield replace(wanted, axes=values | {"python": series[1]})

    def _completed(self, wanted: Description) -> Description:
        """Give an axis to each package that `blas` takes from conda, and turn a day into pins."""
        if not _uses_conda(wanted.axes):
            return wanted
        if wanted.day:
            wanted = replace(wanted, day=None, listed={**self._from_index(wanted), **wanted.listed})
        names = sorted(wanted.required.keys() - set(map(project_on, wanted.axes)))
        values = {}
        with contextlib.suppress(Unavailable):
            builds = self._services.conda.builds(names) if names and BLAS in wanted.axes else ()
            for name in {each.name for each in builds if each.uses_blas}:
                values[f"{CONDA}.{name}"] = _version(wanted, name) or NEWEST
        return replace(wanted, axes={**dict(sorted(values.items())), **wanted.axes})

    def _from_index(self, wanted: Description) -> Mapping[str, str]:
        """Return the versions that it would get as wheels, without installing them."""
        others = {a: v for a, v in wanted.axes.items() if a != BLAS and not axes.conda_package(a)}
        cell = self._cell_for(replace(wanted, axes=others), None)
        return {} if isinstance(cell, Blocked) else cell.lock

    def _on(self, day: date, axis: str) -> str | None:
        """Return the newest release that was out by a day."""
        out = [each for each, then in self._known_releases(axis).items() if not then or then <= day]
        return out[-1] if out else None


def _builds_in(values: Mapping[str, str]) -> list[str]:
    return list(filter(axes.conda_package, values))


def _uses_conda(values: Mapping[str, str]) -> bool:
    return BLAS in values or bool(_builds_in(values))


def _version(wanted: Description, project: str) -> str | None:
    exact = re.fullmatch(r"==([^=,]+)", wanted.required.get(project, ""))
    return exact[1] if exact else wanted.listed.get(project)
