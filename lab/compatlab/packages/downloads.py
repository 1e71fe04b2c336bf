"""Has uv install exact files, and download each of them only once.

Where an index sends no caching headers, as many mirrors do, uv would fetch and unpack every wheel
for every install. A file with a known hash cannot be stale, so uv is kept offline once it has all.
"""

import contextlib
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from compatlab import files
from compatlab.cache import FETCHED
from compatlab.errors import LabError
from compatlab.model.case import digest
from compatlab.packages import uv_errors
from compatlab.packages.lock import Package, Target, pylock
from compatlab.packages.uv import UvResult

if TYPE_CHECKING:
    from compatlab.packages.services import Services

_GROWTH = 5
"""About how many times its own size a wheel takes once unpacked, in uv's cache and in the pool."""


def install(
    services: "Services", packages: Sequence[Package], target: Target, place: list[str], label: str
) -> None:
    """Installs packages that need no build. `place` has the flags that say where."""

    def run(chosen: Sequence[Package], flags: list[str], *, offline: bool) -> UvResult:
        return services.uv.run(
            ["pip", "install", "--requirements=pylock.toml", *flags],
            files=pylock(*(each.table for each in chosen)),
            variables=dict(target.variables),
            offline=offline,
        )

    offline = services.network.offline or services.uv.is_down
    remote = [each for each in packages if any("url" in file for file in each.files)]
    if not offline and remote and all(file.get("hashes") for it in remote for file in it.files):
        cache = services.cache.downloads("uv")
        with contextlib.ExitStack() as held:
            if missing := _claim(held, cache, remote, target):
                services.cache.expect(_GROWTH * sum(each.size for each in missing.values()))
                aside = held.enter_context(files.temporary_folder("fetch", cache))
                flags = [f"--target={aside}", f"--python={target.python}", *target.flags]
                done = run([*missing.values()], [*flags, "--link-mode=hardlink"], offline=False)
                if not done.ok and "Hash mismatch" not in done.stderr:
                    raise uv_errors.failure(done.stderr, label)
                for mark in missing:
                    mark.touch()
        if run(packages, place, offline=True).ok:
            return
    # uv's cache may hold an older file of the same name, which the lock's hash then rejects.
    for retry in ([], *([] if offline else [["--refresh"]]), ["--no-cache"]):
        done = run(packages, place + retry, offline=offline)
        if done.ok:
            return
        if "Hash mismatch" not in done.stderr:
            raise uv_errors.failure(done.stderr, label)
    raise LabError(
        f"cannot install {label}: a file does not have the hash that its index gave; "
        "run again if it was just replaced"
    )


def _claim(
    held: contextlib.ExitStack, cache: Path, packages: Sequence[Package], target: Target
) -> dict[Path, Package]:
    """Locks and returns the packages that nobody has fetched, by the file that will say so."""
    marks = {
        cache
        / FETCHED
        / it.name
        / digest(it.content, len(it.files) > 1 and target.identity)[:16]: it
        for it in packages
    }
    missing = {}
    for mark in sorted(each for each in marks if not each.exists()):
        with contextlib.ExitStack() as turn:
            turn.enter_context(files.lock(mark.with_suffix(".lock")))
            if not mark.exists():
                missing[mark] = marks[mark]
                held.push(turn.pop_all())
    return missing
