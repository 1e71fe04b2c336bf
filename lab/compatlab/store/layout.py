"""Where things lie in a store, and how a file gets there whole or not at all."""

import os
from pathlib import Path

from compatlab.config.lab import HIDDEN_STORE

RUNS = "runs"
CASES = "snapshots"
LOGS = "logs"
RECORDED = "recorded"
"""A store within the store, for runs that are kept in version control."""


def create(root: Path) -> None:
    """Starts a project's hidden store with a file that keeps it out of git."""
    if root.name == HIDDEN_STORE and not root.exists():
        write_whole(root / ".gitignore", b"*\n")


def log_path(root: Path, name: str) -> Path:
    return root / LOGS / name[:2] / f"{name}.txt"


def case_path(root: Path, name: str) -> Path:
    return root / CASES / f"{name}.json"


def write_whole(path: Path, content: bytes) -> None:
    """Writes through a hidden temporary name, so that no reader sees half a file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{os.urandom(6).hex()}.partial")
    try:
        partial.write_bytes(content)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def keep(path: Path, content: bytes) -> None:
    """Writes a file that is named after its content, unless it is there and undamaged."""
    try:
        if path.read_bytes() == content:
            return
    except FileNotFoundError:
        pass
    write_whole(path, content)
