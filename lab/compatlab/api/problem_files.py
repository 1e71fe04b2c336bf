"""Gives `why` its drafts: writes one for `draft=`, and takes the flags of one that is given."""

import functools
import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, ParamSpec, Protocol, TypeVar, cast, overload

import msgspec
from packaging.utils import canonicalize_name

from compatlab.api import arguments
from compatlab.api.arguments import PathLike
from compatlab.api.drafting import read_draft
from compatlab.authoring import problem_file
from compatlab.authoring.bug_report.summary import listed
from compatlab.authoring.problem_file import FlagsForm
from compatlab.config import document, values
from compatlab.errors import BadInput
from compatlab.events import Message, ignore
from compatlab.model.withheld import withhold_value

_Parameters = ParamSpec("_Parameters")
_Answer = TypeVar("_Answer", covariant=True)

_SAY_WHAT_THE_BUG_IS = ("bug", "expect", "compare", "slower")
_LISTS = ("bad", "good", "requires", "requirement_files", "build", "pass_env")
_SCRIPT_FLAGS = ("args", "requires", "build", "runs", "timeout", "memory", "fail_on", "as_of")


class TakesDrafts(Protocol[_Parameters, _Answer]):
    @overload
    def __call__(self, script: PathLike, /, *, draft: PathLike, **keywords: Any) -> Path: ...
    @overload
    def __call__(self, *args: _Parameters.args, **keywords: _Parameters.kwargs) -> _Answer: ...


def takes_drafts(why: Callable[_Parameters, _Answer]) -> TakesDrafts[_Parameters, _Answer]:
    """Decorate `why`, which then returns the folder for `draft=`, and runs nothing."""

    @functools.wraps(why)
    def call(script: PathLike, **keywords: Any) -> Any:
        path = Path(arguments.text("script", script))
        if problem := problem_file.find(path):
            keywords = _over(keywords, problem)
        if (folder := arguments.optional_path("draft", keywords.pop("draft", None))) is None:
            return cast(Callable[..., Any], why)(script, **keywords)
        return _write(path, folder, keywords)

    return cast(TakesDrafts[_Parameters, _Answer], call)


def _is_given(value: object) -> bool:
    return value is not None and value is not False and value not in ((), [], {})


def _axis_flags(axes: object) -> list[str]:
    """Return axes as the texts of `-a` flags."""
    given = arguments.axis_values(axes).items()
    return [f"{axis}=" + ",".join(each.replace(",", "\\,") for each in it) for axis, it in given]


def _subject(flag: str) -> str:
    """Return the package or the axis that a requirement or an `AXIS=VALUE` is about."""
    return canonicalize_name(re.split(r"[^\w.-]", flag.strip().removeprefix("pkg."))[0])


def _over(keywords: Mapping[str, Any], problem: problem_file.ProblemFile) -> dict[str, Any]:
    """Lay the caller's keywords over a draft's flags. Packages and axes add up, name by name."""
    saved = msgspec.to_builtins(problem.form.flags)
    given = {key: value for key, value in keywords.items() if _is_given(value)}
    if given.keys() & {*_SAY_WHAT_THE_BUG_IS}:
        saved = {key: value for key, value in saved.items() if key not in _SAY_WHAT_THE_BUG_IS}
    for key in saved.keys() & {"bad", "good", "requirement_files"}:
        saved[key] = [_anchored(each, problem.folder) for each in saved[key]]
    added = {
        "axes": _axis_flags(given.pop("axes", None)),
        "requires": list(arguments.texts("requires", given.pop("requires", None))),
    }
    named = {_subject(each) for flags in added.values() for each in flags}
    for key in ("axes", "requires", "bad"):
        kept = [each for each in saved.get(key, []) if _subject(each) not in named]
        saved[key] = [*kept, *added.get(key, [])]
    return {**keywords, **saved, **given}


def _anchored(text: str, folder: Path) -> str:
    """Return the whole path of a file in the folder, and any other text as it is."""
    is_file = text != "here" and os.path.isfile(folder / text)
    return os.path.abspath(folder / text) if is_file else text


def _flags(keywords: Mapping[str, Any]) -> FlagsForm:
    """Return the keywords that describe the problem, in a form that holds in any folder."""
    given = {key: keywords.get(key) for key in FlagsForm.__struct_fields__}
    given |= {key: list(arguments.texts(key, given[key])) for key in _LISTS}
    given |= {key: arguments.optional_text(key, given[key]) for key in ("as_of", "memory")}
    for key in ("bad", "good", "requirement_files"):
        given[key] = [_anchored(each, Path.cwd()) for each in given[key] or ()]
    axes = arguments.axis_values(given["axes"])
    paths = values.anchored(axes, Path.cwd())
    paths |= {("lock", each): Path(os.path.abspath(each)) for each in axes.get("lock", ())}
    whole = {axis: [paths.get((axis, each), each) for each in it] for axis, it in axes.items()}
    given["axes"] = _axis_flags(whole)
    values.pattern(arguments.optional_text("bug", given["bug"]))
    flags = document.convert({key: it for key, it in given.items() if _is_given(it)}, FlagsForm)
    for text in (*flags.axes, *flags.bad, *flags.good, *flags.requires):
        pairs = (each.partition("=")[::2] for each in (f"={text}", *text.split(",")))
        if any(withhold_value(axis, value) != value for axis, value in pairs):
            raise BadInput(
                "a flag holds a password or a token, which --draft does not write to a file; "
                "give that flag when you run the draft"
            )
    return flags


def _write(path: Path, folder: Path, keywords: Mapping[str, Any]) -> Path:
    if keywords.get("test") or keywords.get("save"):
        raise BadInput("--draft takes a report and runs nothing, so --test and --save do not apply")
    flags = _flags(keywords)
    drafted = read_draft(
        path,
        values.axis_flags(flags.axes),
        arguments.script_flags(**{key: keywords.get(key) for key in _SCRIPT_FLAGS}),
        arguments.paths("files", keywords.get("files")),
        requirement_files=map(Path, flags.requirement_files),
        searching=True,
    )
    names = problem_file.write(folder, drafted, flags)
    notify = keywords.get("on_event") or ignore
    for remark in (*drafted.remarks, f"wrote {listed(names)}"):
        notify(Message(remark))
    return folder
