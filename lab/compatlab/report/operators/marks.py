"""How a check's status and its cell are written, the same in every table."""

from compatlab.model.operators import Accuracy, OpCheck
from compatlab.model.result import Result
from compatlab.operators.libraries import version_of
from compatlab.operators.table import OPERATORS, TYPES

MARKS = {
    Accuracy.EXACT: "✓",
    Accuracy.CLOSE: "≈",
    Accuracy.INACCURATE: "~",
    Accuracy.WRONG: "✗",
    Accuracy.ERROR: "!",
    Accuracy.UNSUPPORTED: "–",
}
ROWS = [*(name for name in OPERATORS if name != "cast"), *(f"cast to {each}" for each in TYPES)]
"""Every row of a table, in order. A cast's column is its source."""


def row_of(check: OpCheck) -> str:
    return f"cast to {check.types[1]}" if check.op == "cast" else check.op


def checks_in(result: Result) -> tuple[OpCheck, ...]:
    return result.ops or ()


def release_of(result: Result) -> str:
    """Return the library's release. An adapter's is that of its one package axis."""
    varied = [result.measured.get(axis, "") for axis in result.axes if axis.startswith("pkg.")]
    return version_of(result.subject, result.measured) or (varied[0] if len(varied) == 1 else "")


def settings_of(result: Result) -> list[str]:
    """Return what tells a cell from others with its library, release and device."""
    release = release_of(result)
    values = {axis: result.measured.get(axis, value) for axis, value in result.axes.items()}
    return [
        value if axis == "cc" else f"{axis}={value}"
        for axis, value in values.items()
        if axis != "device" and not (axis.startswith(("pkg.", "crate.")) and value == release)
    ]


def device_of(result: Result) -> str:
    return result.measured.get("device.computed") or result.axes.get("device", "cpu")


def label_of(result: Result) -> str:
    """Return a cell in words, such as `tinygrad 0.14.0 on cpu, clang-19.1.7`."""
    library = f"{result.subject} {release_of(result)}".strip()
    return ", ".join([f"{library} on {device_of(result)}", *settings_of(result)])
