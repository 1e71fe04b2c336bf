"""Lays out a virtual environment as on Windows, with Linux scripts that start its programs."""

import io
import shlex
import zipfile
from collections.abc import Sequence
from pathlib import Path

from compatlab.model.availability import Unavailable
from compatlab.model.case import File
from compatlab.model.status import Reason
from compatlab.toolchains.python.interpreters import Interpreter
from compatlab.toolchains.site import Link, Tree, script

_HOME, _SCRIPTS = r"C:\Python", r"C:\venv\Scripts"
"""Where the site's launcher shows the interpreter and the environment's programs."""


def venv_tree(
    folder: str, python: Interpreter, packages: Path, sh: str | None, launcher: Sequence[str]
) -> Tree:
    """Return the environment's files. `packages` is a folder that uv has installed into."""
    home = Path(python.executable).parent
    settings = f"home = {_HOME}\ninclude-system-site-packages = false\nversion = {python.version}\n"
    programs: Tree = {"python.exe": _redirector(home, python)}
    for path in sorted(packages.glob("bin/*")):
        if path.suffix or not path.is_file():
            programs[path.name] = path
        else:  # uv on Linux writes an entry point as a script, where Windows needs a program
            programs[f"{path.name}.exe"] = File(_console_program(home, path.read_bytes()))
    tree: Tree = {"pyvenv.cfg": File(settings.encode()), "Lib/site-packages": packages}
    for name, item in programs.items():
        tree[f"Scripts/{name}"] = item
        if name.endswith(".exe"):
            command = shlex.join([*launcher, str(home), folder, f"{_SCRIPTS}\\{name}"])
            tree[f"bin/{name.removesuffix('.exe')}"] = script(f'#!{sh}\nexec {command} "$@"\n')
    return tree | {"bin/python3": Link("python")}


def _redirector(home: Path, python: Interpreter) -> File:
    """Return the `python.exe` that the `venv` module would copy. Python 3.13 renamed it."""
    names = ["venvlaunchert.exe"] if python.free_threaded else []
    names += ["venvlauncher.exe", "python.exe"]
    for path in (home / "Lib/venv/scripts/nt" / name for name in names):
        if path.exists():
            return File(path.read_bytes())
    raise Unavailable(Reason.NO_TOOL, f"Python {python.value} for Windows has no venv launcher")


def _console_program(home: Path, source: bytes) -> bytes:
    """Return a console script as pip makes it: distlib's launcher, a `#!` line and an archive."""
    pip = next(home.glob("Lib/ensurepip/_bundled/pip-*.whl"), None)
    if pip is None:
        raise Unavailable(Reason.NO_TOOL, "this Python for Windows cannot make console scripts")
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as main, zipfile.ZipFile(pip) as wheel:
        main.writestr(zipfile.ZipInfo("__main__.py"), source)
        start = wheel.read("pip/_vendor/distlib/t64.exe")
    return start + f"#!{_SCRIPTS}\\python.exe\n".encode() + archive.getvalue()
