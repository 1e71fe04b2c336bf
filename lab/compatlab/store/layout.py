"""The paths of a store's files."""

import gzip
import zlib
from pathlib import Path

from compatlab.config.lab import HIDDEN_STORE
from compatlab.files import write_atomically

RUNS = "runs"
CASES = "snapshots"
LOGS = "logs"
TESTS = "tests"
RECORDED = "recorded"
"""A store within the store, for runs that are kept in version control."""


def create(root: Path) -> None:
    """Starts a project's hidden store with a file that keeps it out of git."""
    if root.name == HIDDEN_STORE and not root.exists():
        write_atomically(root / ".gitignore", b"*\n")


def log_path(root: Path, name: str, *, compressed: bool = False) -> Path:
    return root / LOGS / name[:2] / f"{name}.{'gz' if compressed else 'txt'}"


def tests_path(root: Path, name: str) -> Path:
    return root / TESTS / name[:2] / f"{name}.gz"


def unpacked(path: Path, content: bytes) -> bytes:
    """Returns what a file is named after: its content, uncompressed. Empty if that is damaged."""
    try:
        return gzip.decompress(content) if path.suffix == ".gz" else content
    except (OSError, EOFError, zlib.error):
        return b""


def case_path(root: Path, name: str) -> Path:
    return root / CASES / f"{name}.json"


def keep(path: Path, content: bytes) -> None:
    """Writes a file that is named after its content, unless it is there and undamaged."""
    try:
        if unpacked(path, path.read_bytes()) == content:
            return
    except FileNotFoundError:
        pass
    write_atomically(path, gzip.compress(content, mtime=0) if path.suffix == ".gz" else content)
