"""Reads how a project tests itself: its tox settings, noxfile, workflows and lock file."""

from functools import reduce
from pathlib import Path

from compatlab.config.matrix import locks, nox, tox, workflows
from compatlab.config.matrix.record import Matrix
from compatlab.packages.services import Services

__all__ = ["Matrix", "read_matrix"]


def read_matrix(folder: Path, services: Services, *, trusted: bool = True) -> Matrix:
    """Return what all of them say. tox and nox run a project's code, so they need `trusted`."""
    parts = [tox.read(folder, services), nox.read(folder, services)] if trusted else []
    return reduce(Matrix.merged, [*parts, workflows.read(folder), locks.read(folder, services)])
