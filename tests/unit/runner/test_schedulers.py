"""What every local scheduler promises, and the stopping of owned processes."""

import os
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from compatlab import events, processes
from compatlab.errors import LabError
from compatlab.packages.services import Services, Settings
from compatlab.runner.pool import Pool
from compatlab.runner.worker import WorkerSettings
from labs import processes_with, wait_until
from plans import plan_of

PARENT = "ps -o ppid= -p"
VICTIMS = {False: "$PPID", True: f"$({PARENT} $({PARENT} $PPID))"}
"""Without xdist the cell's agent, and with it the agent's xdist worker."""


def delivered(plan, **options):
    """Each result with the thread that got it, in the order of the cells."""
    settings = WorkerSettings(run="r", host="h", settings=Settings())
    pool, seen = Pool(Services(), settings, events.ignore, jobs=2, **options), []
    try:
        pool.run(plan, plan.cells, lambda each: seen.append((each, threading.current_thread())))
    finally:
        pool.close()
    assert {thread for _, thread in seen} == {threading.current_thread()}
    return sorted((each for each, _ in seen), key=lambda each: each.result.cell)


@pytest.mark.slow
@pytest.mark.parametrize("xdist", [False, True])
def test_each_cell_is_delivered_once_with_its_log_and_a_death_costs_one_more_try(tmp_path, xdist):
    script = f"""
        echo >> {tmp_path}/$N; echo "ran $N"
        if test $N = always -o $N$(grep -c '' {tmp_path}/$N) = once1; then
            kill -9 {VICTIMS[xdist]}; sleep 600
        fi
    """
    results = delivered(plan_of(script, "always", "never", "once"), xdist=xdist)
    assert [each.result.status for each in results] == ["error", "pass", "pass"]
    assert list(results[1].logs.values()) == ["ran never\n"]
    tries = {path.name: len(path.read_text()) for path in tmp_path.iterdir()}
    assert tries == {"always": 2, "never": 1, "once": 2}


def test_an_owner_stops_its_process_trees_and_no_others():
    token, children = os.urandom(8).hex(), processes.Children()
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as other, children.active():
        with ThreadPoolExecutor(1, initializer=processes.same_owner()) as pool:
            command = ["sh", "-c", "sleep 600 & wait"]
            running = pool.submit(processes.run, command, env=os.environ | {"MARK": token})
            wait_until(lambda: len(processes_with(token)) == 2)
            children.stop()
            assert isinstance(running.exception(), LabError)
        wait_until(lambda: not processes_with(token))
        assert other.poll() is None
        with pytest.raises(LabError, match="stopped"):
            processes.run(["true"])
    assert processes.run(["cat"], input=b"x", capture_output=True).stdout == b"x"
