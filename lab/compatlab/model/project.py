"""A script in a language with its own package manager, such as Rust, with what it is built from."""

from msgspec import Struct

from compatlab.model.case import File


class Project(Struct, frozen=True, kw_only=True, cache_hash=True):
    prefix: str
    """That of its package axes: `crate` or `jl`."""
    folder: str
    """Where it lies among the case's files. The other names start there."""
    script: str
    files: tuple[tuple[str, File], ...]
    tested: str | None = None
    """For a suite, the user's folder. `files` is empty, since they are read from there."""
    keeps_lock: bool = True
    """Whether the lock in that folder counts."""


class ProjectLock(Struct, frozen=True):
    """A `Cargo.lock` or a `Manifest.toml`, which goes to its package manager as it is."""

    prefix: str
    text: str
