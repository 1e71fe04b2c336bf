"""Spreads a participant's cells over this machine's cores with pytest-xdist."""

import os
from pathlib import Path

import pytest

from compatlab import interrupts
from compatlab.errors import LabError
from compatlab.runner.runner import Participant
from compatlab.runner.schedulers.coordinator import Coordinator
from compatlab.runner.stopping import stop_children

# A cell needs none of these, and every worker would pay for them.
_UNUSED_PLUGINS = (
    *("terminal", "cacheprovider", "stepwise", "capture", "logging", "warnings", "faulthandler"),
    *("junitxml", "doctest", "pastebin", "unittest", "tmpdir", "legacypath", "monkeypatch"),
    *("recwarn", "setuponly", "setupplan", "unraisableexception", "threadexception", "subtests"),
)


class _Embedded(Coordinator):
    broke: str | None = None

    def pytest_keyboard_interrupt(self) -> None:
        interrupts.heard()
        stop_children()  # xdist would wait for each worker to finish its cell

    def pytest_internalerror(self, excinfo: pytest.ExceptionInfo[BaseException]) -> bool:
        self.broke = excinfo.exconly()
        return True


def spread(participant: Participant, jobs: int) -> None:
    """Returns when every pending cell has its result in the store."""
    for name in ("PYTEST_ADDOPTS", "PYTEST_PLUGINS"):  # the caller's own pytest settings
        os.environ.pop(name, None)
    coordinator = _Embedded()
    with coordinator.exchange as folder:
        source = Path(folder, "cells")
        source.touch()
        coordinator.offer(source, participant.pending)
        coordinator.hand_over(source, participant)
        arguments = [
            str(source),
            f"--rootdir={folder}",
            f"--confcutdir={folder}",
            f"--config-file={os.devnull}",
            "--noconftest",
            "--assert=plain",
            "--disable-plugin-autoload",
            *("-p", "xdist.plugin", "-p", "compatlab.pytest_plugin"),
            *(f"-pno:{name}" for name in _UNUSED_PLUGINS),
            f"--numprocesses={jobs}",
            "--maxschedchunk=1",
            f"--max-worker-restart={2 * len(participant.pending) + jobs}",
        ]
        status = pytest.main(arguments, plugins=[coordinator])
    if coordinator.fatal:
        raise LabError(coordinator.fatal)
    if status == pytest.ExitCode.INTERRUPTED or interrupts.unheard():
        raise KeyboardInterrupt
    if status not in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED):
        participant.progress.say(f"the workers broke off ({coordinator.broke or status})")
