"""The ways in which provisioning fails through no fault of the lab."""

from collections.abc import Mapping

from compatlab.model.status import Reason


class Unavailable(Exception):
    """The environment cannot be had here."""

    def __init__(self, reason: Reason, summary: str, output: str = "") -> None:
        super().__init__(summary)
        self.reason = reason
        self.summary = summary
        self.output = output


class Unsupported(Exception):
    """A package declares that it does not support the cell's interpreter."""


class BuildFailed(Exception):
    """A source build failed. That is a result: it may be the bug under test."""

    def __init__(self, output: str, measured: Mapping[str, str] | None = None) -> None:
        super().__init__("a source build failed")
        self.output = output
        self.measured = dict(measured or {})
