"""What was understood of a bug report."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from packaging.requirements import Requirement

from compatlab.authoring.bug_report.quote import Quote
from compatlab.model.package_list import PackageList, Skipped

HEADER = "its PEP 723 header"
INSTALL = "pip install"
PROBLEM_FILE = "problem.toml"


class ReportForm(StrEnum):
    SCRIPT = "script"
    TESTS = "pytest file"
    TRANSCRIPT = "Python transcript"
    IPYTHON = "IPython transcript"
    NOTEBOOK = "notebook"
    MARKDOWN = "Markdown report"
    ISSUE = "GitHub issue"


class Dependency(NamedTuple):
    """A project that the script needs."""

    name: str
    requirement: str
    """With the range or URL that was asked for. `BugReport.bad` has the reporter's version."""
    origin: str
    """Where it came from, for the user: `import yaml`, `pip install`, `its PEP 723 header`."""
    is_trusted: bool
    """Whether it is a well-known project from the index, or declared by the user's own script."""
    is_declared: bool = False
    """Whether the script itself declares it, by a header or by holding tests."""
    is_certain: bool = False
    """Whether the script imports it at the top, and so cannot start without it."""
    is_guess: bool = False
    """Whether nothing but an import names it."""


@dataclass(frozen=True, kw_only=True)
class BugReport:
    form: ReportForm
    name: str
    """The script's file name."""
    script: bytes
    """For a script or a pytest file, the input unchanged."""
    title: str = ""
    files: Mapping[str, bytes] = field(default_factory=dict)
    """Modules and data that the report spells out, to be placed beside the script."""
    args: tuple[str, ...] = ()
    variables: Mapping[str, str] = field(default_factory=dict)
    """Those on the reporter's command line."""
    axes: Mapping[str, str] = field(default_factory=dict)
    """The packages of a Julia script, which only axes can ask for."""
    is_install: bool = False
    """Whether what fails is the installation."""
    needs: tuple[Dependency, ...] = ()
    modules: tuple[str, ...] = ()
    """What it imports from outside the standard library and its own files."""
    quote: Quote = field(default_factory=Quote)
    bad: PackageList = field(default_factory=PackageList)
    """The reporter's environment, as far as it is told. It may list much that is not needed."""
    good: PackageList = field(default_factory=PackageList)
    """What to try first for a pass, such as an older release. Nothing has checked it."""
    numbers: tuple[str, ...] = ()
    """The versions in its prose, of whichever package."""
    hints: tuple[str, ...] = ()
    """The exception and warning classes, signals and `timeout` that its prose mentions."""
    undefined: tuple[str, ...] = ()
    """Names that code from a session or from Markdown uses but never defines. It is incomplete."""
    skipped: tuple[Skipped, ...] = ()
    remarks: tuple[str, ...] = ()

    @property
    def is_script(self) -> bool:
        """Whether the input runs as it is."""
        return self.form in (ReportForm.SCRIPT, ReportForm.TESTS)

    @property
    def shows_a_run(self) -> bool:
        """Whether it tells of code that ran, so that installing the packages is not the bug."""
        return not self.is_script and not self.is_install

    @property
    def is_from_markdown(self) -> bool:
        """Whether the code was taken from someone's prose. The user must agree to run it."""
        return self.form in (ReportForm.MARKDOWN, ReportForm.ISSUE)

    @property
    def unfamiliar(self) -> tuple[Dependency, ...]:
        """The needs that the user must agree to install."""
        return tuple(need for need in self.needs if not need.is_trusted)

    @property
    def installs_unfamiliar(self) -> bool:
        """Whether the reporter installed a project whose modules the lab does not know."""
        return any(need.origin in (INSTALL, PROBLEM_FILE) for need in self.unfamiliar)

    @property
    def requires(self) -> tuple[str, ...]:
        """What to install, each at the reporter's version where the report gives one."""
        return tuple(map(self.at_reported_version, self.needs))

    def at_reported_version(self, need: Dependency) -> str:
        """The requirement, pinned to the reporter's version if there is one that fits it."""
        pin, asked = self.bad.pin_of(need.name), Requirement(need.requirement)
        if pin is None or asked.url or not asked.specifier.contains(pin.version.rstrip(".*"), True):
            return need.requirement
        extras = f"[{','.join(sorted(asked.extras))}]" if asked.extras else ""
        return f"{need.name}{extras}=={pin.version}" + (f"; {asked.marker}" if asked.marker else "")
