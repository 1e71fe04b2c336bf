"""18 real cells: two Pythons, three tinygrad releases and three clangs, against xargs and tox."""

import os
import shlex
import shutil
import sys
from pathlib import Path

from bench.timing import (
    COMPATLAB,
    JOBS,
    Contestant,
    Row,
    drop_environments,
    install_tox,
    race,
    write_lab,
)
from compatlab.config.lab import Lab
from compatlab.model.cell import Cell
from compatlab.model.outcome import Environment
from compatlab.packages.services import Services
from compatlab.provision.needs import needs_of
from compatlab.provision.provisioner import Provisioner
from compatlab.runner.planning import plan_cases

AXES = {
    "python": ["3.11", "3.12"],
    "pkg.tinygrad": ["0.9.2", "0.11.0", "0.14.0"],
    "cc": ["clang-14", "clang-16", "clang-19"],
}
SCRIPT = """\
from tinygrad import Device, Tensor

device = "CLANG" if "CLANG" in Device._devices else "CPU"
values = Tensor([0.5, 0.6, 0.7, 0.3, 0.25], device=device).softmax().tolist()
assert abs(values[0] - 0.2030826) < 1e-5, values
"""
Ready = list[tuple[Cell, Environment]]


def measure(folder: Path, rounds: int) -> list[Row]:
    os.environ["COMPATLAB_CACHE"] = str(folder / "cache")  # its environments are deleted below
    write_lab(folder, SCRIPT, AXES)
    ready = _provision(folder)
    floor, tox = _floor(folder, ready), _tox(folder, ready)
    run = [COMPATLAB, "run", "-j", JOBS]

    def empty_store() -> None:
        shutil.rmtree(folder / "reports", ignore_errors=True)

    def no_environments() -> None:
        empty_store()
        drop_environments(folder / "cache")

    contestants = {"floor": floor, "tox": tox, "lab": Contestant(run, empty_store)}
    contestants["changed"] = Contestant([*run, "--changed"])
    race(folder, contestants, 1)  # builds tox's environments, and everyone's bytecode
    warm = race(folder, contestants, rounds)
    new_tox = tox._replace(before=lambda: shutil.rmtree(folder / ".tox"))
    cold = race(folder, {"tox": new_tox, "lab": Contestant(run, no_environments)}, rounds)

    ratio, peer = warm["lab"] / warm["floor"], warm["tox"] / warm["floor"]
    built, saved = cold["lab"] / cold["tox"], warm["lab"] / warm["changed"]
    return [
        Row(
            "18 real cells, environments ready",
            f"{ratio:.2f}x floor ({warm['lab']:.1f} s to {warm['floor']:.1f} s); "
            f"tox-uv {peer:.2f}x",
            "at most 1.09x floor",
            ratio <= 1.09,
        ),
        Row(
            "the same, built from a warm download cache",
            f"{built:.2f}x tox-uv ({cold['lab']:.1f} s to {cold['tox']:.1f} s)",
            "at most 0.55x tox-uv",
            built <= 0.55,
        ),
        Row(
            "`--changed` with nothing changed",
            f"{saved:.1f}x faster ({warm['changed']:.2f} s)",
            "at least 10x faster",
            saved >= 10,
        ),
    ]


def _provision(folder: Path) -> Ready:
    lab, provisioner = Lab(folder), Provisioner(Services())
    plan = plan_cases(provisioner.services, lab.profile(), lab.cases(), {}, folder)
    ready = []
    for cell in plan.cells:
        environment = provisioner.get(needs_of(plan, cell)[0])
        if not isinstance(environment, Environment):
            sys.exit(f"{cell.id}: {environment.summary}")
        ready.append((cell, environment))
    return ready


def _floor(folder: Path, ready: Ready) -> Contestant:
    """Each script needs a HOME of its own here too, or one compiler's kernel serves the next."""
    homes = [folder / "homes" / str(index) for index in range(len(ready))]

    def fresh_homes() -> None:
        shutil.rmtree(folder / "homes", ignore_errors=True)
        for home in homes:
            home.mkdir(parents=True)

    lines = [
        shlex.join(
            [f"HOME={home}", f"PATH={':'.join(place.path)}", "python", "cases/work/script.py"]
        )
        for home, (_, place) in zip(homes, ready, strict=True)
    ]
    return Contestant(["xargs", f"-P{JOBS}", "-L1", "env", "-i"], fresh_homes, "\n".join(lines))


def _tox(folder: Path, ready: Ready) -> Contestant:
    """The same interpreters, packages and compilers, a fresh HOME, and no project to package."""
    peer = install_tox(folder)
    sections = ["[tox]", "no_package = true", f"env_list = {','.join(f'e{i}' for i in range(18))}"]
    for index, (cell, place) in enumerate(ready):
        path = ":".join(["{env_bin_dir}", *place.path[1:]])
        sections += [
            f"[testenv:e{index}]",
            f"base_python = {os.path.realpath(place.python or '')}",
            f"deps = tinygrad=={cell.axes['pkg.tinygrad']}",
            "allowlist_externals = env",
            f"commands = env -i HOME={{env_tmp_dir}} PATH={path} python cases/work/script.py",
        ]
    (folder / "tox.ini").write_text("\n".join(sections))
    return Contestant([f"{peer}/tox", "run-parallel", "-p", JOBS, "--parallel-no-spinner"])
