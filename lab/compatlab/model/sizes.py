"""Reads amounts of memory and of disk space."""

import re


def bytes_in(written: object) -> int | None:
    """Return the bytes in 512M or 4G, or else None. A bare number counts mebibytes."""
    found = re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]+)?) *([kmgt]?)(?:i?b)?", str(written).lower())
    amount = int(float(found[1]) * 1024 ** " kmgt".index(found[2] or "m")) if found else 0
    return amount if 0 < amount < 1 << 60 else None
