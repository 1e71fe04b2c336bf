"""Makes a case of a bare script and the flags that came with it."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import replace
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from compatlab.authoring import script_files
from compatlab.config import script, values
from compatlab.config.case import build_case
from compatlab.config.document import convert, inside, read_bytes
from compatlab.config.forms import CaseForm
from compatlab.config.limits import CASE_BYTES
from compatlab.model.case import Case, File, Subject
from compatlab.packages.context import Context
from compatlab.provision.catalog import check_known

SUBJECT = "script"

_MOST_NAMES = 5


@dataclass(frozen=True, kw_only=True)
class Flags:
    """What the command line says about a script, by the names of `case.toml`."""

    args: tuple[str, ...] = ()
    requires: tuple[str, ...] = ()
    build: tuple[str, ...] = ()
    runs: int | None = None
    timeout: float | None = None
    memory: str | None = None
    fail_on: str | None = None
    as_of: str | None = None

    def table(self) -> dict[str, Any]:
        given = {key: value for key, value in vars(self).items() if value not in (None, ())}
        return {k: list(value) if isinstance(value, tuple) else value for k, value in given.items()}

    def applied_to(self, subject: Subject) -> Subject:
        """A subject of a lab's case, with these flags on top of its own settings."""
        built = (canonicalize_name(_name(each)) for each in self.build)
        return replace(
            subject,
            args=self.args or subject.args,
            requires=(*subject.requires, *map(values.requirement, self.requires)),
            build=(*subject.build, *built),
            steps=({},) * self.runs if self.runs else subject.steps,
            timeout=self.timeout or subject.timeout,
            memory=values.size(self.memory) if self.memory else subject.memory,
            fail_on=values.pattern(self.fail_on) or subject.fail_on,
            as_of=values.as_of(self.as_of) or subject.as_of,
        )


class Draft(NamedTuple):
    case: Case
    subject: dict[str, Any]
    """The subject's table, as `case.toml` would have it."""
    remarks: tuple[str, ...]
    """What to tell the user before it runs, such as which files are copied with it."""
    files: Mapping[str, File] = {}
    """The user's files of `case`, without any that the lab wrote to run them."""


def draft(path: Path, axes: Iterable[str], flags: Flags, files: Iterable[Path] = ()) -> Draft:
    """The case that runs a script along these axes, with the files that it needs."""
    axes = [axis for axis in axes if axis != "platform"]
    content = read_bytes(path, CASE_BYTES)
    with inside(path):
        source = script.read(path.name, content)
    installed = [_name(each) for each in (*source.requires, *flags.requires, *flags.build)]
    installed += [axis.removeprefix("pkg.") for axis in axes if axis.startswith("pkg.")]
    whole = Path(os.path.abspath(path))
    test_root = (
        None if source.pytest_options is None else script_files.root_of_tests(path, installed)
    )
    root = test_root or whole.parent
    left: dict[str, str] = {}
    copied = script_files.gather(
        path, files, flags.args, installed, test_root=test_root, on_skipped=left.setdefault
    )

    flags.applied_to(Subject(name=SUBJECT))  # so that an error speaks of the flag, not of a table
    name = whole.relative_to(root).as_posix()
    table = {"script": name, "axes": axes, **flags.table()}
    form = convert({"title": path.name, "subjects": {SUBJECT: table}}, CaseForm)
    remarks = [f"{path.name} holds tests, so pytest runs it"] if test_root else []
    remarks += _about_files(name, copied, left, script_files.not_copied(root, [*copied, *left]))
    return Draft(build_case(path.stem, form, copied), table, tuple(remarks), copied)


def with_files(case: Case, paths: Iterable[Path]) -> Case:
    """The case with the files of `--file` added, each in place of any that has its name.

    A path keeps its place below a folder that holds the case's scripts. Any other lands at the top.
    """
    scripts = [name for name in case.files if name.endswith((".py", ".sh", ".c", ".cpp", ".cc"))]
    files = dict(case.files)
    for path in paths:
        above = Path(os.path.abspath(path)).parents
        base = next((f for f in above if any(os.path.isfile(f / s) for s in scripts)), None)
        files |= script_files.given_files(base or Path(os.path.abspath(path)).parent, path)
    script_files.check_limits(case.name, files)
    return replace(case, files=files)


def _about_files(
    name: str, copied: Iterable[str], left: Mapping[str, str], unnamed: Sequence[str]
) -> Iterator[str]:
    if others := [each for each in copied if each != name]:
        yield f"copied with {name}: {_listed(others)}"
    for why in dict.fromkeys(left.values()):
        names = _listed([each for each in left if left[each] == why])
        if why.startswith(script_files.WORKING_COPY):
            yield f"not copied: {names} ({why}); cells import the installed package instead"
        else:
            yield f"not copied: {names} ({why}); add what the script needs with --file PATH"
    if unnamed:
        yield f"not copied, since nothing names them: {_listed(unnamed)}; --file PATH adds one"


def _listed(names: Sequence[str]) -> str:
    shown = ", ".join(name if name.isprintable() else ascii(name) for name in names[:_MOST_NAMES])
    return shown + f" and {len(names) - _MOST_NAMES:,} more" * (len(names) > _MOST_NAMES)


def check_requirements(context: Context, subject: Subject) -> None:
    """Refuses a requirement that no index knows, before anything is installed for it."""
    requirements = [Requirement(each) for each in (*subject.requires, *subject.build)]
    elsewhere = {canonicalize_name(each.name) for each in requirements if each.url or each.marker}
    for name in dict.fromkeys(canonicalize_name(each.name) for each in requirements):
        if name not in {"refrt", *elsewhere} and f"pkg.{name}" not in subject.axes:
            check_known(context, name)


def _name(requirement: str) -> str:
    return Requirement(values.requirement(requirement)).name
