"""Reads the script or report of a call, and gets consent for what is a stranger's."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path

from compatlab.authoring import consent, problem_file
from compatlab.authoring.conda_builds import follow_conda_list
from compatlab.authoring.consent import Consent
from compatlab.authoring.script import Draft, Flags, draft
from compatlab.errors import BadInput
from compatlab.events import Message, OnEvent
from compatlab.model.case import AxisValues

Ask = Callable[[Draft, Consent], str | None]
"""Returns None to go on, or a platform to go on there instead. Raises BadInput to stop."""


def read_script(
    path: Path,
    given: AxisValues,
    flags: Flags,
    *,
    more_axes: Iterable[str] = (),
    files: Iterable[Path] = (),
    requirement_files: Iterable[Path] = (),
    yes: bool | Ask = False,
    searching: bool = False,
    pythons: Sequence[str] = (),
    notify: OnEvent,
) -> tuple[Draft, AxisValues]:
    """Return the draft, and `given` with a chosen container, or with the report's conda builds.

    The draft's remarks are left for the caller to show, unless they had to precede a question.
    """
    names = [*given, *more_axes]
    drafted = read_draft(
        path,
        names,
        flags,
        files,
        requirement_files=requirement_files,
        searching=searching,
        pythons=pythons or given.get("python", ()),
    )
    given = {a: (value,) for a, value in drafted.report.axes.items() if a not in names} | given
    needed = consent.needed(drafted, given.get("platform", ()))
    if needed and yes is not True:
        for remark in drafted.remarks:
            notify(Message(remark))
        platform = ask(yes, drafted, needed)
        drafted = drafted._replace(remarks=())
        given = given | ({"platform": (platform,)} if platform else {})
    return (drafted, given) if searching else follow_conda_list(drafted, given)


def read_draft(
    path: Path,
    axes: Iterable[str],
    flags: Flags,
    files: Iterable[Path],
    *,
    requirement_files: Iterable[Path],
    searching: bool,
    pythons: Sequence[str] = (),
) -> Draft:
    """Read a script, a report, or the folder that `why --draft` wrote. Nothing is asked or run."""
    read = partial(draft, requirement_files=requirement_files, searching=searching, pythons=pythons)
    if not (problem := problem_file.find(path)):
        return read(path, axes, flags, files)
    if not searching and problem.form.flags != problem_file.FlagsForm():
        raise BadInput(f"{path}: only `why` takes a draft that has flags; give {problem.script}")
    return read(problem.script, axes, flags, [*problem.files, *files], read=problem.read)


def ask(yes: bool | Ask, drafted: Draft, needed: Consent) -> str | None:
    """Return the platform that the user chose, if any. Raises BadInput without their consent."""
    if callable(yes):
        return yes(drafted, needed)
    if not yes:
        raise needed.refusal("yes=True")
    return None
