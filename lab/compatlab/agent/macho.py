"""Reads which SDK a Mac program was linked with. `otool` would need the developer tools.

The source of this module is part of the interpreter's probe, so it must run on Python 3.8 alone.
"""

import struct

_UNIVERSAL = b"\xca\xfe\xba\xbe"
_THIN = b"\xcf\xfa\xed\xfe"
_CPUS = {"x86_64": 0x01000007, "aarch64": 0x0100000C, "arm64": 0x0100000C}
_SDK_OFFSETS = {0x24: 12, 0x32: 16}  # in LC_VERSION_MIN_MACOSX and in LC_BUILD_VERSION


def linked_sdk(program: str, arch: str) -> "str | None":
    """Returns the SDK's version, or None if the file is not a Mac program or does not say."""
    try:
        with open(program, "rb") as file:
            magic = file.read(4)
            image = _slice(magic + file.read(), arch) if magic in (_UNIVERSAL, _THIN) else b""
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
    for number in range(int.from_bytes(data[4:8], "big")):
        cpu, _, start, size = struct.unpack_from(">IIII", data, 8 + 20 * number)
        if cpu == _CPUS.get(arch):
            return data[start : start + size]
    return b""
