"""The packages of a language with projects and lock files: Rust's crates, or Julia's.

A cell takes the lock of the setup that it starts from, and an axis for each package that changes.
cargo or Pkg then moves only what it must.
"""

import re
from collections.abc import Mapping, Sequence
from datetime import UTC, date, datetime
from typing import Any

from compatlab import axes, toolchains
from compatlab.errors import BadInput, LabError
from compatlab.machines.local import HostSite
from compatlab.model.case import File, digest
from compatlab.model.outcome import Blocked
from compatlab.model.plan import Plan
from compatlab.model.semver import SEMVER, semver
from compatlab.search.why.description import Description, is_in_a_lock
from compatlab.search.why.ecosystems.base import Ecosystem
from compatlab.search.why.experiments import ABSENT, Request, Setup
from compatlab.search.why.setups import PlannedCell, Setups
from compatlab.search.why.variations import TIME, ZONES, Change, Clues
from compatlab.toolchains.language import RESOLVED_LOCK, Language

_SERIES_BACK = (1, 8)


class Projects(Ecosystem):
    def __init__(self, setups: Setups) -> None:
        self._setups, self._runner, self._services = setups, setups.runner, setups.services
        self._resolved: dict[str, Setup | Blocked] = {}
        script = self._setups.subject.script or ""
        self._language: Language[Any]
        self._axis, self._language = next(
            pair for pair in toolchains.languages().items() if pair[1].runs(script)
        )
        project = self._language.project_for(setups.subject, setups.case.files)
        self._project = self._language.with_files(project, setups.services)
        self._locks: dict[Setup, str] = {}
        self.listing = f"their {self._language.lock_name} and {self._language.title} release"

    def create(self, wanted: Description, base: Setup | None = None) -> Setup | Blocked:
        if wanted.listed:
            name = self._language.lock_name
            raise BadInput(
                f"that lists Python packages; for {self._setups.subject.script}, give a {name}"
            )
        dated = {"date": wanted.day.isoformat()} if wanted.day else {}
        lock = wanted.project_lock.text if wanted.project_lock else None
        return self._build(self._setups.axis_values(wanted) | dated, lock)

    def resolve(self, request: Request) -> Setup | Blocked:
        base = request.base
        every = {a: v for a, v in {**base, **request.fixed}.items() if v != ABSENT}
        others = {a: v for a, v in every.items() if not is_in_a_lock(a, v)}
        values = self._setups.axis_values(Description(axes=others))
        fixed = {a: v for a, v in request.fixed.items() if a in every and a not in others}
        lock = None if request.day else self._locks.get(base)
        if request.day:
            values = self._afresh(base, request.day) | values | fixed
        elif lock:
            values |= {a: v for a, v in fixed.items() if a in base}
        else:  # the search made this base up
            values |= {a: v for a, v in every.items() if a not in others}
        if newcomers := fixed.keys() - values.keys():  # they count if something brings them
            brought = self._versions(self._planned(values, lock)) or {}
            values |= {axis: fixed[axis] for axis in newcomers if axis in brought}
        return self._build(values, lock)

    def releases(self, axis: str, value: str) -> dict[str, date | None]:
        if not is_in_a_lock(axis, value):
            return {}
        name, _, series = axis.partition(".")[2].partition("@")
        published = self._services.registries[self._language.prefix].releases(name)
        return {
            str(each.version): date.fromisoformat(each.day) if each.day else None
            for each in published
            if each.version.is_final or str(each.version) == value
            if not series or SEMVER.matches(series, str(each.version))
        }

    def variations(self, setup: Setup, clues: Clues) -> list[Change]:
        changes = [{axis: ABSENT} for axis in setup if axes.of(axis).kind == "script"]
        changes += [
            *(ZONES if clues.speak_of(TIME) else ()),
            *({f"env.{k}": v} for k, v in self._language.settings.items()),
        ]
        changes += [{self._axis: value} for value in self._other_releases(setup[self._axis])]
        return [each for each in changes if each != setup.values_of(each)]

    def required(self, setup: Setup, names: Sequence[str] = ()) -> list[str]:
        own = self._language.required(self._project, self._language.named_in(setup))
        return [axis for name in own if (axis := f"{self._language.prefix}.{name}") in setup]

    def lock_file(self, setup: Setup) -> tuple[str, File] | None:
        text = self._locks.get(setup)
        return (f"failing-{self._language.lock_name}", File(text.encode())) if text else None

    def dependencies(self, setup: Setup, axis: str) -> set[str]:
        lock = self._locks.get(setup)
        graph = self._language.dependencies_in(lock) if lock else {}
        reached = [_package(axis)]
        for each in reached:
            reached += [other for other in graph.get(each, ()) if other not in reached]
        return {each for each in setup if axes.is_package(each) and _package(each) in reached[1:]}

    def _afresh(self, base: Setup, day: date) -> dict[str, str]:
        """Return axes that leave the lock behind, and keep the packages that only it declared."""
        declared = self._language.required(self._project, ())
        values = {a: "latest" for a in self.required(base) if a.partition(".")[2] not in declared}
        is_past = day < datetime.now(UTC).date()
        return values | ({"date": day.isoformat()} if is_past else {"resolution": "latest"})

    def _planned(self, values: Mapping[str, str], lock: str | None) -> Plan:
        file = (f"{digest(lock)[:6]}-{self._language.lock_name}", lock) if lock else None
        return self._setups.plan(self._setups.subject, values, file)

    def _versions(self, plan: Plan) -> dict[str, str] | None:
        try:
            return self._runner.resolve(plan, plan.cells[0], {})
        except LabError:  # installing it tells why, without ending the search
            return None

    def _build(self, values: Mapping[str, str], lock: str | None) -> Setup | Blocked:
        """Resolve a setup. It is compiled only if the search goes on to run it."""
        key = digest(values, lock)
        if key not in self._resolved:
            cell = PlannedCell(self._planned(values, lock), {})
            given = Description(axes={a: v for a, v in values.items() if self._stays(a, v)})
            facts = self._versions(cell.plan) or {}
            text = facts.pop(RESOLVED_LOCK, None)
            is_whole = facts and all(a in facts for a in values if axes.is_toolchain(a))
            known = facts if is_whole else self._setups.measure(cell)
            found = (
                known if isinstance(known, Blocked) else self._setups.register(cell, given, known)
            )
            self._resolved[key] = found
            if isinstance(found, Setup) and text:
                self._locks.setdefault(found, text)
        return self._resolved[key]

    def _stays(self, axis: str, value: str) -> bool:
        """Whether a value is part of the setup as it was given, since nothing measures it."""
        source = axes.is_package(axis) and re.match(r"[./~]|\w[\w+]*[:@]", value)
        return bool(source) or axes.of(axis).kind not in ("package", "resolver")

    def _series(self, low: str, high: str) -> list[str]:
        try:
            return toolchains.between(HostSite(self._services), self._axis, low, high, 3)
        except BadInput:
            return []

    def _other_releases(self, value: str) -> list[str]:
        """Return the last release of the series before, of the newest, and of one long ago."""
        own = semver(value).release[:2]
        last = {semver(each).release[:2]: each for each in self._series("1", "99")}
        earlier = [each for series, each in last.items() if series < own]
        later = [each for series, each in last.items() if series > own]
        picks = [each for back in _SERIES_BACK for each in earlier[-back:][:1]]
        return list(dict.fromkeys([*picks[:1], *later[-1:], *picks[1:]]))


def _package(axis: str) -> str:
    """Return `half` of `crate.half@2`."""
    return axis.partition(".")[2].partition("@")[0]
