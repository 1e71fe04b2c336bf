"""How small `shrink` makes a script and how quickly, beside picire with the same two environments.

picire works by lines, two at a time. COMPATLAB_LONG_SCRIPT adds a script that fails with numpy
2.4.0 and passes with 2.3.5.
"""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

from uv import find_uv_bin

from bench.timing import COMPATLAB, JOBS, Row

SCRIPTS = Path(__file__).with_name("long_scripts")
PAIRS = {
    "arrays": ("numpy==1.26.4", "numpy==2.3.5"),
    "inventory": ("markupsafe==2.0.1", "markupsafe==2.1.5"),
    "settings": ("pyyaml==5.3.1", "pyyaml==6.0.2"),
    "urls": ("werkzeug==2.2.3", "werkzeug==3.0.1"),
    "versions": ("packaging==21.3", "packaging==23.2"),
}
"""Each script's passing requirement, and its failing one."""
TEST = """#!/bin/sh
[ "$({bad} "$1" 2>&1 | tail -n 1)" = "$(cat {symptom})" ] && {good} "$1" >/dev/null 2>&1
"""


def measure(folder: Path, rounds: int) -> list[Row]:
    picire = _environment(folder / "peer", "picire", "setuptools<80").with_name("picire")
    scripts = {SCRIPTS / f"{name}.py.txt": pair for name, pair in PAIRS.items()}
    if more := os.environ.get("COMPATLAB_LONG_SCRIPT"):
        scripts[Path(more)] = ("numpy==2.3.5", "numpy==2.4.0")
    return [_race(folder, script, pair, picire) for script, pair in scripts.items()]


def _race(folder: Path, script: Path, pair: tuple[str, str], picire: Path) -> Row:
    """Both start with their two environments installed."""
    work = folder / script.name.partition(".")[0]
    work.mkdir()
    shutil.copy(script, work / "repro.py")
    good, bad = (
        _environment(work / name, it) for name, it in zip(("good", "bad"), pair, strict=True)
    )
    said = subprocess.run([bad, "repro.py"], cwd=work, capture_output=True, text=True).stderr
    (work / "symptom").write_text(said.splitlines()[-1])
    (work / "test.sh").write_text(TEST.format(good=good, bad=bad, symptom=work / "symptom"))
    (work / "test.sh").chmod(0o755)
    for each in pair:
        subprocess.run(
            [COMPATLAB, "try", "repro.py", "--with", each], cwd=work, capture_output=True
        )

    ours = [COMPATLAB, "shrink", "repro.py", "--out", "small.py", "--json"]
    printed, seconds = _timed([*ours, "--good", pair[0], "--bad", pair[1]], work)
    theirs = [str(picire), "-i", "repro.py", "--test", "test.sh", "-o", "out", "-p", "-j", JOBS]
    _, their_seconds = _timed(theirs, work)
    found, their_lines = json.loads(printed), len((work / "out/repro.py").read_text().splitlines())
    ratio = seconds / their_seconds
    return Row(
        f"`shrink` of {work.name}, {found['original_lines']} lines, against picire",
        f"{found['lines']} lines to {their_lines}; "
        f"{ratio:.2f}x ({seconds:.1f} s and {their_seconds:.1f} s)",
        "as small, 0.5x",
        found["lines"] <= their_lines and ratio <= 0.5,
    )


def _timed(command: list[str], folder: Path) -> tuple[str, float]:
    started = time.perf_counter()
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{' '.join(command)} failed:\n{done.stdout}{done.stderr[-3000:]}")
    return done.stdout, time.perf_counter() - started


def _environment(folder: Path, *requirements: str) -> Path:
    uv, python = find_uv_bin(), folder / "bin/python"
    subprocess.run([uv, "venv", "-q", "--python", sys.executable, folder], check=True)
    install = [uv, "pip", "install", "-q", "--compile-bytecode", "--python", str(python)]
    subprocess.run([*install, *requirements], check=True)
    return python
