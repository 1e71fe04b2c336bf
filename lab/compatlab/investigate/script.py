"""Makes a case of a bare script and the flags that came with it."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import replace
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from compatlab.config import script, values
from compatlab.config.case import build_case
from compatlab.config.document import convert, inside, read_bytes
from compatlab.config.forms import CaseForm
from compatlab.config.limits import CASE_BYTES
from compatlab.investigate.siblings import gather
from compatlab.model.case import Case, Subject
from compatlab.provision.catalog import check_known
from compatlab.provision.context import Context

SUBJECT = "script"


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


def draft(path: Path, axes: Iterable[str], flags: Flags, files: Iterable[Path] = ()) -> Draft:
    axes = [axis for axis in axes if axis != "platform"]
    content = read_bytes(path, CASE_BYTES)
    with inside(path):
        header = script.read(path.name, content).requires
    installed = [_name(each) for each in (*header, *flags.requires, *flags.build)]
    installed += [axis.removeprefix("pkg.") for axis in axes if axis.startswith("pkg.")]
    travelling = gather(path, files, flags.args, installed)

    flags.applied_to(Subject(name=SUBJECT))  # so that an error speaks of the flag, not of a table
    table = {"script": path.name, "axes": axes, **flags.table()}
    form = convert({"title": path.name, "subjects": {SUBJECT: table}}, CaseForm)
    others = [name for name in travelling if name != path.name]
    more = f" and {len(others) - 5} more" * (len(others) > 5)
    remarks = (f"with {path.name} go {', '.join(others[:5])}{more}",) if others else ()
    return Draft(build_case(path.stem, form, travelling), table, remarks)


def check_requirements(context: Context, subject: Subject) -> None:
    """Refuses a requirement that no index knows, before anything is installed for it."""
    requirements = [Requirement(each) for each in (*subject.requires, *subject.build)]
    elsewhere = {canonicalize_name(each.name) for each in requirements if each.url or each.marker}
    for name in dict.fromkeys(canonicalize_name(each.name) for each in requirements):
        if name not in {"refrt", *elsewhere} and f"pkg.{name}" not in subject.axes:
            check_known(context, name)


def _name(requirement: str) -> str:
    return Requirement(values.requirement(requirement)).name
