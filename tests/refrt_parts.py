"""Real parts for refrt's tests, fetched by the lab. It is imported late: GPU machines lack it."""

import os
import shutil
from functools import cache

from support import need


@cache
def _provisioner():
    from compatlab.provision.context import Context
    from compatlab.provision.provisioner import Provisioner

    return Provisioner(Context())


def environment(**needs):
    from compatlab.model.outcome import Blocked, Needs

    prepared = _provisioner().get(Needs(**needs))
    _provisioner().close()
    if isinstance(prepared, Blocked):
        assert prepared.reason, prepared.summary
        need(False, prepared.summary)
    return prepared


def clang(version):
    """Its command line."""
    from compatlab.provision.compilers import compiler

    need(shutil.which("ld"), "a linker")
    environment(cc=f"clang-{version}")
    return list(compiler(_provisioner().context, f"clang-{version}").command)


def need_cc():
    need(os.environ.get("CC") or shutil.which("cc"), "a C compiler")
