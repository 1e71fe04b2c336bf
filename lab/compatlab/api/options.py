"""The keywords that the functions for a script share, and the record of their checked values."""

import dataclasses
import shlex
from collections.abc import Callable, Mapping
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypedDict

from compatlab.api import arguments
from compatlab.api.arguments import Axes, PathLike, Values
from compatlab.errors import BadInput
from compatlab.events import OnEvent, ignore
from compatlab.model.case import AxisValues
from compatlab.model.withheld import withhold, withhold_value

if TYPE_CHECKING:
    from compatlab.authoring.script import Flags

_FLAGS = {"requires": "--with", "requirement_files": "--with-requirements", "files": "--file"}


class ScriptOptions(TypedDict, total=False):
    """The flags of `cli.options.script`. `requires` is `--with`."""

    axes: Axes | None
    requires: Values | None
    requirement_files: Values | None
    yes: bool | Callable[..., str | None]
    args: Values | None
    build: Values | None
    pass_env: Values | None
    files: Values | None
    runs: int | None
    repeat: int | None
    timeout: float | None
    memory: str | int | None
    fail_on: str | None
    as_of: str | date | None
    wheels: PathLike | None
    lab: PathLike | None
    store: PathLike | None
    on_event: OnEvent | None


class OutputOptions(ScriptOptions, total=False):
    """Those, and the flags for a script that has no assertion."""

    compare: bool
    expect: str | None
    rtol: float | None
    atol: float | None


class Given(NamedTuple):
    """`ScriptOptions`, checked."""

    flags: "Flags"
    axes: AxisValues
    files: tuple[Path, ...]
    requirement_files: tuple[Path, ...]
    yes: bool | Callable[..., str | None]
    repeat: int | None
    wheels: Path | None
    lab: Path | None
    store: Path | None
    notify: OnEvent


def checked(options: ScriptOptions) -> Given:
    keys = (
        "args",
        "requires",
        "build",
        "pass_env",
        "runs",
        "timeout",
        "memory",
        "fail_on",
        "as_of",
    )
    flags: dict[str, Any] = {key: options.get(key) for key in keys}
    return Given(
        flags=arguments.script_flags(**flags),
        axes=arguments.axis_values(options.get("axes")),
        files=arguments.paths("files", options.get("files")),
        requirement_files=arguments.paths("requirement_files", options.get("requirement_files")),
        yes=options.get("yes") or False,
        repeat=arguments.optional_count("repeat", options.get("repeat"), 10_000),
        wheels=arguments.optional_path("wheels", options.get("wheels")),
        lab=arguments.optional_path("lab", options.get("lab")),
        store=arguments.optional_path("store", options.get("store")),
        notify=options.get("on_event") or ignore,
    )


def checked_with_outputs(options: OutputOptions) -> Given:
    """Check them for cells that are themselves judged by what they print."""
    given = checked(options)
    expect = arguments.optional_text("expect", options.get("expect"))
    rtol, atol = (arguments.allowance(key, options.get(key)) for key in ("rtol", "atol"))
    if expect is not None and not expect.strip():
        raise BadInput("expect is empty; give the text that the script should print")
    if (rtol, atol) != (None, None) and not (options.get("compare") or expect):
        raise BadInput("--rtol and --atol need --compare or --expect")
    return given._replace(
        flags=dataclasses.replace(given.flags, expect=expect, rtol=rtol, atol=atol)
    )


def as_flags(keywords: Mapping[str, Any]) -> str:
    """Return keywords as a shell spells their flags, with no secret. `args` is left out."""
    words = []
    for axis, values in arguments.axis_values(keywords.get("axes")).items():
        shown = (withhold_value(axis, each).replace(",", "\\,") for each in values)
        words += ["-a", f"{axis}={','.join(shown)}"]
    for key, value in keywords.items():
        flag = _FLAGS.get(key, f"--{key.replace('_', '-')}")
        if value is True:
            words.append(flag)
        elif not (key in ("axes", "args") or value is False or callable(value)):
            words += [it for text in arguments.texts(key, value) for it in (flag, _public(text))]
    return shlex.join(words)


def _public(text: str) -> str:
    """Withhold the secrets of a value, which may be a list of `AXIS=VALUE`."""
    pairs = (each.partition("=") for each in withhold(text).split(","))
    return ",".join(axis + equals + withhold_value(axis, it) for axis, equals, it in pairs)
