"""Real parts for refrt's tests. The lab fetches them, and is imported late: it may be absent."""

import os
import shutil
from contextlib import closing
from functools import cache

from support import missing, need


@cache
def _services():
    from compatlab.packages.services import Services

    return Services()


def environment(python=None, cc=None, **needs):
    from compatlab.model.outcome import Blocked, Needs
    from compatlab.provision.provisioner import Provisioner

    with closing(Provisioner(_services())) as provisioner:
        tools = tuple(pair for pair in (("cc", cc), ("python", python)) if pair[1])
        prepared = provisioner.get(Needs(toolchains=tools, **needs))
    if isinstance(prepared, Blocked):
        assert prepared.reason, prepared.summary
        missing(prepared.summary)
    return prepared


def clang(version):
    """Its command line."""
    from compatlab.machines.local import HostSite
    from compatlab.toolchains.cc.compilers import find

    need(shutil.which("ld"), "a linker")
    environment(cc=f"clang-{version}")
    return list(find(HostSite(_services()), f"clang-{version}").command)


def need_cc():
    need(os.environ.get("CC") or shutil.which("cc"), "a C compiler")
