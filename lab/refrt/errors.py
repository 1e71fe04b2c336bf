"""What can go wrong, and the exit code that the command line gives for it."""

from __future__ import annotations

__all__ = [
    "CompileError",
    "CompilerNotFound",
    "DeviceUnavailable",
    "FileError",
    "LaunchError",
    "LoadError",
    "RefrtError",
    "UsageError",
]


class RefrtError(Exception):
    """The base of every error that refrt raises on purpose."""

    exit_code = 1


class UsageError(RefrtError, ValueError):
    """The caller asked for something that has no meaning."""

    exit_code = 2


class FileError(RefrtError):
    """A file can't be read or written, or is not what it claims to be."""

    exit_code = 2

    def __init__(self, path: object, cause: object) -> None:
        super().__init__(f"{path}: {getattr(cause, 'strerror', None) or cause}")


class DeviceUnavailable(RefrtError):
    """The device, its driver or its binding is absent."""

    exit_code = 77


class CompilerNotFound(DeviceUnavailable):
    """The C compiler can't be started, which is not the same as its rejecting a kernel."""


class CompileError(RefrtError):
    """A compiler rejected a kernel. Carries what was run and what it said."""

    def __init__(self, command: str, output: str) -> None:
        super().__init__(f"{command} failed:\n{output.strip()}")
        self.command = command
        self.output = output


class LoadError(RefrtError):
    """A compiled kernel can't be loaded on this device, or lacks the function asked for."""


class LaunchError(RefrtError):
    """A kernel failed while it ran."""
