"""What one check of `compatlab ops` found: one operator, in one type, in one cell."""

from enum import StrEnum

from msgspec import Struct


class Accuracy(StrEnum):
    EXACT = "exact"
    CLOSE = "close"
    INACCURATE = "inaccurate"
    WRONG = "wrong"
    ERROR = "error"
    UNSUPPORTED = "unsupported"


FAILING_CHECK = frozenset({Accuracy.WRONG, Accuracy.ERROR})


class OpCheck(Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    op: str
    """The array API's name, or `cast`."""
    types: tuple[str, ...]
    """The operands' type. A cast has its source and its target."""
    status: Accuracy
    max_ulp: float | None
    """The largest finite error, in units of the last place. None if no values came back."""
    input: str | None
    """The simplest input that has this status. None, as `got` and `want` are, if it is exact."""
    got: str | None
    want: str | None
    reason: str = ""
    """The rule that was broken, the limit that was passed, or what the library said."""
    extent: str = ""
    """How many results are wrong, in words. It tells one fault from a worse one."""
    open: tuple[str, ...] = ()
    """What the library does where the standards allow several answers."""
    plot: str = ""
    """The largest error in each range of inputs; see `operators.plots`."""
    code: str = ""
    """The expression that the library was given."""
    call: int | None = None
    element: int | None = None
    """With `call`, where `input` lies among the check's inputs."""
    place: str = ""
    """That place in words, unless the input may be at fault wherever it lies."""

    @property
    def id(self) -> str:
        return check_id(self.op, self.types)

    @property
    def finding(self) -> str:
        """The one line that says what is amiss."""
        if self.got is None:
            return self.reason
        where = f" as {self.place}" if self.place else ""
        return f"{self.op}({self.input}){where} is {self.got}, not {self.want}"


class Dialect(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """How a cell's library is called, as templates for the script that repeats a check."""

    language: str = "python"
    setup: str = ""
    arrays: dict[str, str] = {}
    """For each type, the source of an array of `{values}`, or of `{data}` and `{shape}`."""
    shows: dict[str, str] = {}
    """For each type, the source of the flat elements of `result`."""
    whole_axis: int | None = 0
    """The `axis` with which a vector is reduced."""


class OpsOutcome(Struct, frozen=True, kw_only=True):
    """What a cell's checks showed, beside which of them passed."""

    checks: tuple[OpCheck, ...] = ()
    dialect: Dialect | None = None
    device: str | None = None
    """The device that computed, in the library's own words. None if its adapter cannot say."""
    declined: str | None = None
    """Why no check ran, if the library cannot use the cell's device."""


def check_id(op: str, types: tuple[str, ...]) -> str:
    """Return the id that a check has as a test of its suite, such as `ops::cast[bf16-f16]`."""
    return f"ops::{op}[{'-'.join(types)}]"
