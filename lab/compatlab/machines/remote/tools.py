"""Finds the interpreter and the compiler that a cell names, among those of another machine."""

import contextlib
import itertools
import posixpath
import re
from collections.abc import Iterator

from packaging.version import Version

from compatlab import axes
from compatlab.machines import AgentOf
from compatlab.machines.prober import Prober
from compatlab.machines.remote import system_packages
from compatlab.machines.remote.site import Site
from compatlab.machines.tree import Link, Tree, script
from compatlab.model.availability import Unavailable
from compatlab.model.status import Reason
from compatlab.packages.context import Context
from compatlab.toolchains import python as pythons
from compatlab.toolchains import shims
from compatlab.toolchains.cc import Compiler
from compatlab.toolchains.python import Interpreter


class Tools:
    """Nothing is fetched for another machine, and nothing stands in for what it lacks."""

    def __init__(self, context: Context, site: Site, agent_of: AgentOf) -> None:
        self._context = context
        self._site = site
        self._agent_of = agent_of

    def interpreter(self, value: str) -> tuple[Interpreter, dict[str, str], str]:
        """With the machine's facts as it finds them, and a stamp of its file."""
        release = axes.split("python", value)
        patterns = ["python3", "python"]
        if release and release.version:
            patterns.insert(0, f"{re.escape(pythons.program_name(release))}t?")
        seen = []
        for path in self._programs(patterns, on_path=value == "system"):
            if probed := self._interpreter(path):
                found, facts = probed
                if found.answers_to(value) and Version(found.version) >= pythons.OLDEST:
                    return found, facts, self._site.survey.programs[path]
                seen.append("conda-" * found.conda + found.value)
        default = f"Python {pythons.OLDEST} or later as its python3"
        raise self._lacks(default if value == "system" else f"Python {value}", seen)

    def compiler(self, value: str) -> Compiler:
        patterns = ["cc", "gcc", "clang"] + [r"(gcc|clang)-[0-9.]+"] * (value != "system")
        seen = []
        for path in self._programs(patterns, on_path=value == "system"):
            if found := self._compiler(path):
                if not found.answers_to(value):
                    seen.append(found.value)
                elif (error := self._link_error(found)) is None:
                    return found
                else:
                    seen.append(f"a {found.value} that cannot build a program ({error})")
        raise self._lacks("C compiler" if value == "system" else value, seen)

    def default_compiler(self) -> Compiler | None:
        with contextlib.suppress(Unavailable):
            return self.compiler("system")
        return None

    def compiled_packages(self, python: Interpreter) -> list[system_packages.Package]:
        def ask() -> list[system_packages.Package]:
            command = [python.executable, "-c", system_packages.PROBE]
            return system_packages.parse(
                self._prober(HOME=self._site.survey.home).output_of(command)
            )

        return self._context.once(("packages on", self._site.machine, python), ask)

    def names_for(self, compiler: Compiler) -> Tree:
        """Every usual name of a compiler, leading to this one."""
        survey, program = self._site.survey, compiler.command[0]
        if survey.sh is None:
            return dict.fromkeys(shims.C_NAMES, Link(program))
        cxx: list[str] | None = [program, "--driver-mode=g++"]
        if "clang" not in compiler.value:
            drivers = self._programs([r"g\+\+(-[0-9.]+)?"], on_path=False)
            alike = (
                [p] for p in drivers if (it := self._compiler(p)) and it.value == compiler.value
            )
            cxx = next(alike, None)
        lines = shims.lines_for(compiler, cxx, shims.start_with(survey.path))
        return {name: script(f"#!{survey.sh}\n{line}\n") for name, line in lines.items()}

    def _programs(self, patterns: list[str], *, on_path: bool) -> Iterator[str]:
        """Those on the machine's PATH first, each lot in the order of the patterns."""
        survey = self._site.survey
        folders = {folder.rstrip("/") for folder in survey.path}
        for listed, pattern in itertools.product([True] if on_path else [True, False], patterns):
            for path in survey.programs:
                folder, name = posixpath.split(path)
                if re.fullmatch(pattern, name) and (folder in folders) == listed:
                    yield path

    def _interpreter(self, path: str) -> tuple[Interpreter, dict[str, str]] | None:
        key = ("interpreter on", self._site.machine, path)
        return self._context.once(key, lambda: self._prober().interpreter(path))

    def _compiler(self, path: str) -> Compiler | None:
        key = ("compiler on", self._site.machine, path)
        return self._context.once(key, lambda: self._prober().compiler(path))

    def _link_error(self, compiler: Compiler) -> str | None:
        """What the compiler says when it cannot build a program. None if it can."""

        def ask() -> str | None:
            prober = self._prober()
            return None if prober.links(compiler) else prober.last_words

        return self._context.once(("links on", self._site.machine, compiler), ask)

    def _prober(self, **variables: str) -> Prober:
        site = self._site
        return Prober(self._agent_of(site.machine), site.survey.path, site.variables | variables)

    def _lacks(self, wanted: str, seen: list[str]) -> Unavailable:
        others = f"; it has {', '.join(dict.fromkeys(seen))}" if seen else ""
        return Unavailable(Reason.NO_TOOL, f"{self._site.name} has no {wanted}{others}")
