"""The platforms. Each is a module here, and a line in `compatlab.axes.place.PLATFORMS`."""

from collections.abc import Callable
from importlib import import_module
from typing import NamedTuple, Protocol, cast

from compatlab.agent_client import Agent, Channel
from compatlab.model.availability import Finding
from compatlab.model.outcome import Environment, Needs
from compatlab.packages.context import Context

AgentOf = Callable[[str], Agent]
"""The calling thread's agent on a machine. It is started on first use, and closed for you."""


class Platform(Protocol):
    def prepare(self, context: Context, needs: Needs, agent_of: AgentOf) -> Environment:
        """Measures all that it returns. Raises `Unavailable` or `BuildFailed`."""

    def connect(self, context: Context, machine: str) -> Channel:
        """Starts `agent_command` on the machine that one of its environments names."""

    def findings(self, context: Context) -> list[Finding]: ...


class PlatformKind(NamedTuple):
    module: str
    argument: str = ""
    local: bool = True
    optional: bool = False


MACHINES = {
    "host": PlatformKind("local"),
    "qemu-aarch64": PlatformKind("qemu", "CPU", optional=True),
    "qemu-x86_64": PlatformKind("qemu", "CPU"),
    "android-aarch64": PlatformKind("qemu", "CPU", optional=True),
    "docker": PlatformKind("docker", "IMAGE", local=False),
    "ssh": PlatformKind("ssh", "HOST", local=False),
}


def of(value: str) -> PlatformKind:
    return MACHINES[value.partition(":")[0]]


def platform(value: str) -> Platform:
    return cast(Platform, import_module(f"{__name__}.{of(value).module}"))
