"""Fetches the files of a project that is not on this machine, and runs none of them."""

import io
import shutil
import tarfile
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

from compatlab.model.availability import Unavailable
from compatlab.model.status import Reason
from compatlab.packages import urls

if TYPE_CHECKING:
    from compatlab.packages.services import Services

_LARGEST = 512 << 20


def of_release(services: "Services", name: str, version: str, marks: Sequence[str] = ()) -> Path:
    """Return the cached folder of a release's sdist, with an empty file for each of `marks`."""

    def unpack(folder: Path) -> None:
        with services.announce(f"fetching the source of {name} {version}"):
            content = services.index.sdist(name, version)
        try:
            for path, data, mode in _files(content):
                (folder / name / path).parent.mkdir(parents=True, exist_ok=True)
                (folder / name / path).write_bytes(data)
                (folder / name / path).chmod(0o755 if mode & 0o100 else 0o644)
            for mark in marks:
                (folder / name / mark).touch()
        except (OSError, EOFError, tarfile.TarError, zipfile.BadZipFile) as error:
            raise Unavailable(Reason.NO_RELEASE, f"its sdist cannot be read: {error}") from None

    key = (name, version, marks, services.index.state(name, None))
    return services.cache.obtain("tree", key, f"source of {name} {version}", unpack).path / name


def of_commit(services: "Services", pinned_url: str) -> Path:
    """Return the cached folder of a git URL that names a commit."""
    repository, commit, _ = urls.split_git_url(pinned_url)
    name = PurePosixPath(repository).name.removesuffix(".git") or "project"

    def check_out(folder: Path) -> None:
        clone = services.repositories.clone(pinned_url)
        tree = clone.new_folder()
        clone.check_out(clone.commit_of(commit or "HEAD"), tree)
        shutil.copytree(tree, folder / name, symlinks=True, ignore=shutil.ignore_patterns(".git"))

    entry = services.cache.obtain("tree", (name, commit), f"source of {name}", check_out)
    return entry.path / name / urls.subdirectory(pinned_url)


def _files(archive: bytes) -> Iterator[tuple[PurePosixPath, bytes, int]]:
    """Yield an sdist's plain files, by their paths below its one top folder, with their modes."""
    if zipfile.is_zipfile(io.BytesIO(archive)):
        with zipfile.ZipFile(io.BytesIO(archive)) as zipped:
            _check_size(sum(each.file_size for each in zipped.infolist()))
            for entry in zipped.infolist():
                if not entry.is_dir() and (path := _inner(entry.filename)):
                    yield path, zipped.read(entry), entry.external_attr >> 16
        return
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        _check_size(sum(member.size for member in tar))
        for member in tar:
            if member.isfile() and (path := _inner(member.name)):
                file = tar.extractfile(member)
                yield path, file.read() if file else b"", member.mode


def _inner(name: str) -> PurePosixPath | None:
    """Return None for a path that leads outside, or that git would take for a repository's own."""
    parts = PurePosixPath(name).parts[1:]
    lowered = [part.lower() for part in parts]
    is_safe = parts and not {"..", ".git"} & {*lowered} and lowered != ["head"]
    return PurePosixPath(*parts) if is_safe else None


def _check_size(size: int) -> None:
    if size > _LARGEST:
        raise Unavailable(Reason.NO_RELEASE, f"its sdist holds over {_LARGEST >> 20} MiB")
