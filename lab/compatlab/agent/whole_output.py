"""Keeps all of a script's output for a comparison, or a hash of it if it is too long."""

from __future__ import annotations

import hashlib

from compatlab.agent.capture import plain

LONGEST = 16 << 20
"""Bytes that are kept whole."""
HASH_LINE = "[... too long to keep; the SHA-256 of all the output is "


class WholeOutput:
    def __init__(self) -> None:
        self._data = bytearray()
        self._hash = hashlib.sha256()

    def add(self, chunk: bytes) -> None:
        self._hash.update(chunk)
        if len(self._data) <= LONGEST:
            self._data += chunk

    def finish(self, ends: str) -> str:
        """Return the output. If it is too long, return `ends` and a line with the hash."""
        if len(self._data) <= LONGEST:
            return plain(bytes(self._data))
        return f"{ends.rstrip()}\n{HASH_LINE}{self._hash.hexdigest()} ...]\n"
