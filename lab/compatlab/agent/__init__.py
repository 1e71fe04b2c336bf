"""The lab's end of the line to an agent, which starts processes on some machine.

Every platform runs its cells through the same agent (`compatlab.incell.agent`), so the rules on
isolation, limits and output are written once. A platform only provides the `Channel`.
"""

from compatlab.agent.channel import Channel, ProcessChannel
from compatlab.agent.client import (
    Agent,
    AgentLost,
    Attempt,
    Unstartable,
    agent_command,
    startup_files,
)

__all__ = [
    "Agent",
    "AgentLost",
    "Attempt",
    "Channel",
    "ProcessChannel",
    "Unstartable",
    "agent_command",
    "startup_files",
]
