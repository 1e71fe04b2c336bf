"""Recognises a run whose set-up was broken, so that it is shown as neither a pass nor the bug."""

import re
import sys
from collections.abc import Collection
from typing import NamedTuple

from packaging.utils import canonicalize_name

from compatlab.model.outcome import Environment, Needs, Outcome


class Fault(NamedTuple):
    message: str
    certain: bool = True
    """If not, the run keeps its status and the message becomes a note."""


_STANDARD_SOMEWHERE = """
    _interpreters _peg_parser _sha256 _sha512 _xxinterpchannels _xxsubinterpreters _zstd aifc
    annotationlib asynchat asyncore audioop binhex cgi cgitb chunk compression crypt distutils
    dummy_threading formatter imghdr imp lib2to3 mailcap msilib nis nntplib ossaudiodev parser pipes
    profiling smtpd sndhdr spwd sunau symbol telnetlib test uu xdrlib
"""
_STANDARD = sys.stdlib_module_names | set(_STANDARD_SOMEWHERE.split())
"""The standard library of any Python that a cell may have."""

_SAME_NAME = """
    aiohttp black click coverage cython django fastapi flake8 flask httpx hypothesis jax jinja2 lxml
    matplotlib meson mypy networkx ninja nox numba numpy packaging pandas pip polars psutil pyarrow
    pydantic pytest refrt requests rich scipy setuptools six sqlalchemy sympy tensorflow tinygrad
    torch tox tqdm transformers typer wheel xarray
"""
_PROJECTS = {name: name for name in _SAME_NAME.split()} | {
    "attr": "attrs",
    "bs4": "beautifulsoup4",
    "Crypto": "pycryptodome",
    "cv2": "opencv-python",
    "Cython": "cython",
    "dateutil": "python-dateutil",
    "docx": "python-docx",
    "dotenv": "python-dotenv",
    "jwt": "pyjwt",
    "OpenSSL": "pyopenssl",
    "PIL": "pillow",
    "pip3": "pip",
    "pkg_resources": "setuptools",
    "serial": "pyserial",
    "skimage": "scikit-image",
    "sklearn": "scikit-learn",
    "yaml": "pyyaml",
    "zmq": "pyzmq",
}
"""Well-known modules and programs, and the projects that provide them."""

_NO_MODULE = re.compile(r"^(E +)?ModuleNotFoundError: No module named '([\w.]+)'$", re.MULTILINE)
_NO_MAIN_MODULE = re.compile(r"\S*/bin/(?:python|pypy)[0-9.t]*: No module named (\w+)")
_FRAME = re.compile(r'^ *File "(.+)", line \d+|^(\S+):\d+: ', re.MULTILINE)
_IMPORT_SYSTEM = re.compile(r"<frozen |.*/importlib/")
_NO_PROGRAM = re.compile(
    r"(?:^|: )([\w.+-]+): (?:command |inaccessible or )?not found$"
    r"|(?:env|make(?:\[\d+\])?): \W?([\w.+-]+)\W?: No such file or directory$"
    r"|^FileNotFoundError: \[Errno 2\] No such file or directory: '([\w.+-]+)'$",
    re.MULTILINE,
)
_NO_TEST = re.compile(
    r"(?:^|\n)(?:Ran 0 tests in \S+\n\n(?:OK|NO TESTS RAN)|=* ?no tests ran in [^\n]+)\s*$"
)
_SOME_TEST = re.compile(r"^Ran [1-9]\d* tests? in |\b\d+ (?:passed|failed)\b.* in \d", re.MULTILINE)
_PYTHON = re.compile(r"(?:python|pypy)[0-9.t]*")


def fault_of(
    outcome: Outcome, needs: Needs, environment: Environment, hidden: Collection[str]
) -> Fault | None:
    """`hidden` names the programs of other Python installations, which the cell could not see."""
    if outcome.stray_import:
        module, file = outcome.stray_import
        return Fault(
            f"{module} was imported from {file}, not from the release under test; remove that "
            "folder from sys.path or rename the file, or test it with -a pkg.NAME=PATH"
        )
    if outcome.exit_code is None:
        return None
    fault = _missing_program(outcome, needs, environment, hidden)
    if outcome.exit_code:
        fault = _missing_module(outcome.output, needs, environment) or fault
    ran_no_test = _NO_TEST.search(outcome.output[-200:]) and not _SOME_TEST.search(outcome.output)
    if ran_no_test and outcome.exit_code in (0, 5):
        fault = Fault("no test ran; check the tests' names, and that their files reach the cell")
    return fault


def advice_on_program(name: str) -> str:
    if _PYTHON.fullmatch(name):
        return "choose the interpreter with -a python=VERSION, and call it as `python`"
    if name in _PROJECTS:
        return _advice(_PROJECTS[name])
    return f"install it, or if a Python package provides it, {_advice('PACKAGE')}"


def _advice(project: str) -> str:
    return f"pass --with {project}, or add it to the case's `requires`"


def _missing_module(output: str, needs: Needs, environment: Environment) -> Fault | None:
    last_line = output.rstrip().rpartition("\n")[2]
    found = [*_NO_MODULE.finditer(output)][-1:]
    if main := _NO_MAIN_MODULE.fullmatch(last_line):
        module, decisive = main[1], True
    elif found and _imported_by_the_case(output[: found[0].start()]):
        module = found[0][2]
        reported = re.findall(r"^E {3}\w.*", output, re.MULTILINE)  # by pytest
        decisive = set(reported) == {found[0][0]} if found[0][1] else found[0][0] == last_line
    else:
        return None
    project = _PROJECTS.get(module, module)
    if "." in module or module in _STANDARD or _is_installed(project, environment):
        return None
    if not environment.python:
        decisive = False
    message = f"the module {module} is not installed in the cell; {_advice(project)}"
    if module not in _PROJECTS:
        message += " (its package may have another name)"
    return Fault(message, decisive and _is_no_part_of_the_test(module, needs))


def _imported_by_the_case(traceback: str) -> bool:
    """Whether the innermost frame is in one of the case's own files, or in `python -c`."""
    files = [whole or short for whole, short in _FRAME.findall(traceback)]
    files = [file for file in files if not _IMPORT_SYSTEM.match(file)]
    if not files:
        return False
    elsewhere = files[-1].startswith(("/", "<", "..")) or "site-packages/" in files[-1]
    return not elsewhere or files[-1].startswith(("<cell>/work/", "<string>", "<stdin>"))


def _missing_program(
    outcome: Outcome, needs: Needs, environment: Environment, hidden: Collection[str]
) -> Fault | None:
    ending = "\n".join(outcome.output.rstrip().splitlines()[-3:])
    for by_shell, by_tool, by_python in _NO_PROGRAM.findall(outcome.output):
        name = by_shell or by_tool or by_python
        known = name in _PROJECTS
        if not (known or name in hidden or _PYTHON.fullmatch(name)):
            continue
        if _is_installed(_PROJECTS.get(name, name), environment):
            continue
        # Python words a missing file as it does a missing program.
        if by_python and "subprocess.py" not in outcome.output:
            continue
        decisive = bool(outcome.exit_code) and name in ending
        message = f"the cell has no {name}, and sees no other Python's; {advice_on_program(name)}"
        return Fault(message, decisive and _is_no_part_of_the_test(name, needs))
    return None


def _is_installed(project: str, environment: Environment) -> bool:
    return f"pkg.{canonicalize_name(project)}" in environment.measured


def _is_no_part_of_the_test(name: str, needs: Needs) -> bool:
    """False where another release of a package under test might provide that name."""
    return not needs.packages or name in _PROJECTS
