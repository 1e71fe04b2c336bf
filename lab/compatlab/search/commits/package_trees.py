"""Runs the commits of a Python package, most of them without building a wheel.

A quick run lays a commit's own files over an installed build. Only where the sources of compiled
files differ from those of every build so far is there another, incremental one.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from compatlab.git.clone import Entry
from compatlab.judge.observation import Observation
from compatlab.model.outcome import Blocked
from compatlab.model.plan import Plan
from compatlab.packages.urls import subdirectory
from compatlab.search.commits.incremental import IncrementalBuilds
from compatlab.search.commits.site import Content, Site, files_of, installed, is_compiled
from compatlab.search.commits.trees import Place, Trees, is_code

_PACKAGING = ("pyproject.toml", "setup.py", "setup.cfg")
_COMPILED_FROM = re.compile(
    r"(?i).*\.([ch](pp|xx)?|cc|hh|cuh?|mm?|s|asm|f(90)?|rs|go|zig|pyx|px[di]|in[cl]?|src|tp|cmake)"
    r"|setup\.py|meson\..*|CMakeLists\.txt|Cargo\..*|[^.]*"  # the last may be a submodule
)

Inputs = frozenset[tuple[str, Entry]]


class _Built(NamedTuple):
    """A build of some commit."""

    files: Collection[str]
    generated: dict[str, Path]
    """The files that the commit itself does not have, such as extension modules and metadata."""
    inputs: Inputs | None
    """What its compiled files may come from. None if it has none."""


class _Installed(NamedTuple):
    plan: Plan
    packaging: Inputs
    built: _Built


class PackageTrees(Trees):
    def __init__(self, place: Place, seeds: Sequence[str] = ()) -> None:
        """The first of the `seeds` that builds gives the dependencies, unless `adopt` does."""
        super().__init__(place)
        self._package = place.axis.partition(".")[2]
        self._seeds = list(seeds)
        self._site = Site(place.folder, self._package)
        self._tree = place.folder / "source"
        self._installed: dict[str, _Installed] = {}
        self._built: list[_Built] = []
        self._names: dict[str, str] = {}
        """The installed name of each file of the repository that has one."""
        project = self._tree / subdirectory(place.url)
        self._incremental = IncrementalBuilds(place.services, project, place.folder)
        self._last_inputs: Inputs = frozenset()

    def adopt(self, commit: str, plan: Plan) -> None:
        """Reuse the package that a plan's cell has as a build of this commit."""
        if commit in self._installed and self._installed[commit].plan is plan:
            return
        if found := installed(self._place.runner, plan, self._package):
            entries = self.clone.entries(commit)
            if built := _built(files_of(found), entries):
                self._installed[commit] = _Installed(plan, _packaging(entries), built)
                self._built.append(built)

    def prepare(self, commits: Sequence[str]) -> None:
        plans = [self._plan(commit) for commit in commits]
        if len(plans) > 1:
            cells = tuple(plan.cells[0] for plan in plans)
            self._place.runner.provision(replace(plans[0], cells=cells))

    def relevant(self, paths: Iterable[str]) -> set[str]:
        imported = self._site.imported()
        if not imported:
            return super().relevant(paths)
        used = {p for p, name in self._names.items() if name in imported or not p.endswith(".py")}
        return {path for path in paths if path in used or (self._compiles and _is_input(path))}

    def is_exact(self, old: str, new: str) -> bool:
        if not {old, new} <= self._installed.keys():
            return False
        first, second = self._installed[old], self._installed[new]
        return (first.packaging, first.built.inputs) == (second.packaging, second.built.inputs)

    @property
    def _compiles(self) -> bool:
        return any(each.inputs is not None for each in self._built)

    def _clean(self, commit: str) -> Observation:
        seen = super()._clean(commit)
        self.adopt(commit, self._plan(commit))
        return seen

    def _quick(self, commit: str) -> Observation | None:
        while self._seeds and not self._installed:
            self.adopt(self._seeds[0], self._plan(self._seeds.pop(0)))
        if not self._installed:
            return None
        files, entries = self.clone.check_out(commit, self._tree), self.clone.entries(commit)
        every, packaging = list(self._installed.values()), _packaging(entries)
        base = next((each for each in every[::-1] if each.packaging == packaging), every[0])
        base = self._installed.get(commit, base)
        built = self._build_for(entries, base)
        names = _installed_names(built.files, files) if built else {}
        if not (built and (names or built.inputs is not None)):
            return None
        self._names |= names
        contents = {name: Content(path) for name, path in built.generated.items()}
        for path, name in names.items():
            if (self._tree / path).is_file():
                contents[name] = Content(self._tree / path, files[path].id)
        return self._observe(base.plan, self._site.fill(contents), is_clean=False)

    def _build_for(self, entries: Mapping[str, Entry], base: _Installed) -> _Built | None:
        """Return a build whose compiled files are those of the commit that is checked out."""
        inputs = _inputs(entries)
        for built in (base.built, *reversed(self._built)):
            if built.inputs == inputs or not self._compiles:
                return built
        found = self._place.runner.environments(base.plan, base.plan.cells[0])
        if isinstance(found, Blocked):
            return None
        changed, self._last_inputs = {path for path, _ in inputs ^ self._last_inputs}, inputs
        with self._place.services.announce(f"building {self._package} incrementally"):
            files = self._incremental.build(found[0], changed)
        if made := _built(files or {}, entries):
            self._built.append(made._replace(inputs=inputs))
        return made


def _built(files: Mapping[str, Path], entries: Mapping[str, Entry]) -> _Built | None:
    """Return None for a pure package whose files are not those of its repository."""
    tracked = set(_installed_names(files, entries).values())
    has_compiled = any(map(is_compiled, files))
    if not (tracked or has_compiled):
        return None
    generated = {name: path for name, path in files.items() if name not in tracked}
    return _Built(files.keys(), generated, _inputs(entries) if has_compiled else None)


def _installed_names(known: Collection[str], paths: Iterable[str]) -> dict[str, str]:
    """Guess the name under which each of a commit's files is installed, from a build's names."""
    tops = {name.partition("/")[0] for name in known}
    splits = [
        (top, "/".join(parts[:index]), "/".join(parts[index:]), path)
        for path, parts in ((path, path.split("/")) for path in paths)
        for index, top in enumerate(parts)
        if top in tops
    ]
    hits = Counter((top, root) for top, root, name, _ in splits if name in known)
    roots = dict(sorted(hits, key=lambda each: (hits[each], -len(each[1]))))
    return {path: name for top, root, name, path in splits if roots.get(top) == root}


def _is_input(path: str) -> bool:
    """Guess whether compiled files may depend on a file."""
    return is_code(path) and _COMPILED_FROM.fullmatch(path.rpartition("/")[2]) is not None


def _inputs(entries: Mapping[str, Entry]) -> Inputs:
    return frozenset(item for item in entries.items() if _is_input(item[0]))


def _packaging(entries: Mapping[str, Entry]) -> Inputs:
    return frozenset(item for item in entries.items() if item[0].endswith(_PACKAGING))
