"""Says in a few lines what was understood of a report, before anything runs."""

from collections.abc import Iterator, Sequence

from compatlab.authoring.bug_report.record import BugReport, Dependency
from compatlab.model.package_list import PackageList, printable

_MOST_NAMES = 5


def summarise(
    report: BugReport, needs: Sequence[Dependency], requirements: Sequence[str]
) -> list[str]:
    """The remarks on a report. `needs` are the ones that are installed, as `requirements`."""
    installs = [
        f"{requirement} ({_origin(report, need, requirement)})"
        for need, requirement in zip(needs, requirements, strict=True)
        if not (need.is_declared and report.is_script)
    ]
    lines = [f"installs {', '.join(installs)}"] if installs else []
    if not report.is_script:
        count = len(report.script.splitlines())
        head = f"read as {report.form}: {report.name}, {count} {'line' if count == 1 else 'lines'}"
        as_is = [need.name for need in needs if need.requirement in requirements]
        lines = [head, *lines, *_details(report, as_is)]
    return [printable(line) for line in lines]


def listed(names: Sequence[str]) -> str:
    """The first few names, and how many more there are."""
    shown = ", ".join(name if name.isprintable() else ascii(name) for name in names[:_MOST_NAMES])
    return f"{shown} and {len(names) - _MOST_NAMES:,} more" if names[_MOST_NAMES:] else shown


def _origin(report: BugReport, need: Dependency, requirement: str) -> str:
    pin = report.bad.pin_of(need.name) if requirement != need.requirement else None
    return f"{need.origin}; version from {pin.origin}" if pin else need.origin


def _details(report: BugReport, projects: Sequence[str]) -> Iterator[str]:
    """What else it says, with the reporter's versions of these projects."""
    if report.files and report.is_from_markdown:
        yield f"with its files: {listed(list(report.files))}"
    if report.axes:
        yield f"with its packages: {listed([f'{axis}={it}' for axis, it in report.axes.items()])}"
    if report.args:
        yield f"with its arguments: {' '.join(report.args)}"
    quote = report.quote
    failure = quote.exception.partition("\n")[0] or quote.crash or quote.warning
    if shown := failure or quote.printed.strip().rpartition("\n")[2] or listed(quote.values):
        yield f"the report quotes: {shown[:200]}"
    elif quote.unlabelled_outputs:
        yield f"the report quotes {len(quote.unlabelled_outputs)} different outputs of it"
    settings = [f"{name}={value}" for name, value in report.variables.items()]
    versions = [f"{pin.name} {pin.version}" for pin in report.bad.pins if pin.name in projects]
    if place := [*versions, *_place(report.bad), *settings]:
        yield f"the report names: {', '.join(place)}"
    if good := [*_place(report.good), *report.good.requirements]:
        yield f"to try for a pass: {listed(good)}"
    if report.undefined:
        yield f"the code never defines {listed(report.undefined)}"
    yield from report.remarks
    for reason in dict.fromkeys(each.reason for each in report.skipped):
        texts = [repr(each.text) for each in report.skipped if each.reason == reason]
        yield f"left out {listed(texts)}: {reason}"


def _place(environment: PackageList) -> list[str]:
    python = environment.python and f"Python {environment.python}"
    return list(filter(None, [python, environment.system, environment.machine]))
