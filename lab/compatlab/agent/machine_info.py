"""Describes a machine, and lists its programs."""

from __future__ import annotations

import contextlib
import glob
import os
import platform
import re
import shutil
import subprocess
import sys
from typing import Any

_CONDAS = [f"{base}/{name}" for base in ("~", "/opt") for name in ("*conda*", "miniforge*")]
_OFF_THE_PATH = (  # a shell that sshd starts has a short PATH
    *("/usr/local/bin", "/opt/homebrew/bin", "/opt/homebrew/opt/llvm*/bin", "/usr/lib/llvm-*/bin"),
    *("~/.local/bin", "~/.pyenv/versions/*/bin", "~/.local/share/uv/python/*/bin"),
    *(f"{conda}{inside}/bin" for conda in _CONDAS for inside in ("", "/envs/*")),
)
_LOGIN_VARIABLES = re.compile(
    r"PREFIX|LD_PRELOAD|LD_LIBRARY_PATH|BOOTCLASSPATH"
    r"|ANDROID_(?:DATA|\w*ROOT)|TERMUX_\w*(?:PREFIX|DIR|VERSION)"
)
_TOOL_SETTINGS = ("DEVELOPER_DIR", "SDKROOT", "JAVA_HOME", "DOTNET_ROOT", "RUSTUP_TOOLCHAIN")
_TOOL_FOLDERS = {
    "RUSTUP_HOME": "~/.rustup",
    "ELAN_HOME": "~/.elan",
    "JULIAUP_DEPOT_PATH": "~/.julia",
    "VOLTA_HOME": "~/.volta",
    "ASDF_DATA_DIR": "~/.asdf",
    "MISE_DATA_DIR": "~/.local/share/mise",
    "MISE_CONFIG_DIR": "~/.config/mise",
}
_NVIDIA_NODES = ("/dev/nvidiactl", "/dev/dxg", "/dev/nvmap")  # Linux, WSL, Jetson


def system() -> str:
    if os.path.isdir("/system/framework"):  # Termux's userland alone is not Android
        return "android"
    return "macos" if sys.platform == "darwin" else os.uname().sysname.lower()


def arch() -> str:
    """Return the architecture of this process: a 32-bit system may run on a 64-bit kernel."""
    name = os.uname().machine
    name = {"arm64": "aarch64", "amd64": "x86_64"}.get(name, name)
    narrow = {"aarch64": "armv7l", "x86_64": "i686"}
    return name if sys.maxsize > 1 << 32 else narrow.get(name, name)


def facts(own_libc: bool = True) -> dict[str, str]:
    """Return the entries of `measured` that describe the machine, as this interpreter finds it.

    `own_libc` is false for an interpreter that has brought a C library with it.
    """
    found = {"os": system(), "arch": arch(), "cpu": processor()[0], "libc": _libc(own_libc)}
    found["os.release"] = _release()
    return {key: value for key, value in found.items() if value}


def processor() -> tuple[str, str]:
    """Return the CPU's name and its features."""
    if system() == "macos":
        name = _output(["/usr/sbin/sysctl", "-n", "machdep.cpu.brand_string"])
        return name, name
    fields: dict[str, str] = {}
    with contextlib.suppress(OSError), open("/proc/cpuinfo") as file:
        for line in iter(lambda: file.readline().strip(), ""):  # the first core alone
            key, _, value = line.partition(":")
            fields[key.strip()] = value.strip()
    part = fields.get("CPU part") and f"Arm {fields.get('CPU implementer')}:{fields['CPU part']}"
    return fields.get("model name") or part or "", fields.get("flags") or fields.get("Features", "")


def nvidia_node() -> str | None:
    return next(filter(os.path.exists, _NVIDIA_NODES), None)


def tool_variables() -> dict[str, str]:
    """Return the variables by which tools find their files although HOME is new."""
    defaults = {name: os.path.expanduser(folder) for name, folder in _TOOL_FOLDERS.items()}
    found = {name: folder for name, folder in defaults.items() if os.path.isdir(folder)}
    if "ASDF_DATA_DIR" in found:  # it reads the default versions from HOME alone
        versions = os.path.expanduser("~/.tool-versions")
        with contextlib.suppress(OSError), open(versions, errors="replace") as file:
            for tool, version in re.findall(r"(?m)^([\w-]+)[ \t]+([^\s#]+)", file.read()):
                found[f"ASDF_{tool.upper().replace('-', '_')}_VERSION"] = version
    names = (*_TOOL_SETTINGS, *_TOOL_FOLDERS)
    return found | {name: os.environ[name] for name in names if os.environ.get(name)}


def describe(own_libc: bool) -> dict[str, Any]:
    """Return the fields of `compatlab.toolchains.site.MachineInfo`."""
    path = [folder for folder in os.get_exec_path() if os.path.isabs(folder)]
    elsewhere = [f for each in _OFF_THE_PATH for f in sorted(glob.glob(os.path.expanduser(each)))]
    login = {name: value for name, value in os.environ.items() if _LOGIN_VARIABLES.fullmatch(name)}
    return {
        "facts": facts(own_libc),
        "details": [processor()[1], os.uname().release],
        "path": path,
        "other_folders": [folder for folder in elsewhere if folder not in path],
        "sh": shutil.which("sh"),
        "home": os.path.expanduser("~"),
        "nvidia": bool(nvidia_node()),
        "variables": tool_variables() | login,
    }


def programs(pattern: str, folders: list[str]) -> dict[str, str]:
    """Return the path of each program whose name fits the pattern, with its real path."""
    found = {}
    for folder in folders:
        names = []
        with contextlib.suppress(OSError):
            names = sorted(filter(re.compile(pattern).fullmatch, os.listdir(folder)))
        for path in (os.path.join(folder, name) for name in names):
            if os.access(path, os.X_OK) and os.path.isfile(path):
                found[path] = os.path.realpath(path)
    return found


def stamp(program: str) -> tuple[int, int]:
    """Return a program's size and time, which change when it is replaced."""
    status = os.stat(program)
    return status.st_size, status.st_mtime_ns


def _libc(own: bool) -> str:
    if sys.platform == "darwin":
        return ""
    with contextlib.suppress(AttributeError, ValueError, OSError):  # bionic has no confstr
        name = "GNU_LIBC_VERSION"
        said = os.confstr(f"CS_{name}") if own else _output(["getconf", name])
        if said and said.startswith("glibc"):
            return said.replace(" ", "-")
    if glob.glob("/system/bin/linker*"):
        return "bionic"
    for loader in glob.glob("/lib/ld-musl-*"):
        version = re.search(r"Version ([0-9.]+)", _output([loader]))
        return f"musl-{version[1]}" if version else "musl"
    return ""


def _release() -> str:
    if system() == "macos":
        return f"macOS {platform.mac_ver()[0]}"
    if system() == "android":
        return f"Android {_output(['/system/bin/getprop', 'ro.build.version.release'])}".strip()
    for path in ("/etc/os-release", "/usr/lib/os-release"):
        with contextlib.suppress(OSError), open(path, errors="replace") as file:
            name = re.search(r"^PRETTY_NAME=(.*)", file.read(), re.MULTILINE)
            return name[1].strip("\"'") if name else ""
    return ""


def _output(argv: list[str]) -> str:
    try:
        done = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, timeout=30)
    except (OSError, subprocess.TimeoutExpired):
        return ""
    return (done.stdout or done.stderr).decode(errors="replace").strip()
