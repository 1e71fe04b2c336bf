"""A cache of compiled kernels that can't be poisoned."""

from __future__ import annotations

import hashlib
import os
import tempfile
from contextlib import suppress
from typing import Callable, TypeVar

from refrt.errors import LoadError

__all__ = ["Cache", "write_atomically"]

_Loaded = TypeVar("_Loaded")
_CHECKSUM_SIZE = hashlib.sha256().digest_size


class Cache:
    """One file for each pair of source and target, checked by a digest of its key and contents."""

    def __init__(self, folder: str | None = None) -> None:
        base = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
        self.folder = folder or os.environ.get("REFRT_CACHE") or os.path.join(base, "refrt")

    def fetch(
        self,
        source: str,
        target: str,
        build: Callable[[str], bytes],
        load: Callable[[bytes], _Loaded],
    ) -> _Loaded:
        """Load the cached binary. If it is absent, damaged or refused, build another.

        A binary is stored only after it has loaded. A cache that can't be written is no error.
        """
        key = hashlib.sha256(repr((source, target)).encode()).hexdigest()
        path = os.path.join(self.folder, key)
        with suppress(OSError, LoadError):
            with open(path, "rb") as file:
                checksum, binary = file.read(_CHECKSUM_SIZE), file.read()
            if checksum == _checksum(key, binary):
                return load(binary)
        binary = build(source)
        loaded = load(binary)
        with suppress(OSError):
            os.makedirs(self.folder, mode=0o700, exist_ok=True)
            write_atomically(path, _checksum(key, binary) + binary)
        return loaded


def write_atomically(path: str, data: bytes) -> None:
    """Readers see the old file or the whole new one, whenever the writer dies."""
    with tempfile.TemporaryDirectory(dir=os.path.dirname(path) or ".", prefix=".new-") as folder:
        draft = os.path.join(folder, "draft")
        with open(draft, "wb") as file:
            file.write(data)
        os.replace(draft, path)


def _checksum(key: str, binary: bytes) -> bytes:
    return hashlib.sha256(key.encode() + binary).digest()
