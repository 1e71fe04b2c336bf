"""Runs compatlab from a checkout, on a machine that has only Python 3.11 or later.

    python3 bootstrap.py run [ARGS]      the main job: `compatlab run`
    python3 bootstrap.py test [ARGS]     the tests: `pytest`
    python3 bootstrap.py PROGRAM [ARGS]  compatlab, refrt, nox, or any other program in .venv

The first call makes .venv from requirements.lock. Nothing is installed anywhere else.
"""

from __future__ import annotations

import fcntl
import hashlib
import io
import os
import platform
import re
import subprocess
import sys
import urllib.parse
import urllib.request
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
TOOLS = ROOT / ".bootstrap"
LOCK = ROOT / "requirements.lock"
SHORTHANDS = {"run": ["compatlab", "run"], "test": ["pytest"]}


def ensure() -> Path:
    """The folder of the environment's programs. It is made or renewed first if need be."""
    state = hashlib.sha256(LOCK.read_bytes() + (ROOT / "pyproject.toml").read_bytes()).hexdigest()
    stamp, wanted = VENV / "bootstrapped", f"{state} {ROOT}"
    TOOLS.mkdir(exist_ok=True)
    with (TOOLS / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        python = VENV / "bin/python"
        if not (python.exists() and stamp.exists() and stamp.read_text() == wanted):
            print("Setting up .venv from requirements.lock ...", file=sys.stderr)
            uv = str(_get_uv())
            if not python.exists() or (stamp.exists() and str(ROOT) not in stamp.read_text()):
                _call(uv, "venv", "--quiet", "--clear", "--python", sys.executable, str(VENV))
            install = [uv, "pip", "install", "--quiet", "--python", str(python)]
            _call(*install, "--compile-bytecode", "--requirements", str(LOCK))
            _call(*install, "--no-deps", "--editable", str(ROOT))
            _call(str(python), "-m", "compileall", "-q", str(ROOT / "lab"))
            stamp.write_text(wanted)
    return VENV / "bin"


def _index() -> str | None:
    names = ("UV_DEFAULT_INDEX", "UV_INDEX_URL", "PIP_INDEX_URL")
    return next(filter(None, map(os.environ.get, names)), None) or _pip_index()


def _pip_index() -> str | None:
    command = [str(TOOLS / "pip/bin/python"), "-m", "pip", "config", "get", "global.index-url"]
    if not Path(command[0]).exists():
        return None
    return subprocess.run(command, capture_output=True, text=True).stdout.strip() or None


def _call(*command: str) -> None:
    index = _index()
    environ = os.environ | ({"UV_DEFAULT_INDEX": index} if index else {})
    if subprocess.run(command, env=environ, stdout=sys.stderr).returncode:
        sys.exit("bootstrap.py: setting up .venv failed; the first call needs a package index")


def _get_uv() -> Path:
    """The locked release of uv, through whichever installer this Python has."""
    pinned = re.search(r"^uv==(?:.*\\\n)*.*", LOCK.read_text(), re.MULTILINE)
    assert pinned, "requirements.lock has no uv"
    version = pinned[0].split()[0].removeprefix("uv==")
    folder = TOOLS / f"uv-{version}"
    uv = folder / "bin/uv"
    if uv.exists():
        return uv
    (TOOLS / "uv.txt").write_text(pinned[0])
    install = ["-m", "pip", "install", "-q", "--target", str(folder), "-r", str(TOOLS / "uv.txt")]
    subprocess.run([sys.executable, "-m", "venv", TOOLS / "pip"], capture_output=True)
    said = ""
    for python in filter(os.path.exists, (str(TOOLS / "pip/bin/python"), sys.executable)):
        done = subprocess.run([python, *install], capture_output=True, text=True)
        if done.returncode == 0 and uv.exists():
            return uv
        said = said if "No module named pip" in done.stderr else done.stderr
    index = _index()
    if said or not index:
        advice = "install python3-venv, or set PIP_INDEX_URL to your package index"
        sys.exit(f"bootstrap.py: cannot get uv: {said or f'this Python has no pip; {advice}'}")
    _download_uv(index, version, pinned[0], uv)
    return uv


def _download_uv(index: str, version: str, hashes: str, uv: Path) -> None:
    """For a Python with neither pip nor ensurepip, as Debian ships it."""
    system = "macosx" if sys.platform == "darwin" else "(?:many|musl)linux"
    page_url = f"{index.rstrip('/')}/uv/"
    try:
        with urllib.request.urlopen(page_url, timeout=60) as response:
            page = response.read().decode()
        name = rf"uv-{re.escape(version)}-py3-none-{system}[^\"#]*_{platform.machine()}[^\"#]*\.whl"
        link = re.search(rf'"([^"]*/{name})', page)
        if not link:
            sys.exit(f"bootstrap.py: the index has no uv {version} for this machine")
        with urllib.request.urlopen(
            urllib.parse.urljoin(page_url, link[1]), timeout=60
        ) as response:
            wheel = response.read()
    except OSError as error:
        sys.exit(f"bootstrap.py: cannot download uv: {error}")
    if hashlib.sha256(wheel).hexdigest() not in hashes:
        sys.exit("bootstrap.py: the downloaded uv does not match requirements.lock")
    uv.parent.mkdir(parents=True, exist_ok=True)
    partial = uv.with_suffix(".partial")
    partial.write_bytes(zipfile.ZipFile(io.BytesIO(wheel)).read(f"uv-{version}.data/scripts/uv"))
    partial.chmod(0o755)
    partial.replace(uv)


def main(arguments: list[str]) -> None:
    if not arguments or arguments[0] in ("-h", "--help"):
        print(__doc__)
        sys.exit(0 if arguments else 2)
    if tuple(sys.version_info) < (3, 11):
        sys.exit(f"bootstrap.py: needs Python 3.11 or later, not {platform.python_version()}")
    program, *rest = SHORTHANDS.get(arguments[0], arguments[:1]) + arguments[1:]
    programs = ensure()
    if not (programs / program).is_file():  # `bootstrap.py doctor` is `compatlab doctor`
        program, rest = "compatlab", arguments
    if arguments[0] == "test":
        os.chdir(ROOT)
    os.execv(programs / program, [str(programs / program), *rest])


if __name__ == "__main__":
    main(sys.argv[1:])
