"""The platforms. Each is a module here, and a line in `compatlab.axes.place.PLATFORMS`."""

from collections.abc import Callable
from importlib import import_module
from typing import Protocol, cast

from compatlab.agent_client import Agent, Channel
from compatlab.axes.place import platform_kind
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


def platform(value: str) -> Platform:
    return cast(Platform, import_module(f"{__name__}.{platform_kind(value).module}"))
