"""The `python` axis: an interpreter, in a virtual environment with the cell's packages."""

from collections.abc import Mapping

from packaging.version import Version

from compatlab.model.availability import Capability
from compatlab.model.case import Subject
from compatlab.model.outcome import Environment, Needs
from compatlab.toolchains.base import Toolchain, conda_versions
from compatlab.toolchains.python import interpreters
from compatlab.toolchains.python.interpreters import SCHEME, Interpreter
from compatlab.toolchains.site import Site

_FIRST_FREE_THREADED = Version("3.13")


class Python(Toolchain[Interpreter]):
    scheme = SCHEME
    title = "Interpreters"
    fetchable = "CPython, free-threaded builds, PyPy and conda's builds"
    synonyms = ("py",)

    def is_implied(self, subject: Subject, needs: Needs, values: Mapping[str, str]) -> bool:
        runs_python = not subject.command or subject.command[0] in ("python", "python3")
        packages = (needs.packages, needs.requires, needs.build, needs.build_pins, needs.locked)
        return runs_python or any(packages) or needs.resolution != "latest" or needs.uses_conda

    def find(self, site: Site, value: str) -> Interpreter:
        return site.once(interpreters.find, value)

    def add_to(
        self, environment: Environment, site: Site, needs: Needs, tool: Interpreter
    ) -> Environment:
        from compatlab.toolchains.python import venvs  # the installer is slow to import

        return venvs.add_to(environment, site, needs, tool)

    def releases(self, site: Site, family: str) -> list[Version]:
        oldest = _FIRST_FREE_THREADED if "free-threaded" in family else interpreters.OLDEST
        versions = conda_versions(site, "python * *pypy" if family == "pypy" else "python")
        for each in interpreters.installed(site):
            if (own := SCHEME.parse(each.value)) and own.version and own.family == family:
                versions.append(own.version)
        final = [each for each in versions if each >= oldest and not each.is_prerelease]
        if family == "pypy":  # conda-forge has one build of each series
            return [Version(f"{each.major}.{each.minor}") for each in final]
        return final

    def capabilities(self, site: Site) -> list[Capability]:
        own = self.find(site, "system")
        return [
            Capability("system", "present", f"{own.value} at {own.executable}"),
            *(
                Capability(it.label, "present", it.executable)
                for it in interpreters.installed(site)
            ),
        ]
