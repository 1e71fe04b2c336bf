"""Helpers that all tests share."""

import os
import platform

import pytest


def need(present, what):
    """Skip for want of a system part, or fail where every part must be installed."""
    if present:
        return
    if os.environ.get("COMPATLAB_REQUIRE_ALL"):
        pytest.fail(f"needs {what}, and COMPATLAB_REQUIRE_ALL is set")
    pytest.skip(f"needs {what}")


def missing(what):
    """Off x86-64, a mirror of conda-forge may lack a release that the system lacks too."""
    if platform.machine() != "x86_64":
        pytest.skip(f"needs {what}")
    need(False, what)
