"""A line of `compatlab doctor`."""

from typing import Literal, NamedTuple


class Finding(NamedTuple):
    name: str
    state: Literal["present", "fetchable", "absent", "broken"]
    """`absent` only leaves some cells unavailable. `broken` keeps the lab from working."""
    detail: str
    mend: str = ""
