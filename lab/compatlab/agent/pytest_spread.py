"""Spreads the rest of a slow suite over pytest-xdist's workers, if its project asks for xdist.

`Pause` stops a plain run once it proves slow. The lab then starts pytest with `Controller`. Each
worker loads this module as a plugin and writes to the journal itself. It has to work on Python 3.8.

PYTEST_DONT_REWRITE
"""

from __future__ import annotations

import importlib.util
import os
from collections.abc import Iterator
from time import monotonic
from typing import Any

import pytest

_SAMPLE_SECONDS = 1.0
"""How long tests run before their pace is judged."""
_WORTH_SECONDS = 4.0
"""What the rest must take at that pace, beyond the time that further processes need to start."""


class Pause:
    """Ends the session after a test, once those that are left are worth spreading."""

    def __init__(self, journal: Any) -> None:
        self._journal, self._created = journal, monotonic()
        self._began, self._done = 0.0, 0

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtestloop(self) -> Iterator[None]:
        self._began = monotonic()
        yield

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(self, item: Any, call: Any) -> Iterator[None]:
        """Decide before the tear-down, which then includes the session's fixtures."""
        yield
        self._done += call.when == "setup"
        session, spent = item.session, monotonic() - self._began
        if self._journal.may_spread and call.when == "call" and spent > _SAMPLE_SECONDS:
            left, start_up = len(session.items) - self._done, self._began - self._created
            is_slow = left * spent / max(self._done, 1) > _WORTH_SECONDS + 6 * start_up
            if is_slow and left > 1 and not (session.shouldstop or session.shouldfail):
                session.shouldstop = "the other tests run on several cores"
                self._journal.add("paused")


class Controller:
    """Starts the workers, and watches how they end, which xdist itself does not."""

    def __init__(self, workers: int) -> None:
        self._workers = workers
        self._processes: list[Any] = []

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_load_initial_conftests(self, early_config: Any) -> Iterator[None]:
        early_config.known_args_namespace.cov_fail_under = 0  # as in a plain run
        yield

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_cmdline_main(self, config: Any) -> Iterator[None]:
        option = config.option
        if isinstance(option.numprocesses, int):
            self._workers = min(self._workers, option.numprocesses)
        option.numprocesses, option.tx, option.maxworkerrestart = self._workers, [], "0"
        option.dist = "load" if option.dist in ("no", "each") else option.dist
        option.maxfail, option.usepdb = 0, False
        yield

    def pytest_configure_node(self, node: Any) -> None:
        self._processes.append(node.gateway._io.popen)

    def ended_well(self) -> bool:
        return bool(self._processes) and all(each.poll() == 0 for each in self._processes)


class _Worker:
    """Reports a session that a plugin or a conftest failed, although no test did."""

    def __init__(self, journal: Any) -> None:
        self._journal = journal
        self._session: Any = None

    def pytest_sessionstart(self, session: Any) -> None:
        self._session = session

    def pytest_unconfigure(self) -> None:
        if self._session.exitstatus and not self._session.testsfailed:
            self._journal.add("discard")


def pytest_addoption(pluginmanager: Any) -> None:
    """Set a worker up as the cell's script does a plain run. It is the first hook to be called."""
    if "PYTEST_XDIST_WORKER" in os.environ:
        spec: Any = importlib.util.spec_from_file_location("script", ".compatlab-pytest.py")
        script = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(script)
        script.prepare()
        journal = __import__("_compatlab_journal").Journal([])
        pluginmanager.register(journal)
        pluginmanager.register(_Worker(journal))
