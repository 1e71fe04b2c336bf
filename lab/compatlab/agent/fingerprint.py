"""Fingerprints a shared folder, to tell whether anything has written to it."""

from __future__ import annotations

import binascii
import os

LINKS = ".links"
"""The ending of a file beside a folder that has links into `compatlab.cache.pool`."""


def fingerprint(root: str, *, hardlinked: bool = False) -> str:
    """Return a hash of the names, sizes and change times in a folder.

    No content is read, since a script cannot set the kernel's change time back.
    Bytecode is left out, since Python writes it as it goes, and so is the time of Julia's
    compiled modules, which it touches on loading them. `hardlinked` leaves change times and
    folder times out, for files that gain links from other folders, as those of a conda prefix do.

    The change times of files from the pool come apart, after a `+`, for the pool to explain.
    """
    hardlinked = hardlinked or os.path.isdir(os.path.join(root, "conda-meta"))
    pooled = os.path.exists(root + LINKS)
    checksum = count = changes = 0
    pending = [root]
    while pending:
        folder = pending.pop()
        bytecode = folder.endswith("__pycache__")
        try:
            with os.scandir(folder) as entries:
                for entry in entries:
                    if bytecode and ".pyc" in entry.name and not (pooled and _is_spoiled(entry)):
                        continue
                    is_folder = entry.is_dir(follow_symlinks=False)
                    if is_folder:
                        pending.append(entry.path)
                        if hardlinked or entry.name == "__pycache__":
                            continue
                    status = entry.stat(follow_symlinks=False)
                    time = status.st_mtime_ns if hardlinked else status.st_ctime_ns
                    if pooled and not is_folder and status.st_nlink > 1:
                        changes += time
                        time = status.st_mtime_ns + status.st_ino
                    time *= not entry.name.endswith(".ji")
                    line = f"{entry.path} {status.st_mode} {status.st_size} {time}"
                    checksum += binascii.crc32(os.fsencode(line))
                    count += 1
        except OSError:
            return "unreadable"
    return f"{count}-{checksum:x}" + f"+{changes:x}" * pooled


def _is_spoiled(bytecode: os.DirEntry[str]) -> bool:
    """Whether it has the mode of shared bytecode, but not the time that `startup` gives that."""
    try:
        status = bytecode.stat(follow_symlinks=False)
    except OSError:
        return False
    return status.st_mode & 0o777 == 0o744 and status.st_mtime != 1e9


def make_room_for_bytecode(root: str) -> None:
    """Makes every `__pycache__` now, so that no folder changes when Python first imports."""
    for folder, _, names in os.walk(root):
        if any(name.endswith(".py") for name in names):
            os.makedirs(os.path.join(folder, "__pycache__"), exist_ok=True)
