"""Makes one problem of a report, the flags, and the environments of `--good` and `--bad`."""

import dataclasses
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import date

from msgspec.structs import replace
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from compatlab.authoring.bug_report import BugReport, provider
from compatlab.authoring.bug_report.quote import Quote, class_of
from compatlab.judge.output import Tolerance
from compatlab.model.case import Case, Subject
from compatlab.search.why import reporter
from compatlab.search.why.description import Description, of_listing, of_requirements

_OTHER_PYTHONS = ("system", "3.12", "3.10", "3.9", "3.13", "3.14")
_CHECKS = re.compile(
    r"(?m)^[^#\n]*(?:\bassert|\braise\b|\bexit\b|\bpytest\b|\bunittest\b"
    r"|\bpanic!|@test\b|(?<![\w.])error\()"
)
_HIDDEN_WARNINGS = ("DeprecationWarning", "PendingDeprecationWarning", "ResourceWarning")
_SHOW_WARNINGS = {"env.PYTHONWARNINGS": "default"}


@dataclass(frozen=True, kw_only=True)
class BugFlags:
    """What the flags say that the bug is."""

    pattern: str | None = None
    expect: str | None = None
    compare: bool = False
    tolerance: Tolerance = field(default_factory=Tolerance)
    slower: float | None = None


@dataclass(frozen=True, kw_only=True)
class Problem:
    """How to run the reproducer, its environments, and all that is known of the bug."""

    case: Case
    """It has one subject."""
    flags: BugFlags
    demanded: Description
    """What flags say of the failing environment. A flag always wins."""
    start: Description
    """That, with what the report adds."""
    stand_ins: tuple[Description, ...] = ()
    """What may replace `start` if that cannot be installed. They keep all that is demanded."""
    is_bad: bool
    """The user said that the start shows the bug."""
    good: Description | None
    good_from_prose: bool = False
    """Then `good` is only a candidate."""
    required: tuple[str, ...]
    """The names of the script's own requirements."""
    report: BugReport | None = None
    quote: Quote = field(default_factory=Quote)
    """What the report or a bundle's result shows of the run."""
    held: frozenset[str] = frozenset()
    """The axes that are set only so that the bug can be seen."""
    budget: int = 60
    repeat: int = 1

    @property
    def subject(self) -> Subject:
        (subject,) = self.case.subjects.values()
        return subject

    @property
    def has_report(self) -> bool:
        """Whether someone tells of a run, beyond handing over a script."""
        return bool(self.report and not self.report.is_script) or self.quote != Quote()

    @property
    def is_own_script(self) -> bool:
        """Whether the user gave the reproducer itself, so that its failure is the one meant."""
        return not (self.report and self.report.is_from_markdown) and self.quote == Quote()

    @property
    def is_install(self) -> bool:
        return bool(self.report and self.report.is_install)

    @property
    def checks_itself(self) -> bool:
        """Whether the script seems to hold an assertion."""
        return bool(self.subject.suite or self.subject.fail_on or _CHECKS.search(self.source))

    @property
    def source(self) -> str:
        subject = self.subject
        script = self.case.files.get(subject.script or "")
        return script.content.decode(errors="replace") if script else " ".join(subject.command)


def make_problem(
    case: Case,
    report: BugReport | None,
    flags: BugFlags,
    flagged: Description,
    bad: Description | None,
    good: Description | None,
) -> Problem:
    """Lay the flags over the report, and each of the two environments over both."""
    (subject,) = case.subjects.values()
    base = flagged.over(of_requirements(subject.requires))
    if subject.as_of and subject.as_of != "release" and not base.day:
        base = dataclasses.replace(base, day=date.fromisoformat(subject.as_of))
    result = bad.result if bad else None
    quote = reporter.quote_of(result) if result else report.quote if report else Quote()
    # Python shows these only where the script itself is to blame; test runners show them all.
    held = _SHOW_WARNINGS if class_of(quote.warning or quote.exception) in _HIDDEN_WARNINGS else {}
    held = {axis: value for axis, value in held.items() if axis not in flagged.axes}
    base = base.over(Description(axes=held))
    told = Description()
    if report:
        variables = {f"env.{name}": value for name, value in report.variables.items()}
        told = Description(axes=variables).over(of_listing(report.bad, install=False))
    own, theirs = _laid_over(bad, base, told)
    start = _with_report(own, theirs)
    passing: Description | None
    if good and good.result:
        passing = _with_report(*_laid_over(good, base, Description()))
    else:
        passing = good and good.over(dataclasses.replace(_with_report(base, told), remarks=()))

    said = [each for each in (flagged, bad, good) if each]
    listed = [name for each in said for name in each.listed]
    imported = [provider(module, listed) for module in (report.modules if report else ())]
    names = [canonicalize_name(Requirement(each).name) for each in subject.requires]
    added = [*(name for each in said for name in each.named), *imported, *subject.build]
    more = [name for name in dict.fromkeys(added) if name and name not in names]
    subject = replace(subject, requires=(*subject.requires, *more))
    has_run = bool(result or (report and report.shows_a_run))
    if result:
        start = dataclasses.replace(start, remarks=(*reporter.doubts(result, case), *start.remarks))
    good_from_prose = bool(good is None and report and (report.good.pins or report.good.python))
    if report and good_from_prose:
        passing = dataclasses.replace(
            of_listing(report.good, install=False).over(start), remarks=()
        )
    return Problem(
        case=replace(case, subjects={subject.name: subject}),
        flags=flags,
        demanded=own,
        start=start,
        stand_ins=tuple(_stand_ins(own, theirs, prefers_wheels=has_run)),
        is_bad=bad is not None,
        good=passing,
        good_from_prose=good_from_prose,
        required=(*names, *more),
        report=report,
        quote=quote,
        held=frozenset(held),
    )


def _laid_over(
    said: Description | None, base: Description, told: Description
) -> tuple[Description, Description]:
    """Return what the user demands of an environment, and what its reporter says of it."""
    if not (said and said.result):
        return said.over(base) if said else base, told
    told = reporter.description_of(said.result)
    yielding = dataclasses.replace(
        base,
        axes={axis: value for axis, value in base.axes.items() if axis not in told.axes},
        required={name: "" if name in told.listed else it for name, it in base.required.items()},
        listed={name: it for name, it in base.listed.items() if name not in told.listed},
        named=(),
        day=None,
    )
    return said.over(yielding), told


def _with_report(own: Description, told: Description) -> Description:
    """Give the reporter's version to each requirement that leaves room for it."""
    exact = {name for name, it in own.required.items() if re.fullmatch(r"===?[^,*]+", it)}
    listed = {
        name: version
        for name, version in told.listed.items()
        if name not in exact or own.required[name].lstrip("=") == version
        if SpecifierSet(own.required.get(name, "")).contains(version.removesuffix(".*"), True)
    }
    whole = own.over(dataclasses.replace(told, listed=listed))
    pinned = {
        name: f"=={version},{specifier}" if specifier and "*" in version else f"=={version}"
        for name, specifier in own.required.items()
        if (version := whole.listed.get(name)) and name not in exact
    }
    return dataclasses.replace(whole, required={**whole.required, **pinned})


def _stand_ins(
    own: Description, told: Description, *, prefers_wheels: bool
) -> Iterator[Description]:
    """Loosen what the report says: the patch release of Python, nightly builds, then Python."""
    releases = {name: re.sub(r"(\.?dev|\+).*", "", each) for name, each in told.listed.items()}
    loose = dataclasses.replace(told, listed=releases)
    start = _with_report(own, loose)
    pythons = [re.sub(r"^(3\.\d+)\.\d+$", r"\1", start.axes.get("python", "system"))]
    if prefers_wheels and "python" not in own.axes:
        pythons += _OTHER_PYTHONS
    yield from (Description(axes={"python": python}).over(start) for python in pythons)
    if prefers_wheels:  # the resolver keeps as many of the reporter's versions as it can
        yield own.over(dataclasses.replace(loose, axes={**loose.axes, "python": "system"}))
