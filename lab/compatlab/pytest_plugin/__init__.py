"""The pytest plugin: `pytest matrix/local.toml` runs a profile's cells as test items.

pytest loads this module in every project that has compatlab installed, so it does nothing, and
imports nothing, unless a profile is named on the command line.
"""

from pathlib import Path

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("compatlab").addoption(
        "--compatlab-store", metavar="DIR", type=Path, help="where to store the cells' results"
    )


def pytest_configure(config: pytest.Config) -> None:
    if hasattr(config, "workerinput"):
        if "compatlab" in config.workerinput:
            from compatlab.runner.schedulers import pytest_items

            pytest_items.pytest_configure(config)
    elif profiles := _profiles(config):
        from compatlab.pytest_plugin.profiles import ProfilePlugin

        config.pluginmanager.register(ProfilePlugin(config, profiles))


def _profiles(config: pytest.Config) -> list[Path]:
    found: list[Path] = []
    for argument in config.args:
        path = (config.invocation_params.dir / argument.partition("::")[0]).resolve()
        folder = path.parent if path.suffix == ".toml" else path
        if folder.name == "matrix" and (folder.parent / "cases").is_dir() and path.exists():
            found += [path] if path.is_file() else sorted(path.glob("*.toml"))
    return list(dict.fromkeys(found))
