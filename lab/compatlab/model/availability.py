"""The ways in which provisioning fails through no fault of the lab."""

from collections.abc import Mapping
from http import HTTPStatus
from typing import Literal, NamedTuple

from compatlab.errors import LabError
from compatlab.model.cell import without_credentials
from compatlab.model.status import Reason


class Unavailable(Exception):
    """The environment cannot be had here."""

    def __init__(self, reason: Reason, summary: str, output: str = "") -> None:
        super().__init__(summary)
        self.reason = reason
        self.summary = summary
        self.output = output


class Lacking(Unavailable):
    """A build within a cell needs a library, a tool or a download that it cannot have."""


class NoWheel(Unavailable):
    """Some releases have no wheel for the cell, and the lab does not build them."""

    def __init__(
        self, names: tuple[str, ...], summary: str, output: str = "", *, has_source: bool = True
    ) -> None:
        super().__init__(Reason.NO_WHEEL, summary, output)
        self.names = names
        self.has_source = has_source


class Refused(LabError):
    """An index answered 401 or 403. Its cells are `error`, which no profile can allow."""

    def __init__(self, url: str, status: int) -> None:
        super().__init__(
            f"{without_credentials(url)} answered {status} {HTTPStatus(status).phrase}; "
            "check the credentials for that index"
        )


class Unsupported(Exception):
    """A package declares that it does not support the cell's interpreter."""


class BuildFailed(Exception):
    """A source build failed. That is a result: it may be the bug under test."""

    def __init__(self, output: str, measured: Mapping[str, str] | None = None) -> None:
        super().__init__("a source build failed")
        self.output = output
        self.measured = dict(measured or {})


class Capability(NamedTuple):
    """One line of `compatlab doctor`."""

    name: str
    state: Literal["present", "fetchable", "absent", "broken"]
    """`absent` only leaves some cells unavailable. `broken` keeps the lab from working."""
    detail: str
    remedy: str = ""
