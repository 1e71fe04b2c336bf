"""What happened in a cell, how that compares with what was expected, and what it ran on."""

from enum import StrEnum


class Status(StrEnum):
    PASS = "pass"
    FAIL = "fail"
    CRASH = "crash"
    TIMEOUT = "timeout"
    FLAKY = "flaky"
    UNSUPPORTED = "unsupported"
    UNAVAILABLE = "unavailable"
    ERROR = "error"
    MISSING = "missing"


FAILING = frozenset({Status.FAIL, Status.CRASH, Status.TIMEOUT, Status.FLAKY})
RAN = FAILING | {Status.PASS}
CONCLUSIVE = RAN | {Status.UNSUPPORTED}
"""The statuses that say something about the subject. The others speak only of the lab."""


class Verdict(StrEnum):
    EXPECTED = "expected"
    UNEXPECTED = "unexpected"
    CHANGED = "changed"
    FIXED = "fixed"
    UNKNOWN = "unknown"


SURPRISES = frozenset({Verdict.UNEXPECTED, Verdict.CHANGED, Verdict.FIXED})


class Reason(StrEnum):
    """Why a cell is unavailable."""

    NO_RELEASE = "no-release"
    NO_WHEEL = "no-wheel"
    CONFLICT = "conflict"
    NETWORK = "network"
    NO_TOOL = "no-tool"
    NO_HARDWARE = "no-hardware"


class Evidence(StrEnum):
    """What a cell ran on, strongest first."""

    NATIVE = "native"
    CONTAINER = "container"
    VIRTUAL_GPU = "virtual-gpu"
    SOFTWARE_GPU = "software-gpu"
    EMULATED = "emulated"
    COMPILE_ONLY = "compile-only"
    REPORTED = "reported"
    """Someone else ran it, through a bundle."""


def weakest(*evidence: Evidence) -> Evidence:
    return max(evidence, key=list(Evidence).index)
