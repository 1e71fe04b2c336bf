"""Reads the `compatlab-result.json` that a bundle wrote on a reporter's machine.

It is a stranger's file. Only names and versions of a known shape are kept, so nothing in it can
be a path, a URL or a command.
"""

import re
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from compatlab.agent.bundle import PATH_VARIABLES, VARIABLES
from compatlab.config import listings
from compatlab.config.document import reading
from compatlab.errors import BadInput
from compatlab.files import decode_text
from compatlab.model.package_list import PackageList, Pin, Skipped, printable

MOST_BYTES = 1 << 20
_FORMAT = 1
_MARK = "compatlab_result"
_PACKAGE = re.compile(r"(?a)([a-z0-9_][\w.-]{0,99}) (\d[\w.+!-]{0,63})(?: ([\w.+]{1,80}))?")
_SETTING = re.compile(r"(?a)(?!.*\.\.)(?![:/])[\w.,:+@/ -]{0,200}")

_Word = Annotated[str, Meta(pattern=r"\A[A-Za-z0-9_.-]{1,40}\Z")]
_Line = Annotated[str, Meta(max_length=300)]
_Lines = Annotated[list[_Line], Meta(max_length=5000)]
_Seconds = Annotated[float, Meta(ge=0, le=1e7)]


class Machine(Struct, frozen=True, kw_only=True):
    os: _Word
    arch: _Word = "unknown"
    release: _Line = ""
    libc: _Line = ""
    cpu: _Line = ""
    features: Annotated[str, Meta(max_length=8000)] = ""
    gpu: Annotated[str, Meta(max_length=2000)] = ""
    encoding: _Line = ""


class Ending(Struct, frozen=True, kw_only=True):
    """How the script ended."""

    exit_code: Annotated[int, Meta(ge=-(1 << 31), lt=1 << 32)] | None = None
    signal: _Word | None = None
    timed_out: bool = False
    timeout: _Seconds = 0.0
    not_started: _Line | None = None
    fail_on: str | None = None
    """Only a name for `matched`. It is never compiled."""
    matched: str | None = None
    seconds: _Seconds = 0.0
    output: list[str] = []


class Reported(Struct, frozen=True, kw_only=True):
    name: Annotated[str, Meta(min_length=1, max_length=255)]
    script_id: Annotated[str, Meta(pattern=r"\A[0-9a-f]{24}\Z")]
    python: Annotated[str, Meta(pattern=r"\A[a-z]{0,12}[0-9][0-9a-z.]{2,20}\Z")]
    python_build: _Line = ""
    machine: Machine
    run: Ending
    packages: _Lines = []
    unpublished: _Lines = []
    """The packages that came from a folder or a URL, whatever version they claim."""
    conda: _Lines = []
    variables: dict[str, str] = {}
    lacks: _Lines = []
    """What the script needs, and the reporter's Python did not have."""

    @property
    def versions(self) -> dict[str, str]:
        return {name: version for name, version, _ in _rows(self.packages)}

    @property
    def settings(self) -> dict[str, str]:
        """The variables that a cell may be given."""
        return {name: value for name, value in self.variables.items() if _is_safe(name, value)}

    @property
    def other_variables(self) -> list[str]:
        """The names of those that were set, and that no cell may be given."""
        known = (n for n in self.variables if n in PATH_VARIABLES or VARIABLES.fullmatch(n))
        return [name for name in known if name not in self.settings]

    @property
    def measured(self) -> dict[str, str]:
        """The environment, under the keys of a result's `measured`."""
        machine = self.machine
        facts = {
            "os": machine.os,
            "arch": machine.arch,
            "os.release": machine.release,
            "libc": machine.libc,
            "cpu": machine.cpu,
            "cpu.features": machine.features,
            "gpu": machine.gpu,
            "encoding": machine.encoding,
            "python": self.python,
            "python.build": self.python_build,
            "python.origin": "conda" if self.conda else "",
            **{f"pkg.{name}": version for name, version in self.versions.items()},
            **{f"conda.{name}": version for name, version, _ in _rows(self.conda)},
            **{f"env.{name}": value for name, value in self.settings.items()},
        }
        return {key: printable(" ".join(value.split())) for key, value in facts.items() if value}

    def listing(self) -> PackageList:
        """Return the releases that an index could provide, and why the others are left out."""
        pins: list[Pin] = []
        skipped: list[Skipped] = []
        conda = listings.read("".join(f"{'='.join(row)}\n" for row in _rows(self.conda)))
        for name, version in self.versions.items():
            pin, remark = listings.release(name, version, "the reporter's result")
            if name in self.unpublished:
                why = "installed from a folder or a URL, not from a release"
                pin, remark = None, Skipped.of(f"{name} {version}", why)
            pins += [pin] if pin else []
            skipped += [remark] if remark else []
        return PackageList(
            pins=tuple(pins),
            python=self.python,
            system=self.machine.os,
            machine=self.machine.arch,
            conda=conda.conda,
            blas=conda.blas,
            skipped=tuple(skipped),
        )


def is_result(path: Path) -> bool:
    """Whether a file begins like a bundle's result, however it was saved."""
    try:
        with path.open("rb") as file:
            return f'"{_MARK}"' in decode_text(file.read(4096))
    except OSError:
        return False


def load(path: Path) -> Reported:
    with reading(path, MOST_BYTES) as text:
        return parse(text)


def parse(text: str) -> Reported:
    """Parse a result, also with the bundle's other output or a code fence around it."""
    try:
        data = msgspec.json.decode(text[text.find("{") : text.rfind("}") + 1])
    except (msgspec.DecodeError, RecursionError, UnicodeError):
        data = None
    if not isinstance(data, dict) or _MARK not in data:
        what = "cut short or damaged" if _MARK in text else "not the result of a bundle"
        raise BadInput(f"{what}; give the whole compatlab-result.json that the bundle wrote")
    if data[_MARK] != _FORMAT:
        raise BadInput("written by a bundle of another release; upgrade compatlab")
    try:
        found = msgspec.convert(data, Reported)
    except msgspec.ValidationError as error:
        raise BadInput(f"not a valid result of a bundle: {printable(str(error))}") from None
    if found.run.exit_code is None and not (found.run.timed_out or found.run.not_started):
        raise BadInput("not a valid result of a bundle: it does not say how the script ended")
    return found


def _rows(lines: list[str]) -> list[tuple[str, str, str]]:
    """Return the name, version and build of each line that has that shape."""
    rows = filter(None, map(_PACKAGE.fullmatch, lines))
    return [(row[1], row[2], row[3] or "") for row in rows]


def _is_safe(name: str, value: str) -> bool:
    names_a_module = name == "PYTHONWARNINGS" and "." in value  # which Python would import
    return bool(VARIABLES.fullmatch(name) and _SETTING.fullmatch(value) and not names_a_module)
