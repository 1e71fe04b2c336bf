"""The pytest plugin: `pytest matrix/local.toml` runs a profile's cells as test items.

pytest loads this module in every project that has compatlab installed, so it does nothing, and
imports nothing, unless a profile is named on the command line.
"""

import gc
from pathlib import Path

import pytest

WORKER_KEY = "compatlab"


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("compatlab").addoption(
        "--compatlab-store", metavar="DIR", type=Path, help="where to store the cells' results"
    )


def pytest_configure(config: pytest.Config) -> None:
    if hasattr(config, "workerinput"):
        if handed := config.workerinput.get(WORKER_KEY):
            gc.set_threshold(100_000)  # as the command does, for a quick start and a quick end
            config.add_cleanup(gc.freeze)
            from compatlab.runner.schedulers.items import Cells
            from compatlab.runner.stopping import die_with

            die_with(handed["parent"])
            config.pluginmanager.register(Cells(handed["sources"], confirms=handed["confirms"]))
    elif profiles := _profiles(config):
        from compatlab.pytest_plugin.profiles import Door

        config.pluginmanager.register(Door(config, profiles))


def _profiles(config: pytest.Config) -> list[Path]:
    found: list[Path] = []
    for argument in config.args:
        path = (config.invocation_params.dir / argument.partition("::")[0]).resolve()
        folder = path.parent if path.suffix == ".toml" else path
        if folder.name == "matrix" and (folder.parent / "cases").is_dir() and path.exists():
            found += [path] if path.is_file() else sorted(path.glob("*.toml"))
    return list(dict.fromkeys(found))
