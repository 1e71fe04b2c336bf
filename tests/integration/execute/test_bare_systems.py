"""The agent works with all that Android's C library and macOS lack taken away.

This is a stand-in on Linux: it shows that the agent calls none of these, not that a phone works.
"""

import sys

import pytest

from compatlab.agent_client import Agent, ProcessChannel, agent_command
from compatlab.model.case import File
from compatlab.model.outcome import Environment

TAKE_AWAY = """
import os, resource, select, signal, sys
for name in {names!r}.split():
    module, _, attribute = name.partition(".")
    if attribute:
        vars(sys.modules[module]).pop(attribute, None)
    else:
        sys.modules[module] = None
"""
NO_PROC = """
def deny(event, arguments):
    if event in ("open", "os.listdir", "os.scandir") and str(arguments[0]).startswith("/proc"):
        raise FileNotFoundError(arguments[0])
sys.addaudithook(deny)
exists, os.path.exists = os.path.exists, lambda path: not path.startswith("/proc") and exists(path)
"""
BIONIC = """os.confstr os.confstr_names os.posix_spawn os.posix_spawnp os.getloadavg os.lchmod
    os.link os.getlogin os.memfd_create os.pidfd_open _multiprocessing _posixshmem grp spwd crypt"""
MACOS = """os.sched_getaffinity os.sched_setaffinity os.pipe2 os.waitid os.pidfd_open os.eventfd
    os.memfd_create os.ST_NOEXEC os.O_PATH os.O_TMPFILE os.getxattr os.listxattr os.posix_fadvise
    os.setresuid os.fdatasync select.epoll signal.SIGRTMIN signal.SIGRTMAX signal.SIGPWR
    signal.sigtimedwait signal.sigwaitinfo resource.prlimit resource.RLIMIT_MSGQUEUE
    resource.RLIMIT_NICE resource.RLIMIT_RTPRIO resource.RLIMIT_RTTIME resource.RLIMIT_SIGPENDING
    ctypes"""
SYSTEMS = {
    "bionic": TAKE_AWAY.format(names=BIONIC),
    "macos": TAKE_AWAY.format(names=MACOS) + NO_PROC,  # ctypes stands for prctl
}


@pytest.mark.parametrize("system", SYSTEMS)
def test_every_request_is_served(system, tmp_path):
    *command, boot = agent_command(sys.executable)
    variables = {"PATH": "/usr/bin:/bin", "HOME": str(tmp_path)}
    agent = Agent(ProcessChannel([*command, SYSTEMS[system] + boot], variables))
    place = Environment(path=("/usr/bin", "/bin"), measured={}, identity="")
    try:
        assert agent.call("machine_info", "describe", True)["facts"]["arch"]
        assert agent.call("remote_cache", "open_cache").startswith(str(tmp_path))
        assert agent.conditions().processors >= 1
        attempt = agent.begin("s", {"data": File(b"it failed\n")})
        environ = attempt.environ(place, {})
        done = agent.run(attempt, ["cat", "data"], environ, timeout=60, watch=["i.* failed"])
        assert (done.exit_code, done.hits) == (0, {"i.* failed": "it failed"})
        hang = ["sh", "-c", "sleep 600 & sleep 600"]
        assert agent.run(attempt, hang, environ, timeout=0.3).stopped == "time"
        assert agent.run(attempt, ["sh", "-c", "kill 0"], environ, timeout=60).signal == "SIGTERM"
        assert agent.end([str(tmp_path)])[str(tmp_path)] != "unreadable"
    finally:
        errors = agent.close()
    assert errors == ""
