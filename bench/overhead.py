"""What the lab itself costs: one-line cells, `--help`, and planning."""

import shutil
import subprocess
import sys
from pathlib import Path

from uv import find_uv_bin

from bench.timing import COMPATLAB, JOBS, Contestant, Row, race, write_lab

FEW, MANY = 600, 6000
SCRIPT = "assert 1 + 1 == 2\n"
BARE_XDIST = """\
import subprocess, pytest

@pytest.mark.parametrize("n", range({count}))
def test_cell(n):
    subprocess.run([{python!r}, "cases/work/script.py"], check=True)
"""


def measure(folder: Path, rounds: int) -> list[Row]:
    took = race(folder, _one_liners(folder), rounds)
    ratio, on_xdist, peer = (took[name] / took["floor"] for name in ("lab", "--xdist", "bare"))
    each_of_few, each_of_many = took["lab"] / FEW * 1000, took["many"] / MANY * 1000

    write_lab(folder, SCRIPT, {f"env.{name}": list("0123456789") for name in "ABCDE"})
    plan = Contestant([COMPATLAB, "plan", "--out", "plan.json"])
    quick = race(folder, {"help": Contestant([COMPATLAB, "--help"]), "plan": plan}, rounds)
    return [
        Row(
            "600 one-line cells",
            f"{ratio:.2f}x floor ({took['lab']:.1f} s to {took['floor']:.1f} s); "
            f"with `--xdist` {on_xdist:.2f}x; bare pytest-xdist {peer:.2f}x",
            "at most 1.35x floor; with `--xdist` 1.6x",
            ratio <= 1.35 and on_xdist <= 1.6,
        ),
        Row(
            "6,000 one-line cells",
            f"{each_of_many:.1f} ms a cell, to {each_of_few:.1f} ms with 600",
            "no more for each cell",
            each_of_many <= each_of_few,
        ),
        Row("`--help`", f"{quick['help']:.2f} s", "0.2 s", quick["help"] <= 0.2),
        Row("planning 100,000 cells", f"{quick['plan']:.2f} s", "2 s", quick["plan"] <= 2),
    ]


def _one_liners(folder: Path) -> dict[str, Contestant]:
    subprocess.run([find_uv_bin(), "venv", "-q", "-p", sys.executable, folder / "bare"], check=True)
    python = str(folder / "bare/bin/python")

    def lab(count: int, *flags: str) -> Contestant:
        def afresh() -> None:
            shutil.rmtree(folder / "reports", ignore_errors=True)
            write_lab(folder, SCRIPT, {"env.N": [str(n) for n in range(count)]})

        return Contestant([COMPATLAB, "run", "-j", JOBS, *flags], afresh)

    write_lab(folder, SCRIPT, {})
    (folder / "test_bare.py").write_text(BARE_XDIST.format(count=FEW, python=python))
    xargs = ["xargs", f"-P{JOBS}", "-n1", python, "cases/work/script.py"]
    pytest = [sys.executable, "-m", "pytest", "--disable-plugin-autoload", "-p", "xdist.plugin"]
    return {
        "floor": Contestant(xargs, stdin="\n".join(map(str, range(FEW)))),
        "lab": lab(FEW),
        "--xdist": lab(FEW, "--xdist"),
        "bare": Contestant([*pytest, "-q", "-n", JOBS, "test_bare.py"]),
        "many": lab(MANY),
    }
