"""Checks the arguments of the Python interface, and converts them to the lab's own types.

A mistake raises BadInput, which names the keyword.
"""

import contextlib
import functools
import inspect
import os
import re
from collections.abc import Callable, Iterable, Mapping
from datetime import date
from inspect import Parameter
from pathlib import Path
from typing import TYPE_CHECKING, ParamSpec, TypeVar, get_args

from compatlab.api.callback import Relay
from compatlab.axes import clean_name, of
from compatlab.config import limits, values
from compatlab.config.lab import Lab
from compatlab.errors import BadInput, LabError
from compatlab.model.case import AxisValues
from compatlab.store import Store

if TYPE_CHECKING:
    from compatlab.authoring.script import Flags

PathLike = str | os.PathLike[str]
Value = str | int | float | date | os.PathLike[str]
Values = Value | Iterable[Value]
"""One value, or several."""
Axes = Mapping[str, Values] | str | Iterable[str]
"""`{"python": ["3.11", "3.12"]}`, or the text of `-a` flags: `"python=3.11,3.12"`."""

_Parameters = ParamSpec("_Parameters")
_Returned = TypeVar("_Returned")


def raises_lab_error(
    function: Callable[_Parameters, _Returned],
) -> Callable[_Parameters, _Returned]:
    """Decorate a function so that an OSError, such as a full disk, is raised as a LabError.

    What the function's `on_event` raises reaches the caller unchanged. The keys of a record that
    it takes as `**shared: Unpack[...]` become its own keywords, for `help` and for misspellings.
    """
    signature = _with_shared_keywords(inspect.signature(function))

    @functools.wraps(function)
    def call(*args: _Parameters.args, **keywords: _Parameters.kwargs) -> _Returned:
        for key in sorted(keywords.keys() - signature.parameters.keys()):
            raise TypeError(f"{function.__name__}() got an unexpected keyword argument {key!r}")
        with contextlib.ExitStack() as held:
            if callable(given := keywords.get("on_event")) and not isinstance(given, Relay):
                keywords["on_event"] = relay = Relay(given)
                held.enter_context(relay.raising())
            try:
                return function(*args, **keywords)
            except OSError as error:
                raise LabError(str(error)) from error

    vars(call)["__signature__"] = signature
    return call


def _with_shared_keywords(signature: inspect.Signature) -> inspect.Signature:
    own = dict(signature.parameters)
    for record in get_args(own.pop("shared").annotation) if "shared" in own else ():
        for key, kind in record.__annotations__.items():
            default = None if type(None) in get_args(kind) else False
            own[key] = Parameter(key, Parameter.KEYWORD_ONLY, default=default, annotation=kind)
    return signature.replace(parameters=[*own.values()])


def text(keyword: str, value: object) -> str:
    """Return a string, path, number or date as text."""
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    if not isinstance(value, str | int | float | date):
        raise BadInput(f"{keyword} takes a string, not {value!r}")
    written = str(value).lower() if isinstance(value, bool) else str(value)
    if "\0" in written:
        raise BadInput(f"{keyword} cannot hold a NUL character: {written!r}")
    return written


def optional_text(keyword: str, value: object) -> str | None:
    return None if value is None else text(keyword, value)


def texts(keyword: str, value: object) -> tuple[str, ...]:
    """Return one value, or each of several, as text."""
    return tuple(text(keyword, each) for each in _listed(value))


def path(keyword: str, value: object) -> Path:
    if not isinstance(value, str | os.PathLike):
        raise BadInput(f"{keyword} takes a path, not {value!r}")
    return Path(text(keyword, value))


def optional_path(keyword: str, value: object) -> Path | None:
    return None if value is None else path(keyword, value)


def paths(keyword: str, value: object) -> tuple[Path, ...]:
    return tuple(path(keyword, each) for each in _listed(value))


def count(keyword: str, value: object, least: int, most: int) -> int:
    if isinstance(value, bool) or not isinstance(value, int) or not least <= value <= most:
        raise BadInput(f"{keyword} takes a whole number from {least} to {most:,}, not {value!r}")
    return value


def optional_count(keyword: str, value: object, most: int) -> int | None:
    return None if value is None else count(keyword, value, 1, most)


def seconds(keyword: str, value: object) -> float | None:
    if value is None:
        return None
    longest = limits.TIMEOUT_SECONDS
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 < value <= longest:
        raise BadInput(f"{keyword} takes a number of seconds, up to a week, not {value!r}")
    return float(value)


def allowance(keyword: str, value: object) -> float | None:
    """Return a tolerance for printed numbers."""
    if value is None:
        return None
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value <= 1e300:
        raise BadInput(f"{keyword} takes a number from 0 up, such as 1e-6, not {value!r}")
    return float(value)


def factor(keyword: str, value: object) -> float | None:
    if value is None:
        return None
    if not (isinstance(value, int | float) and 1 < value < 1e6):
        raise BadInput(f"--{keyword} takes a factor above 1, not {value!r}")
    return float(value)


def variable_names(pass_env: object, used: Iterable[str] = ()) -> tuple[str, ...]:
    """Check the keyword `pass_env`: variables that are set, and that no `used` axis sets."""
    from compatlab.config.case import passed_variables  # slow to import

    names = passed_variables(texts("pass_env", pass_env), used)
    for number, name in enumerate(names, 1):
        if name not in os.environ:  # a name that is not upper case may be the value, by mistake
            shown = name if name.isupper() else f"number {number}"
            raise BadInput(f"--pass-env {shown}: no variable of that name is set; export it first")
    return names


def axis_values(axes: object) -> AxisValues:
    """Return the values of each axis, spelled as in cell ids."""
    if not isinstance(axes, Mapping):
        return values.axis_flags(texts("axes", axes))
    table = {text("axes", name): _listed(listed) for name, listed in axes.items()}
    return values.axis_values(
        {name: [_axis_value(name, each) for each in listed] for name, listed in table.items()}
    )


def _axis_value(axis: str, value: object) -> str:
    if isinstance(value, os.PathLike):  # a Path drops the "./" that marks it as one
        return os.path.abspath(text(axis, value))
    written = text(axis, value)
    may_have_lost_a_zero = isinstance(value, float) and re.fullmatch(r"\d+\.[1-9]", written)
    if may_have_lost_a_zero and of(clean_name(axis)).kind != "script":
        raise BadInput(
            f'{axis}: the number {written} may mean "{written}" or "{written}0"; '
            "write the version as a string"
        )
    return written


def _listed(value: object) -> list[object]:
    if value is None:
        return []
    several = isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping)
    return list(value) if several and isinstance(value, Iterable) else [value]


def script_flags(
    *,
    args: Values | None = None,
    requires: Values | None = None,
    build: Values | None = None,
    pass_env: Values | None = None,
    runs: int | None = None,
    timeout: float | None = None,
    memory: str | int | None = None,
    fail_on: str | None = None,
    as_of: str | date | None = None,
) -> "Flags":
    """Check the keywords that a subject in case.toml has too, and return them as one record."""
    from compatlab.authoring.script import Flags  # slow to import

    return Flags(
        args=texts("args", args),
        requires=texts("requires", requires),
        build=texts("build", build),
        pass_env=variable_names(pass_env),
        runs=optional_count("runs", runs, 100),
        timeout=seconds("timeout", timeout),
        memory=optional_text("memory", memory),
        fail_on=optional_text("fail_on", fail_on),
        as_of=optional_text("as_of", as_of),
    )


def find_lab(lab: PathLike | None) -> Lab:
    return Lab.find(optional_path("lab", lab))


def open_store(store: PathLike | None, lab: PathLike | None = None) -> Store:
    """Return the store in that folder, or the lab's default store."""
    return Store(optional_path("store", store) or find_lab(lab).default_store)
