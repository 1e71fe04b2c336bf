"""`ops` against array-api-tests and against a library's bare calls, and the size of its page.

ARRAY_API_TESTS may name a checkout of array-api-tests with its submodule. Else it is cloned.
"""

import os
import shutil
import statistics
import subprocess
import sys
from pathlib import Path

from msgspec.structs import replace
from uv import find_uv_bin

from bench.timing import COMPATLAB, Row, Usage, usage_of
from compatlab.cache import MEMOS, Cache
from compatlab.execute.operators import files_of
from compatlab.model.case import Subject, Suite
from compatlab.model.outcome import Environment, Needs
from compatlab.model.result import Result
from compatlab.packages.services import Services
from compatlab.provision.provisioner import Provisioner
from compatlab.report.operators.page import page_of
from compatlab.store import Store

PEER = "https://github.com/data-apis/array-api-tests"
PEER_TESTS = ("test_operators_and_elementwise_functions.py", "test_special_cases.py")
TINYGRAD, CLANG = "0.14.0", "clang-19"
BARE = """
import json
from _compatlab_ops.adapter import Refused
from _compatlab_ops.on_tinygrad import Tinygrad

adapter = Tinygrad("cpu")
with open(".compatlab-checks", "rb") as file:
    checks, data = json.loads(file.readline())["checks"], file.read()
for check in checks:
    try:
        _, function = adapter.operator(check["op"], check["types"])
    except Refused:
        continue
    for call in (each for each in check["calls"] if each["essential"]):
        given = [adapter.array(data[a:b], t, tuple(shape)) for t, shape, a, b in call["operands"]]
        try:
            adapter.read(function([adapter.view(x, call["view"]) for x in given], call["axis"]), "")
        except Exception:
            pass
"""


def measure(folder: Path, rounds: int) -> list[Row]:
    os.environ["COMPATLAB_CACHE"] = str(folder / "cache")  # its expected values are deleted below
    return [*_against_the_peer(folder, rounds), _against_bare_calls(folder, rounds), _page(folder)]


def _median(rounds: list[Usage]) -> Usage:
    return Usage(*map(statistics.median, zip(*rounds, strict=True)))


def _row(work: str, own: list[Usage], other: list[Usage], target: float) -> Row:
    first, second = _median(own), _median(other)
    ratio = first.seconds / second.seconds
    measured = f"{first.seconds:.1f} s against {second.seconds:.1f} s: {ratio:.2f} times"
    measured += f"; {first.cpu / second.cpu:.2f} times the processor time"
    return Row(work, measured, f"{target} times", ratio <= target)


def _against_the_peer(folder: Path, rounds: int) -> list[Row]:
    checkout = Path(os.environ.get("ARRAY_API_TESTS") or folder / "peer")
    if not checkout.exists():
        clone = ["git", "clone", "-q", "--depth=1", "--recurse-submodules", PEER, str(checkout)]
        subprocess.run(clone, check=True)
    uv, venv = find_uv_bin(), folder / "venv"
    subprocess.run([uv, "venv", "-q", "--python", sys.executable, venv], check=True)
    wanted = ["numpy", "-r", str(checkout / "requirements.txt")]
    subprocess.run([uv, "pip", "install", "-q", "--python", str(venv), *wanted], check=True)
    pytest = [str(venv / "bin/pytest"), "-q", *(f"array_api_tests/{it}" for it in PEER_TESTS)]
    # NumPy fails a few of those tests, which is exit 1.
    peer = ["sh", "-c", 'ARRAY_API_TESTS_MODULE=numpy "$@"; [ $? -le 1 ]', "-", *pytest]
    own = [COMPATLAB, "ops", "numpy"]
    usage_of(own, folder)
    cold, warm, other = [], [], []
    for _ in range(rounds):
        shutil.rmtree(folder / "cache" / MEMOS)
        cold.append(usage_of(own, folder))
        warm.append(usage_of(own, folder))
        other.append(usage_of(peer, checkout))
    return [
        _row(
            "`ops numpy`, against array-api-tests' elementwise and special cases", warm, other, 0.5
        ),
        _row("the same, while it first computes the expected values", cold, other, 0.5),
    ]


def _against_bare_calls(folder: Path, rounds: int) -> Row:
    needs = Needs(packages=(("tinygrad", TINYGRAD),)).with_toolchain("python", "system")
    found = Provisioner(Services()).get(needs.with_toolchain("cc", CLANG))
    if not isinstance(found, Environment):
        sys.exit(found.summary)
    files, _ = files_of(Subject(name="tinygrad", suite=Suite(library="tinygrad")), Cache())
    for name, file in files.items():
        (folder / "bare" / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / "bare" / name).write_bytes(file.content)
    path = os.pathsep.join([*found.path, os.environ["PATH"]])
    own = [COMPATLAB, "ops", "tinygrad", "-a", f"pkg.tinygrad={TINYGRAD}", "-a", f"cc={CLANG}"]
    through_lab, bare = [], []
    for number in range(rounds):
        through_lab.append(usage_of(own, folder, code=1))
        variables = {**found.variables, "PATH": path, "XDG_CACHE_HOME": f"{folder}/{number}"}
        start = ["env", *(f"{name}={value}" for name, value in variables.items())]
        bare.append(usage_of([*start, found.python or "", "-c", BARE], folder / "bare"))
    return _row(f"`ops tinygrad` with {CLANG}, against its bare calls", through_lab, bare, 1.2)


def _page(folder: Path) -> Row:
    """Measure 50 copies of tinygrad's table, in which no two share a finding."""
    (result,) = Store(folder / "reports").latest().results

    def copy(number: int) -> Result:
        checks = (replace(it, got=it.got and f"{it.got}{number}") for it in result.ops or ())
        measured = result.measured | {"pkg.tinygrad": f"0.{number}"}
        return replace(result, ops=tuple(checks), measured=measured)

    size = len(page_of([copy(number) for number in range(50)]).encode()) / 1e6
    return Row("the page of operators, with 50 whole cells", f"{size:.2f} MB", "2 MB", size < 2)
