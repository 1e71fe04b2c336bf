"""Makes one question of a report, the flags, and the environments of `--good` and `--bad`."""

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
from compatlab.authoring.bug_report.observed import Observed
from compatlab.judge.output import Tolerance
from compatlab.model.case import Case, Subject
from compatlab.search.why import reporter
from compatlab.search.why.start import Description, of_listing, of_requirements

_OTHER_PYTHONS = ("system", "3.12", "3.10", "3.9", "3.13", "3.14")


@dataclass(frozen=True, kw_only=True)
class Bug:
    """What the flags say that the bug is. By default it is the script's failure."""

    pattern: str | None = None
    expect: str | None = None
    compare: bool = False
    tolerance: Tolerance = field(default_factory=Tolerance)
    slower: float | None = None


@dataclass(frozen=True, kw_only=True)
class Inquiry:
    case: Case
    """It has one subject."""
    bug: Bug
    start: Description
    stand_ins: tuple[Description, ...] = ()
    """What may replace `start` if that cannot be installed. They keep all that the user said."""
    is_bad: bool
    """The user said that the start shows the bug."""
    good: Description | None
    good_is_hearsay: bool = False
    """`good` comes from the report's prose, so it may be of no use."""
    good_is_assumed: bool = False
    """The report shows `good`, and does not say that it is the right one."""
    required: tuple[str, ...]
    """The names of the script's own requirements."""
    guesses: tuple[str, ...] = ()
    """Projects for imports that the given packages may or may not provide."""
    reported: Observed = field(default_factory=Observed)
    """What the reporter saw."""
    is_vague: bool = False
    """The report tells of a run, but neither it nor a flag says how that failed."""
    expected: str = ""
    """What the reporter expected, which may be prose."""
    mentioned: tuple[str, ...] = ()
    """The versions in the report's prose."""
    errors: tuple[str, ...] = ()
    """The exception classes in the report's prose."""
    undefined: tuple[str, ...] = ()
    """Names that the report's code never defines."""
    budget: int = 60
    repeat: int = 1

    @property
    def subject(self) -> Subject:
        (subject,) = self.case.subjects.values()
        return subject

    @property
    def source(self) -> str:
        subject = self.subject
        script = self.case.files.get(subject.script or "")
        return script.content.decode(errors="replace") if script else " ".join(subject.command)


def make_inquiry(
    case: Case,
    report: BugReport | None,
    bug: Bug,
    flagged: Description,
    bad: Description | None,
    good: Description | None,
) -> Inquiry:
    """Lay the flags over the report, and each of the two environments over both."""
    (subject,) = case.subjects.values()
    base = flagged.over(of_requirements(subject.requires))
    if subject.as_of and subject.as_of != "release" and not base.day:
        base = dataclasses.replace(base, day=date.fromisoformat(subject.as_of))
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
    result = bad.result if bad else None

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
    inquiry = Inquiry(
        case=replace(case, subjects={subject.name: subject}),
        bug=bug,
        start=start,
        stand_ins=tuple(_stand_ins(own, theirs, prefers_wheels=has_run)),
        is_bad=bad is not None,
        good=passing,
        required=(*names, *more),
        reported=reporter.seen_in(result) if result else report.seen if report else Observed(),
    )
    if report is None:
        return inquiry
    if good is None and (report.good.pins or report.good.python):
        works = dataclasses.replace(of_listing(report.good, install=False).over(start), remarks=())
        inquiry = dataclasses.replace(
            inquiry, good=works, good_is_hearsay=True, good_is_assumed=report.good_is_assumed
        )
    guesses = tuple(need.name for need in report.needs if need.name not in inquiry.required)
    return dataclasses.replace(
        inquiry,
        is_vague=report.is_from_markdown and not (bad or report.seen.failed or bug != Bug()),
        expected=report.expected,
        guesses=guesses,
        mentioned=report.numbers,
        errors=report.errors,
        undefined=report.undefined,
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
    listed = {
        name: version
        for name, version in told.listed.items()
        if SpecifierSet(own.required.get(name, "")).contains(version.removesuffix(".*"), True)
    }
    whole = own.over(dataclasses.replace(told, listed=listed))
    pinned = {name: f"=={whole.listed[name]}" for name in own.required if name in whole.listed}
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
