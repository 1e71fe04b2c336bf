"""Real parts for refrt's tests. The lab fetches them, and is imported late: it may be absent."""

import os
import shutil
from contextlib import closing
from functools import cache

from support import missing, need


@cache
def _context():
    from compatlab.packages.context import Context

    return Context()


def environment(python=None, cc=None, **needs):
    from compatlab.model.outcome import Blocked, Needs
    from compatlab.provision.provisioner import Provisioner

    with closing(Provisioner(_context())) as provisioner:
        tools = tuple(pair for pair in (("cc", cc), ("python", python)) if pair[1])
        prepared = provisioner.get(Needs(toolchains=tools, **needs))
    if isinstance(prepared, Blocked):
        assert prepared.reason, prepared.summary
        missing(prepared.summary)
    return prepared


def clang(version):
    """Its command line."""
    from compatlab.toolchains.cc import compiler

    need(shutil.which("ld"), "a linker")
    environment(cc=f"clang-{version}")
    return list(compiler(_context(), f"clang-{version}").command)


def need_cc():
    need(os.environ.get("CC") or shutil.which("cc"), "a C compiler")
