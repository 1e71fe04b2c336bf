"""A folder's content, described before anyone knows on which machine it will lie."""

import io
import os
import tarfile
from pathlib import Path
from typing import IO, NamedTuple

from compatlab.model.case import File


class Link(NamedTuple):
    target: str


Tree = dict[str, File | Link | Path]
"""By relative path. A `Path` stands for a file or a whole folder of this machine."""


def script(text: str) -> File:
    return File(text.encode(), executable=True)


def lay_out(tree: Tree, folder: Path) -> None:
    """Makes the tree on this machine, where a link serves for a `Path`."""
    for name, item in tree.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(item, File):
            path.write_bytes(item.content)
            path.chmod(0o755 if item.executable else 0o644)
        else:
            path.symlink_to(item.target if isinstance(item, Link) else item)


def pack(tree: Tree, file: IO[bytes]) -> None:
    """Writes a tar archive in the tree's order, and goes back to its start."""
    with tarfile.open(fileobj=file, mode="w") as archive:
        for name, item in tree.items():
            member = tarfile.TarInfo(name)
            if isinstance(item, File):
                member.size, member.mode = len(item.content), 0o755 if item.executable else 0o644
                archive.addfile(member, io.BytesIO(item.content))
            elif isinstance(item, Link):
                member.type, member.linkname = tarfile.SYMTYPE, item.target
                archive.addfile(member)
            else:
                archive.add(item, name, filter=_for_any_user)
    file.seek(0)


def _for_any_user(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
    if os.path.basename(member.name) == "__pycache__":
        return None
    mode = 0o755 if member.isdir() or member.mode & 0o100 else 0o644
    member.mode, member.uid, member.gid, member.uname, member.gname = mode, 0, 0, "", ""
    return member
