"""What the lab itself costs: one-line cells, `--help`, and planning."""

import shutil
import subprocess
import sys
from pathlib import Path

from uv import find_uv_bin

from bench.timing import COMPATLAB, JOBS, Contestant, Row, race, write_lab

SCRIPT = "assert 1 + 1 == 2\n"
BARE_XDIST = """\
import subprocess, pytest

@pytest.mark.parametrize("n", range({count}))
def test_cell(n):
    subprocess.run([{python!r}, "cases/work/script.py"], check=True)
"""


def measure(folder: Path, rounds: int) -> list[Row]:
    subprocess.run([find_uv_bin(), "venv", "-q", "-p", sys.executable, folder / "bare"], check=True)
    few, many = _one_liners(folder, 600, rounds), _one_liners(folder, 6000, 1)
    ratio, peer = few["lab"] / few["floor"], few["xdist"] / few["floor"]
    each_of_few, each_of_many = few["lab"] / 600 * 1000, many["lab"] / 6000 * 1000

    write_lab(folder, SCRIPT, {f"env.{name}": list("0123456789") for name in "ABCDE"})
    plan = Contestant([COMPATLAB, "plan", "--out", "plan.json"])
    quick = race(folder, {"help": Contestant([COMPATLAB, "--help"]), "plan": plan}, rounds)
    return [
        Row(
            "600 one-line cells",
            f"{ratio:.2f}x floor ({few['lab']:.1f} s to {few['floor']:.1f} s); "
            f"with `--xdist` {few['lab on xdist'] / few['floor']:.2f}x; "
            f"bare pytest-xdist {peer:.2f}x",
            "at most 1.6x floor",
            ratio <= 1.6,
        ),
        Row(
            "6,000 one-line cells",
            f"{each_of_many:.1f} ms a cell, to {each_of_few:.1f} ms with 600; "
            f"{many['lab'] / many['floor']:.2f}x floor",
            "no more for each cell",
            each_of_many <= each_of_few,
        ),
        Row("`--help`", f"{quick['help']:.2f} s", "0.2 s", quick["help"] <= 0.2),
        Row("planning 100,000 cells", f"{quick['plan']:.2f} s", "2 s", quick["plan"] <= 2),
    ]


def _one_liners(folder: Path, count: int, rounds: int) -> dict[str, float]:
    numbers, python = [str(n) for n in range(count)], str(folder / "bare/bin/python")
    write_lab(folder, SCRIPT, {"env.N": numbers})
    floor = ["xargs", f"-P{JOBS}", "-n1", python, "cases/work/script.py"]
    run = [COMPATLAB, "run", "-j", JOBS]
    lab = Contestant(run, lambda: shutil.rmtree(folder / "reports", ignore_errors=True))
    contestants = {"floor": Contestant(floor, stdin="\n".join(numbers)), "lab": lab}
    if rounds > 1:
        contestants["lab on xdist"] = lab._replace(command=[*run, "--xdist"])
        (folder / "test_bare.py").write_text(BARE_XDIST.format(count=count, python=python))
        plugins = ["--disable-plugin-autoload", "-p", "xdist.plugin"]
        pytest = [sys.executable, "-m", "pytest", *plugins, "-q", "-n", JOBS, "test_bare.py"]
        contestants["xdist"] = Contestant(pytest)
    return race(folder, contestants, rounds)
