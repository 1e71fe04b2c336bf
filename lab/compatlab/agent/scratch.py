"""Creates and removes the fresh folders of each attempt."""

from __future__ import annotations

import contextlib
import os
import shutil
import subprocess
import tempfile
from stat import S_ISDIR

FOLDERS = {
    "HOME": "home",
    "TMPDIR": "tmp",
    "XDG_RUNTIME_DIR": "run",
    "XDG_CACHE_HOME": "home/.cache",
    "XDG_CONFIG_HOME": "home/.config",
    "XDG_DATA_HOME": "home/.data",
    "XDG_STATE_HOME": "home/.state",
    "PWD": "work",
}

_LONGEST_SCRATCH = 60
"""A socket's path may have 103 bytes. Of those, multiprocessing adds 32 and an attempt 11."""


def new_scratch() -> tuple[str, str]:
    """Makes the agent's folder. Returns its path, and one that is short enough for sockets.

    Some machines have no /tmp. The last resort of `tempfile` is the working folder.
    """
    scratch = os.path.realpath(tempfile.mkdtemp(prefix="compatlab-"))
    if len(os.fsencode(scratch)) > _LONGEST_SCRATCH:
        with contextlib.suppress(OSError):
            link = f"/tmp/compatlab-{os.urandom(6).hex()}"
            os.symlink(scratch, link)
            return scratch, link
    return scratch, scratch


def remove_scratch(scratch: str, short: str) -> None:
    remove(scratch)
    if short != scratch:
        with contextlib.suppress(OSError):
            os.unlink(short)


def create(root: str, files: dict[str, tuple[bytes, bool]]) -> dict[str, str]:
    """Makes the folders, copies a case's files in, and returns the variables that name them."""
    os.makedirs(root, 0o700)
    variables = {name: f"{root}/{folder}" for name, folder in FOLDERS.items()}
    for folder in variables.values():
        os.mkdir(folder, 0o700)
    for name, (content, executable) in files.items():
        path = f"{variables['PWD']}/{name}"
        if "/" in name:
            os.makedirs(os.path.dirname(path), exist_ok=True)
        mode = 0o755 if executable else 0o644
        with open(os.open(path, os.O_WRONLY | os.O_CREAT, mode), "wb") as file:
            file.write(content)
    return variables


def clear(root: str) -> list[str]:
    """Removes every file of an attempt. Returns any empty folders that remain, innermost first.

    Removing those may wait for the disk, so it is left for a moment when the agent is idle.
    """
    folders = [*(f"{root}/{folder}" for folder in reversed(FOLDERS.values())), root]
    with contextlib.suppress(OSError):
        if all(S_ISDIR(os.lstat(folder).st_mode) for folder in folders):
            for name in os.listdir(f"{root}/work"):
                os.unlink(f"{root}/work/{name}")
            if sum(len(os.listdir(folder)) for folder in folders) == len(FOLDERS):
                return folders
    remove(root)
    return []


def remove(root: str) -> None:
    """Removes a tree, also where a script has taken permissions away."""
    try:
        shutil.rmtree(root, ignore_errors=True)
        pending = [root] if os.path.lexists(root) and not os.path.islink(root) else []
        for folder in pending:
            with contextlib.suppress(OSError):
                os.chmod(folder, 0o700)
                with os.scandir(folder) as entries:
                    pending += [e.path for e in entries if e.is_dir(follow_symlinks=False)]
        if pending:
            shutil.rmtree(root, ignore_errors=True)
    except RecursionError:  # these two walk a tree of any depth
        for command in (["chmod", "-R", "u+rwX"], ["rm", "-rf"]):
            with contextlib.suppress(OSError):
                subprocess.run([*command, root], stdin=subprocess.DEVNULL, capture_output=True)


def is_noexec(folder: str) -> bool:
    """Whether programs in a folder cannot be started. Only Linux tells."""
    try:
        return bool(os.statvfs(folder).f_flag & getattr(os, "ST_NOEXEC", 0))
    except OSError:
        return False


def is_full(root: str, output: str) -> bool:
    """A program that ran out of room may have removed its files since, but then it says so."""
    try:
        disk = os.statvfs(root)
    except OSError:
        return False
    room, files = (2 << 30, 10_000) if "No space left on device" in output else (256 << 10, 1)
    no_room = disk.f_blocks > 0 and disk.f_bavail * disk.f_frsize < room
    return no_room or (disk.f_files > 0 and disk.f_favail < files)
