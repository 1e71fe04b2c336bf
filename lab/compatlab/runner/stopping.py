"""Ending a run early, so that nothing of it keeps running."""

import contextlib
import os
import threading
import time


def stop_children() -> None:
    """Kills this process's workers and installers, and waits until their cells are gone.

    Agents, which have sessions of their own, are not killed: each ends its cell and removes its
    folders as soon as its worker is gone. Close this process's own agents first.
    """
    import psutil  # only an interrupted run needs it

    others = []
    for child in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.Error, OSError):
            if os.getsid(child.pid) == os.getsid(0):
                child.kill()
            else:
                others.append(child)

    def running(process: psutil.Process) -> bool:
        with contextlib.suppress(psutil.Error):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        return False

    deadline = time.monotonic() + 3
    while any(map(running, others)) and time.monotonic() < deadline:
        time.sleep(0.01)


def die_with(parent: int) -> None:
    """Ends this worker when its parent is killed. Left alone, it would work through its queue."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.1)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
