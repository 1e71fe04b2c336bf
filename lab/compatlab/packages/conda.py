"""Interpreters, compilers and drivers from conda-forge, with no conda and no root."""

import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec

from compatlab import host
from compatlab.agent.scratch import remove
from compatlab.errors import LabError
from compatlab.model.availability import Unavailable
from compatlab.model.status import Reason
from compatlab.packages.context import Context


def host_subdir() -> str:
    """conda's name for this machine: linux-64, linux-aarch64, osx-arm64."""
    if host.system() == "macos":
        return "osx-arm64" if host.arch() == "aarch64" else "osx-64"
    return "linux-64" if host.arch() == "x86_64" else f"linux-{host.arch()}"


def cached(context: Context, specs: Sequence[str], subdir: str | None = None) -> Path | None:
    """The prefix for `specs`, if it was fetched before."""
    entry = context.cache.find("conda", (specs, subdir or host_subdir()), hardlinked=True)
    return entry.path if entry else None


def prefix(context: Context, label: str, specs: Sequence[str], subdir: str | None = None) -> Path:
    """A prefix that holds `specs`, for this machine or for the foreign `subdir`."""
    key = (tuple(specs), subdir or host_subdir())

    def build(folder: Path) -> None:
        with context.announce(f"fetching {label} from conda-forge"):
            _ask(context, label, {"specs": specs, "subdir": key[1], "prefix": str(folder)})

    def drop_packages(folder: Path) -> None:
        # A prefix is hard links into the unpacked packages, which its damage may have reached.
        for record in (folder / "conda-meta").glob("*.json"):
            remove(str(context.cache.downloads("conda") / "packages" / record.stem))

    def obtain() -> Path:
        cache = context.cache
        return cache.obtain(
            "conda", key, label, build, hardlinked=True, on_damage=drop_packages
        ).path

    return context.once(("conda", key), obtain)


def versions(context: Context, names: Sequence[str], subdir: str | None = None) -> list[str]:
    """Every version that the channel has of the packages that `names` or match specs select."""
    request = {"specs": names, "subdir": subdir or host_subdir()}
    return list(_ask(context, ", ".join(names), request)["versions"])


def _ask(context: Context, label: str, request: dict[str, Any]) -> dict[str, Any]:
    if context.offline or "conda" in context.unreachable:
        raise Unavailable(Reason.NETWORK, f"{label} is not here, and conda-forge is out of reach")
    request |= {
        "channel": os.environ.get("COMPATLAB_CONDA_CHANNEL") or "conda-forge",
        "cache": str(context.cache.downloads("conda")),
        "foreign": request["subdir"] != host_subdir(),
    }
    # A process of its own can be interrupted, and keeps rattler's threads out of the lab.
    done = subprocess.run(
        [sys.executable, "-P", str(Path(__file__).with_name("conda_process.py"))],
        input=msgspec.json.encode(request),
        capture_output=True,
    )
    if done.returncode != 0:
        said = done.stderr.decode(errors="replace").strip().splitlines()[-1:]
        raise LabError(f"fetching {label} broke off: {''.join(said) or done.returncode}")
    reply: dict[str, Any] = msgspec.json.decode(done.stdout)
    match reply.get("failure"):
        case None:
            return reply
        case "solve":
            summary = f"conda-forge has no {label} for {request['subdir']}"
            raise Unavailable(Reason.NO_TOOL, summary, reply["text"])
        case "network":
            if reply["index"]:
                context.unreachable.add("conda")
            summary = f"{label} is not here, and conda-forge is out of reach"
            raise Unavailable(Reason.NETWORK, summary, reply["text"])
    raise LabError(f"cannot install {label}: {' '.join(reply['text'].split())}")
