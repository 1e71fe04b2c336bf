"""Another machine, through the user's own OpenSSH client. It needs only sshd and Python."""

import base64
import contextlib
import os
import posixpath
import random
import re
import shlex
import tempfile
import threading
import time
from functools import partial

import msgspec

from compatlab import host as this_machine
from compatlab.agent_client import Agent, AgentLost, Channel, ProcessChannel, agent_command
from compatlab.machines import AgentOf
from compatlab.machines.remote import UNFIT_PYTHON, Delivered, Parcel, Site, Survey, prepare_on
from compatlab.machines.tree import pack
from compatlab.model.availability import Finding, Unavailable
from compatlab.model.outcome import Environment, Needs
from compatlab.model.status import Evidence, Reason
from compatlab.packages.context import Context

_PYTHONS = ("python3", "python", "/opt/homebrew/bin/python3", "/usr/local/bin/python3")
_OPTIONS = (
    "BatchMode=yes",  # no prompt, so an unknown host key is refused
    *("ConnectTimeout=20", "ServerAliveInterval=10", "ServerAliveCountMax=3"),
    *("ForwardAgent=no", "ForwardX11=no", "ClearAllForwardings=yes"),  # nothing of the user's
    *("RequestTTY=no", "RemoteCommand=none", "Compression=yes"),
    "ControlMaster=no",  # the user's master serves, but one of ours would end others' sessions
    "LogLevel=INFO",  # at which its last line says what went wrong
)
_NO_PYTHON = re.compile(
    r"python3?\b.*(not found|No such file)|(not found|no such file|Unknown command).*python"
    rf"|xcode-select|xcrun: |{UNFIT_PYTHON}"
)
_PIECE = 1 << 20
_LOGINS = threading.Semaphore(4)
"""By default sshd starts to drop connections once ten are logging in (its MaxStartups)."""
_DROPPED = re.compile(r"(kex|ssh)_exchange_identification|MaxStartups")
_TRIES = 6
_LOGIN_SECONDS = 60


def prepare(context: Context, needs: Needs, agent_of: AgentOf) -> Environment:
    name = needs.platform
    machine, survey = context.once(("reach", name), lambda: _reach(name, agent_of))

    def deliver(parcel: Parcel) -> Delivered:
        work = partial(_deliver, context, name, parcel, needs.private)
        key = ("deliver", machine, parcel.key, needs.private)
        return context.once(key, lambda: work(agent_of(machine)))

    site = Site(name, machine, survey, survey.variables, deliver, Evidence.NATIVE, {})
    return prepare_on(context, site, needs, agent_of)


def connect(context: Context, machine: str) -> Channel:
    """Logs in, again if a busy sshd drops the connection, and starts an agent.

    The login shell there sees one fixed command. All that varies follows as data.
    """
    host, python = machine.removeprefix("ssh:").split(" ")
    client = this_machine.which("ssh")
    if client is None:
        raise Unavailable(Reason.NO_TOOL, "OpenSSH's client, ssh, is not installed")
    options = [f"-o{option}" for option in _OPTIONS]
    command = [client, *options, "--", host, f"echo; {shlex.join(agent_command(python))}"]
    for attempt in range(1, _TRIES + 1):
        with _LOGINS:
            channel = ProcessChannel(command)
            with contextlib.suppress(TimeoutError):
                if channel.receive(_LOGIN_SECONDS):  # the empty line says that the login is over
                    return channel
        said = channel.close().strip()
        if attempt == _TRIES or not _DROPPED.search(said):
            break
        time.sleep(random.uniform(0.2, 0.6) * attempt)
    raise AgentLost(f"ssh:{host}", said.rpartition("\n")[2] or "it did not answer in time")


def findings(context: Context) -> list[Finding]:
    if client := this_machine.which("ssh"):
        return [Finding("ssh:HOST", "present", f"through {client}")]
    return [Finding("ssh:HOST", "absent", "no ssh client", "install openssh-client")]


def _reach(name: str, agent_of: AgentOf) -> tuple[str, Survey]:
    """A machine that never answered is unavailable. Only one that is lost later is an error."""
    said = []
    for python in _PYTHONS:
        machine = f"{name} {python}"
        try:
            agent = agent_of(machine)
        except AgentLost as error:
            said.append(error.cause)
            if _NO_PYTHON.search(error.cause):
                continue
            raise Unavailable(Reason.NETWORK, f"cannot reach {name}: {error.cause}") from None
        return machine, msgspec.convert(agent.call("machine_info", "survey", True), Survey)
    summary = f"{name} has no Python 3.9 or later as python3 or python on its PATH"
    raise Unavailable(Reason.NO_TOOL, summary, "\n".join(said))


def _deliver(
    context: Context, name: str, parcel: Parcel, private: str | None, agent: Agent
) -> Delivered:
    if private:  # among the agent's own folders, which go when it does
        shelf = f"{posixpath.dirname(agent.begin().root)}/{private}"
        agent.end()
    else:
        shelf = agent.call("remote_cache", "open_shelf")
    slot = f"{shelf}/{parcel.key}"
    if present := agent.call("remote_cache", "find", slot):
        return Delivered(*present)
    folder = f"{slot}/{os.urandom(4).hex()}"
    with context.announce(f"sending {parcel.label} to {name}"), tempfile.TemporaryFile() as archive:
        pack(parcel.tree(folder), archive)
        while piece := archive.read(_PIECE):
            agent.call("remote_cache", "append", folder, base64.b64encode(piece).decode())
        return Delivered(folder, agent.call("remote_cache", "unpack", folder))
