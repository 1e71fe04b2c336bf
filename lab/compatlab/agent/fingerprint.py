"""Fingerprints a shared folder, to tell whether anything has written to it."""

from __future__ import annotations

import binascii
import os


def fingerprint(root: str, *, hardlinked: bool = False) -> str:
    """Return a hash of the names, sizes and change times in a folder.

    No content is read, since a script cannot set the kernel's change time back.
    Bytecode is left out, since Python writes it as it goes, and so is the time of Julia's
    compiled modules, which it touches on loading them. `hardlinked` leaves change times and
    folder times out, for files that gain links from other folders, as those of a conda prefix do.
    """
    hardlinked = hardlinked or os.path.isdir(os.path.join(root, "conda-meta"))
    checksum = count = 0
    pending = [root]
    while pending:
        folder = pending.pop()
        bytecode = folder.endswith("__pycache__")
        try:
            with os.scandir(folder) as entries:
                for entry in entries:
                    if bytecode and ".pyc" in entry.name:
                        continue
                    is_folder = entry.is_dir(follow_symlinks=False)
                    if is_folder:
                        pending.append(entry.path)
                        if hardlinked or entry.name == "__pycache__":
                            continue
                    status = entry.stat(follow_symlinks=False)
                    time = status.st_mtime_ns if hardlinked else status.st_ctime_ns
                    time *= not entry.name.endswith(".ji")
                    line = f"{entry.path} {status.st_mode} {status.st_size} {time}"
                    checksum += binascii.crc32(os.fsencode(line))
                    count += 1
        except OSError:
            return "unreadable"
    return f"{count}-{checksum:x}"


def make_room_for_bytecode(root: str) -> None:
    """Makes every `__pycache__` now, so that no folder changes when Python first imports."""
    for folder, _, names in os.walk(root):
        if any(name.endswith(".py") for name in names):
            os.makedirs(os.path.join(folder, "__pycache__"), exist_ok=True)
