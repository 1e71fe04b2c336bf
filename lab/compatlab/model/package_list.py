"""An environment as a lock file, a listing or a bug report describes it."""

import re
from collections.abc import Iterable

from msgspec import Struct

from compatlab.model.project import ProjectLock
from compatlab.model.versions import version_or_none


def printable(text: str) -> str:
    """A stranger's text with its control characters spelt out, so that a terminal shows them."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


class Pin(Struct, frozen=True):
    """One release of one project."""

    name: str
    """Normalised, as on PyPI."""
    version: str
    """Exact, or like `2.2.*` where a report names only the series."""
    marker: str = ""
    extras: tuple[str, ...] = ()
    origin: str = ""
    """Where it was read, for the user: `pip list`, `the text`, a file's name."""

    @property
    def requirement(self) -> str:
        extras = f"[{','.join(self.extras)}]" if self.extras else ""
        return f"{self.name}{extras}=={self.version}" + (f"; {self.marker}" if self.marker else "")


class CondaBuild(Struct, frozen=True):
    """A Python package that conda installed."""

    name: str
    """conda's name for it, such as `pytorch`."""
    version: str
    project: str
    """Its name on PyPI, such as `torch`."""


class Skipped(Struct, frozen=True):
    """A piece of input that could not be followed, to be named to the user."""

    text: str
    reason: str

    @classmethod
    def of(cls, text: str, reason: str) -> "Skipped":
        """Keeps the start of the first line, without control characters or a URL's password."""
        line = re.sub(r"://[^/@\s]+@", "://", text.strip().partition("\n")[0][:1000])
        line = printable(line.expandtabs(1))
        return cls(line if len(line) <= 100 else f"{line[:97]}...", reason)


class PackageList(Struct, frozen=True, kw_only=True):
    pins: tuple[Pin, ...] = ()
    """A project may have several, each with its own marker."""
    unpinned: tuple[str, ...] = ()
    """Requirements that name no single release: ranges, bare names and URLs."""
    constraints: tuple[str, ...] = ()
    """These limit a project's version, but do not ask for it to be installed."""
    python: str | None = None
    """The interpreter that it ran on, such as `3.12` or `3.12.4`."""
    requires_python: str | None = None
    system: str | None = None
    """`linux`, `macos` or `windows`."""
    machine: str | None = None
    """`x86_64` or `aarch64`."""
    conda: tuple[CondaBuild, ...] = ()
    blas: str | None = None
    """`openblas` or `mkl`, where conda's builds link to one."""
    skipped: tuple[Skipped, ...] = ()
    project_lock: ProjectLock | None = None
    """Set, with nothing else, for the lock of another language."""

    @property
    def requirements(self) -> tuple[str, ...]:
        """All that it asks to install."""
        return (*(pin.requirement for pin in self.pins), *self.unpinned)

    @property
    def conda_builds(self) -> dict[str, CondaBuild]:
        """The builds by project, apart from those that another release has replaced."""
        versions = {pin.name: version_or_none(pin.version) for pin in self.pins}
        return {
            each.project: each
            for each in self.conda
            if each.project in versions and versions[each.project] == version_or_none(each.version)
        }

    def pin_of(self, name: str) -> Pin | None:
        return next((pin for pin in self.pins if pin.name == name), None)


def merged(lists: Iterable[PackageList]) -> PackageList:
    """Combines descriptions of one environment. The first to speak of a thing is believed."""
    lists = list(lists)
    pins: list[Pin] = []
    for listed in lists:
        taken = {pin.name for pin in pins}
        pins += [pin for pin in listed.pins if pin.name not in taken]
    return PackageList(
        pins=tuple(pins),
        unpinned=tuple(dict.fromkeys(each for listed in lists for each in listed.unpinned)),
        constraints=tuple(dict.fromkeys(each for listed in lists for each in listed.constraints)),
        python=next((listed.python for listed in lists if listed.python), None),
        requires_python=next((k.requires_python for k in lists if k.requires_python), None),
        system=next((listed.system for listed in lists if listed.system), None),
        machine=next((listed.machine for listed in lists if listed.machine), None),
        conda=next((listed.conda for listed in lists if listed.conda), ()),
        blas=next((listed.blas for listed in lists if listed.blas), None),
        skipped=tuple(dict.fromkeys(each for listed in lists for each in listed.skipped)),
    )
