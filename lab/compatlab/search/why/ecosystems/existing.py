"""Lets a search start in an environment of the user's, and lay other releases over it.

Such a setup has the environment's path as its `python`. Of its packages, which may be hundreds, it
names those that the script may use, and those of any environment that it is compared with.
"""

from collections.abc import Mapping
from datetime import date

from packaging.requirements import Requirement

from compatlab import axes
from compatlab.model.availability import Unavailable
from compatlab.model.existing import Existing, is_existing
from compatlab.model.status import Reason
from compatlab.packages import layers
from compatlab.packages.requirements import name_of
from compatlab.search.why.description import Description, is_release
from compatlab.search.why.ecosystems.conda import Conda
from compatlab.search.why.experiments import Setup
from compatlab.search.why.setups import PlannedCell, Setups
from compatlab.toolchains.python import existing


class OverExisting(Conda):
    """Without a path as any setup's `python`, it is `Conda`."""

    def __init__(self, setups: Setups) -> None:
        super().__init__(setups)
        self._environments: dict[str, tuple[Existing, list[str]]] = {}
        """By their paths, each with the packages that its setups name."""

    def releases(self, axis: str, value: str) -> dict[str, date | None]:
        """An editable or private package has none. The user's own build follows its release."""
        name = axes.python_package(axis) or ""
        own = [found for it, _ in self._environments.values() if (found := it.by_name.get(name))]
        if any(each.source for each in own):
            return {}
        try:
            published = super().releases(axis, value)
        except Unavailable as failure:
            if own and failure.reason is Reason.NO_RELEASE:
                return {}
            raise
        public = {it.version: it.version.partition("+")[0] for it in own}
        builds = {build: published[it] for build, it in public.items() if it in published}
        if not builds:
            return published
        return dict(sorted((published | builds).items(), key=lambda it: axes.sort_key(axis, it[0])))

    def dependencies(self, setup: Setup, axis: str) -> set[str]:
        brought = super().dependencies(setup, axis)
        if setup["python"] in self._environments and (name := axes.python_package(axis)):
            environment, _ = self._environments[setup["python"]]
            brought |= {f"pkg.{each}" for each in layers.closure(environment, [name])[1:]}
        return brought

    def _register(self, cell: PlannedCell, wanted: Description, facts: Mapping[str, str]) -> Setup:
        path = wanted.axes.get("python", "")
        if not is_existing(path):
            return super()._register(cell, wanted, facts)
        if path not in self._environments:
            environment = existing.read(path)
            self._environments[path] = environment, self._named_in(environment)
        environment, named = self._environments[path]
        installed = {f"pkg.{it.name}": it.version for it in environment.distributions}
        kept = {axis: facts[axis] for name in named if (axis := f"pkg.{name}") in facts}
        kept |= {key: value for key, value in facts.items() if installed.get(key) != value}
        # A version that no resolver can read cannot be asked for again.
        kept = {a: v for a, v in kept.items() if not axes.python_package(a) or is_release(a, v)}
        return super()._register(cell, wanted, kept | {"python": path})

    def _named_in(self, environment: Existing) -> list[str]:
        """Return the script's requirements, then what they need or can use, then the others."""
        setups = self._setups
        own = [name_of(Requirement(each)) for each in setups.subject.requires]
        names = layers.closure(environment, [*own, setups.tested])
        if not names or setups.compares_existing:
            return [*names, *environment.by_name]
        others = filter(None, (axes.python_package(axis) for it in setups.cells for axis in it))
        return [*names, *layers.optional(environment, own), *others]
