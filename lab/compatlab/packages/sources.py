"""Packages that come from a git repository or a folder, fixed to one state of their files."""

import hashlib
import json
import os
import re
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit, urlunsplit

from compatlab import host
from compatlab.model.availability import Unavailable
from compatlab.model.case import digest
from compatlab.model.cell import without_credentials
from compatlab.model.status import Reason
from compatlab.packages.context import Context
from compatlab.packages.project_files import ProjectFiles, project_files

_ARCHIVES = (".whl", ".tar.gz", ".zip")


def is_archive(value: str) -> bool:
    return value.partition("#")[0].endswith(_ARCHIVES)


def is_wheel(value: str) -> bool:
    return re.split("[#?]", value)[0].endswith(".whl")


def split_git_url(value: str) -> tuple[str, str | None, str]:
    """The repository as git takes it, the ref after `@` if any, and the `#` fragment."""
    url = re.sub(r"^git@([\w.-]+):", r"ssh://git@\1/", value).removeprefix("git+")
    parts = urlsplit(url)
    path, _, ref = parts.path.partition("@")
    repository = urlunsplit(parts._replace(path=path, fragment=""))
    return repository, ref or None, f"#{parts.fragment}" if parts.fragment else ""


def pin_git_url(value: str) -> str:
    """The URL with the commit that its ref names now. Raises `Unavailable`."""
    repository, ref, fragment = split_git_url(value)
    if not re.fullmatch("[0-9a-f]{40}", ref or ""):
        names = [ref, f"{ref}^{{}}"] if ref else ["HEAD"]
        refs = git(repository, "ls-remote", "--", repository, *names)
        listed = dict(line.split()[::-1] for line in refs.splitlines())
        order = [f"refs/tags/{ref}^{{}}", f"refs/tags/{ref}", f"refs/heads/{ref}", names[0]]
        commit = next((listed[name] for name in order if name in listed), None)
        if not commit and not re.fullmatch("[0-9a-f]{4,39}", ref or ""):
            summary = f"{without_credentials(repository)} has no branch or tag {ref or 'HEAD'}"
            raise Unavailable(Reason.NO_RELEASE, summary)
        ref = commit or ref
    return f"git+{repository}@{ref}{fragment}"


def with_credentials(context: Context, url: str) -> str:
    """The URL with the credentials that the user gave for exactly that repository or file."""
    repository = split_git_url(url)[0]
    given = context.settings.urls
    for public in sorted(given, key=lambda each: each != url):
        if split_git_url(public)[0] == repository:
            return url.replace(repository, split_git_url(given[public])[0], 1)
    return url


class Snapshot(NamedTuple):
    path: Path
    state: str
    """The hash of its files."""
    left_out: tuple[str, ...]
    """The project's files that a user might miss in it."""


def snapshot(context: Context, path: Path, toolchain: str) -> Snapshot:
    """Copies a local project or archive into the cache, under a name that its content decides.

    Building in place would write into the user's folder, and reuse the objects that another
    compiler left there. uv would also miss any edit outside `pyproject.toml`.
    """
    if not path.exists():
        raise Unavailable(Reason.NO_RELEASE, f"{path} does not exist")
    base, files, state = _survey(context, path)

    def copy() -> Path:
        from filelock import FileLock

        # The project's version may come from its tags.
        described = (path / ".git").exists() and host.output_of(
            ["git", "-C", str(path), "describe", "--tags", "--always"]
        )
        folder = context.cache.downloads("sources") / f"{state}-{digest(toolchain, described)[:12]}"
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.with_suffix(".lock")):
            if not folder.exists():
                partial = folder.with_suffix(".partial")
                shutil.rmtree(partial, ignore_errors=True)
                _copy(base, files.taken, partial)
                if path.is_dir():
                    _link_repository(path, partial)
                folder.with_suffix(".json").write_text(json.dumps(files.taken))
                partial.rename(folder)
        return folder if path.is_dir() else folder / path.name

    return Snapshot(context.once(("snapshot", path, toolchain), copy), state, files.left_out)


def fresh_copy(folder: Path, destination: Path) -> Path:
    """Copies a snapshot's own files, without what reading its metadata has added since."""
    _copy(folder, json.loads(folder.with_suffix(".json").read_text()), destination)
    if (folder / ".git").exists():
        (destination / ".git").symlink_to(folder / ".git")
    return destination


def state_of(context: Context, path: Path) -> str | None:
    """The hash that `snapshot` would give now."""
    return _survey(context, path)[2] if path.exists() else None


def _survey(context: Context, path: Path) -> tuple[Path, ProjectFiles, str]:
    """A project's folder, its files, and their hash."""

    def look() -> tuple[Path, ProjectFiles, str]:
        base, files = path.parent, ProjectFiles((path.name,), ())
        if path.is_dir():
            base, files = path, project_files(path, context.cache.root)
        return base, files, _hash(base, files.taken)

    return context.once(("files", path), look)


def _copy(base: Path, names: Sequence[str], destination: Path) -> None:
    destination.mkdir()
    for name in names:
        (destination / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(base / name, destination / name)


def _link_repository(project: Path, copy: Path) -> None:
    """Gives the copy the project's history, with an index in which nothing left out is deleted."""
    if (project / ".git").is_file():  # a work tree or a submodule
        (copy / ".git").symlink_to(project / ".git")
    elif (project / ".git").is_dir():
        (copy / ".git").mkdir()
        for entry in (project / ".git").iterdir():
            if entry.is_dir():
                (copy / ".git" / entry.name).symlink_to(entry)
            elif entry.is_file() and entry.suffix != ".lock":
                shutil.copy(entry, copy / ".git")
        deleted = host.output_of(["git", "-C", str(copy), "ls-files", "-dz"]) or ""
        left_out = [name for name in deleted.split("\0") if name and (project / name).exists()]
        if left_out:
            host.output_of(
                ["git", "-C", str(copy), "update-index", "--assume-unchanged", "--", *left_out]
            )


def git(repository: str, *arguments: str) -> str:
    """What git prints. Raises `Unavailable`, which names the repository."""
    program = host.which("git")
    if program is None:
        raise Unavailable(Reason.NO_TOOL, "git is not installed")
    where = without_credentials(repository)
    try:
        done = subprocess.run(
            [program, *arguments],
            env=os.environ | {"GIT_TERMINAL_PROMPT": "0", "LC_ALL": "C"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=1800 if arguments[0] == "clone" else 120,
        )
    except subprocess.TimeoutExpired:
        raise Unavailable(Reason.NETWORK, f"{where} did not answer") from None
    if done.returncode == 0:
        return done.stdout
    said = without_credentials(done.stderr)
    if re.search("not found|(not|to be) a git repository|does not exist|cannot change to", said):
        raise Unavailable(Reason.NO_RELEASE, f"{where} is no git repository", said)
    raise Unavailable(Reason.NETWORK, f"{where} is out of reach", said)


def _hash(base: Path, names: Sequence[str]) -> str:
    total = hashlib.sha256()
    for name in names:
        with (base / name).open("rb") as file:
            total.update(os.fsencode(name) + hashlib.file_digest(file, "sha256").digest())
    return total.hexdigest()[:16]
