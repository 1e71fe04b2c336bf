"""The pytest process of `xdist`: reads a job, and writes each result as a line of JSON."""

import os
import sys
from pathlib import Path

import msgspec
import pytest

from compatlab import processes
from compatlab.runner.schedulers import pytest_items
from compatlab.runner.worker import Job

# A cell needs none of these, and every worker would pay for them.
_UNUSED_PLUGINS = (
    *("terminal", "cacheprovider", "stepwise", "capture", "logging", "warnings", "faulthandler"),
    *("junitxml", "doctest", "pastebin", "unittest", "tmpdir", "legacypath", "monkeypatch"),
    *("recwarn", "setuponly", "setupplan", "unraisableexception", "threadexception", "subtests"),
)


class _Results:
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        for judged in pytest_items.results_in(report):
            sys.stdout.buffer.write(msgspec.json.encode(judged) + b"\n")
            sys.stdout.buffer.flush()

    def pytest_internalerror(self, excinfo: pytest.ExceptionInfo[BaseException]) -> bool:
        print(excinfo.exconly(), file=sys.stderr)
        return True


def _main(parent: str, folder: str, jobs: str) -> int:
    processes.exit_with_parent(int(parent))
    job = msgspec.json.decode(sys.stdin.buffer.read(), type=Job)
    source = Path(folder, "cells")
    source.touch()
    exchange = pytest_items.Exchange(Path(folder), confirms=False)
    exchange.offer(source, job.plan.cells)
    exchange.hand_over(source, job)
    arguments = [
        str(source),
        f"--rootdir={folder}",
        f"--confcutdir={folder}",
        f"--config-file={os.devnull}",
        "--noconftest",
        "--assert=plain",
        "--disable-plugin-autoload",
        *("-p", "xdist.plugin", "-p", pytest_items.__name__),
        *(f"-pno:{name}" for name in _UNUSED_PLUGINS),
        f"--numprocesses={jobs}",
        "--maxschedchunk=1",
        f"--max-worker-restart={len(job.plan.cells) + int(jobs)}",
    ]
    status = pytest.main(arguments, plugins=[exchange, _Results()])
    return 0 if status == pytest.ExitCode.TESTS_FAILED else status


if __name__ == "__main__":
    sys.exit(_main(*sys.argv[1:]))
