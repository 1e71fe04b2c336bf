"""Packages that come from a git repository or a folder, fixed to one state of their files."""

import hashlib
import os
import re
import shutil
import subprocess
from pathlib import Path
from urllib.parse import urlsplit, urlunsplit

from compatlab.model.cell import without_credentials
from compatlab.model.status import Reason
from compatlab.provision import machine
from compatlab.provision.context import Context
from compatlab.provision.failures import Unavailable

_ARCHIVES = (".whl", ".tar.gz", ".zip")
_NOT_SOURCE = re.compile(r"\.git|\.venv|\.nox|\.tox|__pycache__|.*\.egg-info|\.\w+_cache")


def is_archive(value: str) -> bool:
    return value.partition("#")[0].endswith(_ARCHIVES)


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
    for public, private in context.settings.urls.items():
        repository = split_git_url(public)[0]
        if url.removeprefix("git+").startswith(repository):
            return url.replace(repository, split_git_url(private)[0], 1)
    return url


def snapshot(context: Context, path: Path, toolchain: str) -> tuple[Path, str]:
    """A copy of a local project to build in, and the hash of its files.

    Building in place would write into the user's folder, and reuse the objects that another
    compiler left there. uv would also miss any edit outside `pyproject.toml`.
    """
    if not path.exists():
        raise Unavailable(Reason.NO_RELEASE, f"{path} does not exist")
    base, names, state = _survey(context, path)

    def copy() -> Path:
        from filelock import FileLock

        folder = context.cache.downloads("sources") / f"{state}-{toolchain}"
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.with_suffix(".lock")):
            if not folder.exists():
                partial = folder.with_suffix(".partial")
                shutil.rmtree(partial, ignore_errors=True)
                partial.mkdir()
                for name in names:
                    (partial / name).parent.mkdir(parents=True, exist_ok=True)
                    shutil.copy(base / name, partial / name)
                if path.is_dir() and (path / ".git").exists():  # versions may come from tags
                    (partial / ".git").symlink_to(path / ".git")
                partial.rename(folder)
        return folder if path.is_dir() else folder / path.name

    return context.once(("snapshot", path, toolchain), copy), state


def state_of(context: Context, path: Path) -> str | None:
    """The hash that `snapshot` would give now."""
    return _survey(context, path)[2] if path.exists() else None


def _survey(context: Context, path: Path) -> tuple[Path, list[str], str]:
    """A project's folder, the names of its files, and their hash."""

    def look() -> tuple[Path, list[str], str]:
        base, names = (path, _files(path)) if path.is_dir() else (path.parent, [path.name])
        return base, names, _hash(base, names)

    return context.once(("files", path), look)


def git(repository: str, *arguments: str) -> str:
    """What git prints. Raises `Unavailable`, which names the repository."""
    program = machine.which("git")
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


def _files(root: Path) -> list[str]:
    """What git would see, edits and new files included. Outside git, all but what builds leave."""
    listed = machine.output_of(["git", "-C", str(root), "ls-files", "-coz", "--exclude-standard"])
    names = set((listed or "").split("\0")) - {""} or {each.name for each in root.iterdir()}
    pending = [root / name for name in names if name.split("/")[0] not in ("build", "dist")]
    if listed:
        tracked = machine.output_of(["git", "-C", str(root), "ls-files", "-z", "build", "dist"])
        pending += [root / name for name in (tracked or "").split("\0") if name]
    found = []
    for path in pending:
        relative = path.relative_to(root)
        if any(map(_NOT_SOURCE.fullmatch, relative.parts)):
            continue
        if path.is_file():
            found.append(relative.as_posix())
        elif path.is_dir() and path.resolve() not in path.parents:
            pending += path.iterdir()
    return sorted(found)


def _hash(base: Path, names: list[str]) -> str:
    total = hashlib.sha256()
    for name in names:
        with (base / name).open("rb") as file:
            total.update(os.fsencode(name) + hashlib.file_digest(file, "sha256").digest())
    return total.hexdigest()[:16]
