"""Reads which SDK a Mac program was linked with. `otool` would need the developer tools."""

import struct
from pathlib import Path

_UNIVERSAL = b"\xca\xfe\xba\xbe"
_THIN = b"\xcf\xfa\xed\xfe"
_CPUS = {"x86_64": 0x01000007, "aarch64": 0x0100000C}
_SDK_OFFSETS = {0x24: 12, 0x32: 16}  # in LC_VERSION_MIN_MACOSX and in LC_BUILD_VERSION


def linked_sdk(program: str, arch: str) -> str | None:
    """Metal's default language version follows this. None if the file does not say."""
    try:
        image = _slice(Path(program).read_bytes(), arch)
        if not image.startswith(_THIN):
            return None
        (commands,), at = struct.unpack_from("<I", image, 16), 32
        for _ in range(commands):
            kind, size = struct.unpack_from("<II", image, at)
            if kind in _SDK_OFFSETS:
                _, minor, major = struct.unpack_from("<BBH", image, at + _SDK_OFFSETS[kind])
                return f"{major}.{minor}"
            at += size
    except (OSError, struct.error):
        pass
    return None


def _slice(data: bytes, arch: str) -> bytes:
    if not data.startswith(_UNIVERSAL):
        return data
    for number in range(int.from_bytes(data[4:8])):
        cpu, _, start, size = struct.unpack_from(">IIII", data, 8 + 20 * number)
        if cpu == _CPUS.get(arch):
            return data[start : start + size]
    return b""
