"""Fetches interpreters, compilers and drivers from conda-forge, without conda and without root."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path

import msgspec
from msgspec import Struct

from compatlab import host, processes
from compatlab.agent.scratch import remove
from compatlab.cache import Cache
from compatlab.errors import LabError
from compatlab.memo import Memo
from compatlab.model.availability import Unavailable
from compatlab.model.status import Reason
from compatlab.packages.network import Announce, Network


class _Reply(Struct):
    """What `conda_process.py` prints."""

    versions: list[str] = []
    failure: str | None = None
    text: str = ""
    index: bool = False
    """Whether it was the channel's index that could not be fetched."""


def host_subdir() -> str:
    """Returns conda's name for this kind of machine: linux-64, linux-aarch64, osx-arm64."""
    if host.system() == "macos":
        return "osx-arm64" if host.arch() == "aarch64" else "osx-64"
    return "linux-64" if host.arch() == "x86_64" else f"linux-{host.arch()}"


class Conda:
    """The conda channel. `subdir` names a kind of machine, and defaults to this one."""

    def __init__(self, cache: Cache, network: Network, announce: Announce) -> None:
        self._cache, self._network, self._announce = cache, network, announce
        self._versions: Memo[tuple[tuple[str, ...], str], list[str]] = Memo()
        self._unsolvable: dict[tuple[tuple[str, ...], str], _Reply] = {}

    def cached(self, specs: Sequence[str], subdir: str | None = None) -> Path | None:
        """Returns the prefix for `specs` if it was fetched before."""
        entry = self._cache.find("conda", (specs, subdir or host_subdir()), hardlinked=True)
        return entry.path if entry else None

    def prefix(self, label: str, specs: Sequence[str], subdir: str | None = None) -> Path:
        """Returns a folder in which `specs` are installed. Raises `Unavailable`."""
        key = (tuple(specs), subdir or host_subdir())

        def build(folder: Path) -> None:
            with self._announce(f"fetching {label} from conda-forge"):
                self._ask(label, *key, prefix=folder)

        def drop_packages(folder: Path) -> None:
            # A prefix is hard links into the unpacked packages, so they may be damaged too.
            for record in (folder / "conda-meta").glob("*.json"):
                remove(str(self._cache.downloads("conda") / "packages" / record.stem))

        return self._cache.obtain(
            "conda", key, label, build, hardlinked=True, on_damage=drop_packages
        ).path

    def versions(self, names: Sequence[str], subdir: str | None = None) -> list[str]:
        """Returns every version of the packages that these names or match specs select."""
        key = (tuple(names), subdir or host_subdir())
        return self._versions.get(key, lambda: self._ask(", ".join(names), *key).versions)

    def _ask(
        self, label: str, specs: tuple[str, ...], subdir: str, prefix: Path | None = None
    ) -> _Reply:
        """Installs into `prefix`, or lists versions if there is none."""
        unreachable = f"{label} is not here, and conda-forge is out of reach"
        if self._network.offline or self._network.is_down("conda"):
            raise Unavailable(Reason.NETWORK, unreachable)
        known = self._unsolvable.get((specs, subdir)) if prefix else None
        reply = known or self._run(label, specs, subdir, prefix)
        match reply.failure:
            case None:
                return reply
            case "solve":
                self._unsolvable[specs, subdir] = reply
                summary = f"conda-forge has no {label} for {subdir}"
                raise Unavailable(Reason.NO_TOOL, summary, reply.text)
            case "network":
                if reply.index:
                    self._network.mark_down("conda")
                raise Unavailable(Reason.NETWORK, unreachable, reply.text)
        raise LabError(f"cannot install {label}: {' '.join(reply.text.split())}")

    def _run(self, label: str, specs: Sequence[str], subdir: str, prefix: Path | None) -> _Reply:
        request = {
            "specs": specs,
            "subdir": subdir,
            "prefix": prefix and str(prefix),
            "channel": os.environ.get("COMPATLAB_CONDA_CHANNEL") or "conda-forge",
            "cache": str(self._cache.downloads("conda")),
            "cross": subdir != host_subdir(),
        }
        # A process of its own can be interrupted, and keeps rattler's threads out of the lab.
        done = processes.run(
            [sys.executable, "-P", str(Path(__file__).with_name("conda_process.py"))],
            input=msgspec.json.encode(request),
            capture_output=True,
        )
        if done.returncode != 0:
            last_line = done.stderr.decode(errors="replace").strip().splitlines()[-1:]
            cause = "".join(last_line) or f"exit code {done.returncode}"
            raise LabError(f"fetching {label} failed: {cause}")
        return msgspec.json.decode(done.stdout, type=_Reply)
