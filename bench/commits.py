"""Real regressions, each searched by `compatlab bisect` and by `git bisect run`.

BENCH_REGRESSIONS names a TOML file, beside which the scripts lie. Each `[[regression]]` has:

- `name`, `repository` (a path), `good` and `bad`;
- `commit`, a text in the id or the subject of the commit that the bug's thread names;
- `axis`, `script` and perhaps further `arguments`, for `compatlab bisect`;
- `peer`, the shell command for `git bisect run`. `$SCRIPT` is the script's path;
- `compiled = true` if that command makes a clean build at each step.
"""

import json
import os
import subprocess
import sys
import time
import tomllib
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from typing import NamedTuple

import msgspec

from bench.timing import COMPATLAB, Row


class Regression(msgspec.Struct, forbid_unknown_fields=True):
    name: str
    repository: str
    good: str
    bad: str
    commit: str
    axis: str
    script: str
    peer: str
    arguments: tuple[str, ...] = ()
    compiled: bool = False


class Search(NamedTuple):
    commit: str
    """Its id and subject."""
    seconds: float
    """Until the commit is known, and for compatlab proved."""
    with_hunks: float = 0
    hunks: int = 0


def measure(folder: Path, rounds: int) -> Iterator[Row]:
    if not (listed := os.environ.get("BENCH_REGRESSIONS")):
        yield Row("real regressions", "not run: set BENCH_REGRESSIONS; see bench/commits.py", "")
        return
    home, tables = Path(listed).resolve().parent, tomllib.loads(Path(listed).read_text())
    for each in msgspec.convert(tables["regression"], list[Regression]):
        clone = folder / f"peer-{len(list(folder.iterdir()))}"
        _git(home, "clone", "--shared", each.repository, str(clone))
        runs = [(_ours(home, each), _peers(home, each, clone)) for _ in range(rounds)]
        ours, peers = zip(*runs, strict=True)
        found = f"{ours[0].commit}, {ours[0].hunks} hunks; git bisect run: {peers[0].commit[:10]}"
        yield Row(each.name, found, each.commit, all(each.commit in it.commit for it in ours))
        if any(it.commit[:10] != ours[0].commit[:10] for it in peers):
            continue  # a command that fails early would look fast
        own, peer = (median(it.seconds for it in side) for side in (ours, peers))
        whole, target = median(it.with_hunks for it in ours), 0.5 if each.compiled else 1
        times = (
            f"{own / peer:.2f}x git bisect run ({own:.1f} s to {peer:.1f} s); {whole:.1f} s in all"
        )
        yield Row("its commit, with the proof", times, f"{target}x", own <= target * peer)


def _ours(home: Path, case: Regression) -> Search:
    over = f"{case.axis}={(home / case.repository).resolve()}@{case.good}..{case.bad}"
    command = [COMPATLAB, "bisect", case.script, "--over", over, "--json", *case.arguments]
    started, pipe = time.perf_counter(), subprocess.PIPE
    with subprocess.Popen(command, cwd=home, stdout=pipe, stderr=pipe, text=True) as process:
        assert process.stdout and process.stderr
        said = [(time.perf_counter() - started, line) for line in process.stderr]
        printed = process.stdout.read()
    whole = time.perf_counter() - started
    proved = [seconds for seconds, line in said if line.startswith("narrowing ")]
    if process.returncode or not proved:
        sys.exit(f"{case.name}: no commit\n{''.join(line for _, line in said)}{printed}")
    (change,) = json.loads(printed)["changes"]
    commit = f"{change['commit']['id'][:10]} {change['commit']['subject']}"
    return Search(commit, proved[0], whole, len(change["hunks"]))


def _peers(home: Path, case: Regression, clone: Path) -> Search:
    """It begins as a user does, with a checkout of the bad end and nothing built."""
    _git(clone, "checkout", "--force", "--detach", case.bad)
    _git(clone, "clean", "-dfx")
    started = time.perf_counter()
    _git(clone, "bisect", "start", case.bad, case.good)
    _git(clone, "bisect", "run", "env", f"SCRIPT={home / case.script}", "sh", "-c", case.peer)
    seconds = time.perf_counter() - started
    commit = _git(clone, "log", "-1", "--format=%H %s", "refs/bisect/bad")
    _git(clone, "bisect", "reset")
    return Search(commit, seconds)


def _git(folder: Path, *arguments: str) -> str:
    done = subprocess.run(["git", *arguments], cwd=folder, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"git {' '.join(arguments)} failed:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
    return done.stdout
