"""The paths of a store's files."""

from pathlib import Path

from compatlab.config.lab import HIDDEN_STORE
from compatlab.files import write_atomically

RUNS = "runs"
CASES = "snapshots"
LOGS = "logs"
RECORDED = "recorded"
"""A store within the store, for runs that are kept in version control."""


def create(root: Path) -> None:
    """Starts a project's hidden store with a file that keeps it out of git."""
    if root.name == HIDDEN_STORE and not root.exists():
        write_atomically(root / ".gitignore", b"*\n")


def log_path(root: Path, name: str) -> Path:
    return root / LOGS / name[:2] / f"{name}.txt"


def case_path(root: Path, name: str) -> Path:
    return root / CASES / f"{name}.json"


def keep(path: Path, content: bytes) -> None:
    """Writes a file that is named after its content, unless it is there and undamaged."""
    try:
        if path.read_bytes() == content:
            return
    except FileNotFoundError:
        pass
    write_atomically(path, content)
