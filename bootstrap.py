"""Runs compatlab from a checkout, on a machine that has only Python 3.8 or later.

    python3 bootstrap.py run [ARGS]      the main job: `compatlab run`
    python3 bootstrap.py test [ARGS]     the tests: `pytest`, in parallel; --slow adds the slow ones
    python3 bootstrap.py PROGRAM [ARGS]  compatlab, refrt, nox, or any other program in .venv

The first call makes .venv from requirements.lock. That takes Python 3.11 or later: if this one
is older, a newer one is found on the machine or downloaded into .bootstrap. Nothing is installed
anywhere else.
"""

from __future__ import annotations

import fcntl
import hashlib
import io
import os
import platform
import re
import shutil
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
SHORTHANDS = {
    "run": ["compatlab", "run"],
    "test": ["pytest", "--numprocesses=auto", "--maxprocesses=4", "--dist=loadfile"],
}
OLDEST = (3, 11)
DOWNLOADED = "3.12"
RATTLER = "py-rattler==0.25.0"  # the locked release needs Python 3.10
FROM_CONDA = """
import asyncio, os, sys, rattler

async def install(channel, spec, prefix, cache):
    gateway, machine = rattler.Gateway(cache_dir=cache), rattler.VirtualPackage.detect()
    records = await rattler.solve([channel], [spec], gateway=gateway, virtual_packages=machine)
    await rattler.install(records, prefix, cache_dir=cache, show_progress=False)

try:
    asyncio.run(install(*sys.argv[1:]))
except Exception as error:
    print(error, file=sys.stderr, flush=True)
    os._exit(1)
os._exit(0)  # rattler's threads can crash an interpreter that is shutting down
"""
NO_PYTHON = """\
bootstrap.py: the lab needs Python 3.11 or later. This is {version}, and no newer one could be
found or downloaded. Install one, then run the same command again:
  macOS    brew install python, or the installer from python.org
  Linux    your distribution's package, such as python3.11 or python3.12"""


def ensure() -> Path:
    """Makes or updates .venv, and returns the folder of its programs."""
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
                _call(uv, "venv", "--quiet", "--clear", "--python", _get_python(uv), str(VENV))
            elif not _is_new_enough(python):
                sys.exit(
                    f"bootstrap.py: {VENV} needs Python 3.11 or later; remove it and run again"
                )
            install = [uv, "pip", "install", "--quiet", "--python", str(python)]
            _call(*install, "--compile-bytecode", "--requirements", str(LOCK))
            _call(*install, "--no-deps", "--editable", str(ROOT))
            _call(str(python), "-m", "compileall", "-q", str(ROOT / "lab"))
            stamp.write_text(wanted)
    return VENV / "bin"


def _get_python(uv: str) -> str:
    """Returns a Python that can run the lab: this one, an installed one, or a download."""
    if tuple(sys.version_info) >= OLDEST:
        return sys.executable
    wanted = "cpython>={}.{}".format(*OLDEST)
    found = _run(uv, "python", "find", "--system", "--no-project", wanted)
    if found.returncode == 0:
        return found.stdout.strip()
    version = platform.python_version()
    print(f"Python {version} is too old; downloading Python {DOWNLOADED} ...", file=sys.stderr)
    folder, failures = TOOLS / "python", []
    for source, download in (("uv", _python_from_uv), ("conda-forge", _python_from_conda)):
        shutil.rmtree(folder, ignore_errors=True)  # half a download, or one of a moved checkout
        done = download(uv, folder)
        for python in sorted(folder.glob(f"*/bin/python{DOWNLOADED}")):
            if done.returncode == 0 and _is_new_enough(python):
                return str(python)
        failures.append(f"{source}: {done.stderr.strip() or 'its Python does not start here'}")
    sys.exit("\n\n".join([*failures, NO_PYTHON.format(version=version)]))


def _python_from_uv(uv: str, folder: Path) -> subprocess.CompletedProcess[str]:
    return _run(uv, "python", "install", DOWNLOADED, "--no-bin", "--install-dir", str(folder))


def _python_from_conda(uv: str, folder: Path) -> subprocess.CompletedProcess[str]:
    library = str(TOOLS / "rattler")
    install = [uv, "pip", "install", "--quiet", "--no-build", "--python", sys.executable]
    done = _run(*install, "--target", library, RATTLER)
    if done.returncode:
        return done
    channel = os.environ.get("COMPATLAB_CONDA_CHANNEL") or "conda-forge"
    arguments = [channel, f"python {DOWNLOADED}.*", str(folder / "conda"), str(TOOLS / "conda")]
    return _run(sys.executable, "-c", FROM_CONDA, *arguments, PYTHONPATH=library)


def _is_new_enough(python: Path) -> bool:
    check = f"import sys; sys.exit(sys.version_info < {OLDEST})"
    try:
        return subprocess.run([python, "-c", check], capture_output=True).returncode == 0
    except OSError:
        return False


def _index() -> str | None:
    names = ("UV_DEFAULT_INDEX", "UV_INDEX_URL", "PIP_INDEX_URL")
    return next(filter(None, map(os.environ.get, names)), None) or _pip_index()


def _pip_index() -> str | None:
    command = [str(TOOLS / "pip/bin/python"), "-m", "pip", "config", "get", "global.index-url"]
    if not Path(command[0]).exists():
        return None
    return subprocess.run(command, capture_output=True, text=True).stdout.strip() or None


def _environ() -> dict[str, str]:
    index = _index()
    return {**os.environ, **({"UV_DEFAULT_INDEX": index} if index else {})}


def _run(*command: str, **variables: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(command, env={**_environ(), **variables}, capture_output=True, text=True)


def _call(*command: str) -> None:
    if subprocess.run(command, env=_environ(), stdout=sys.stderr).returncode:
        sys.exit("bootstrap.py: setting up .venv failed; the first call needs a package index")


def _get_uv() -> Path:
    """Installs the locked release of uv, through whichever installer this Python has."""
    pinned = re.search(r"^uv==(?:.*\\\n)*.*", LOCK.read_text(), re.MULTILINE)
    assert pinned, "requirements.lock has no uv"
    version = pinned[0].split()[0].partition("==")[2]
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
    if tuple(sys.version_info) < (3, 8):  # too old to install uv
        sys.exit(f"bootstrap.py: run it with Python 3.8 or later, not {platform.python_version()}")
    program, *rest = SHORTHANDS.get(arguments[0], arguments[:1]) + arguments[1:]
    programs = ensure()
    if not (programs / program).is_file():  # `bootstrap.py doctor` is `compatlab doctor`
        program, rest = "compatlab", arguments
    if arguments[0] == "test":
        os.chdir(ROOT)
    os.execv(programs / program, [str(programs / program), *rest])


if __name__ == "__main__":
    main(sys.argv[1:])
