"""Helpers that all tests share."""

import os

import pytest


def need(present, what):
    """Skip for want of a system part, or fail where every part must be installed."""
    if present:
        return
    if os.environ.get("COMPATLAB_REQUIRE_ALL"):
        pytest.fail(f"needs {what}, and COMPATLAB_REQUIRE_ALL is set")
    pytest.skip(f"needs {what}")
