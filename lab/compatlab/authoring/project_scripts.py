"""Finds the script and the files of a Rust or Julia project that is given in place of a script."""

import os
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from compatlab import toolchains
from compatlab.authoring import script_files
from compatlab.cache import default_root
from compatlab.config import limits
from compatlab.config.document import read_bytes
from compatlab.errors import BadInput
from compatlab.model.case import CopiedFrom, File
from compatlab.packages.project_files import project_files


def script_of(path: Path) -> Path:
    """Return the script of a project's folder or manifest, and any other path as it is."""
    languages = toolchains.languages().values()
    for language in languages:
        folder = path.parent if path.name == language.manifest else path
        if os.path.isfile(folder / language.manifest):
            for name in language.entry_points:
                if os.path.isfile(folder / name):
                    return folder / name
            raise BadInput(
                f"{path}: the project has no {' or '.join(language.entry_points)}; "
                f"name the {language.suffix} file that is to run"
            )
    if os.path.isdir(path):
        manifests = " or ".join(each.manifest for each in languages)
        raise BadInput(f"{path} is a folder with no {manifests}; name a script in it")
    return path


def name_of(path: Path) -> str:
    """Return the name of a script's case. The entry point of a project goes by its folder."""
    whole, language = PurePosixPath(os.path.abspath(path)), toolchains.language_of(path.name)
    root = language and language.root_of(whole, _read)
    if language and path.name == language.manifest:
        return whole.parent.name
    if language and root and whole.relative_to(root).as_posix() in language.entry_points:
        return root.name
    return path.stem


def gather(
    path: Path, extra: Iterable[Path]
) -> tuple[str, dict[str, File], CopiedFrom, list[str]] | None:
    """Return the script's name in its project, the project's files, their origin, and remarks.

    None for a script that belongs to no project.
    """
    whole = Path(os.path.abspath(path))
    language = toolchains.language_of(whole.name)
    found = language and language.root_of(PurePosixPath(whole), _read)
    if not (language and found):
        return None
    root = Path(found)
    name = whole.relative_to(root).as_posix()
    listed = project_files(root, default_root().resolve())
    # Many projects tell git to ignore their lock, and a stale one may be the very cause.
    names = {name, language.manifest, language.lock_name, *listed.taken}
    paths = {each: root / each for each in sorted(names) if (root / each).is_file()}
    size = sum(each.stat().st_size for each in paths.values())
    if len(paths) > limits.CASE_FILES or size > limits.CASE_BYTES:
        raise BadInput(
            f"{root}: the project exceeds the limit of {limits.CASE_FILES:,} files or "
            f"{limits.CASE_BYTES >> 20} MiB; move the reproducer to a folder of its own, and "
            f"name the project with -a {language.prefix}.NAME=PATH"
        )
    files = {
        each: File(read_bytes(file, limits.CASE_BYTES), os.access(file, os.X_OK))
        for each, file in paths.items()
    }
    for each in extra:
        files |= script_files.given_files(root, each)
    remarks = [f"copied the project {root.name}: {len(files)} files"]
    if language.lock_name in files:
        remarks[0] += f", with its {language.lock_name}"
    if left_out := [each for each in listed.left_out if each not in files]:
        remarks.append(f"not copied: {', '.join(left_out[:5])}; --file PATH adds one")
    return name, files, CopiedFrom(str(root), os.getcwd()), remarks


def _read(path: PurePosixPath) -> File | None:
    return File(read_bytes(Path(path), limits.CASE_BYTES)) if os.path.isfile(path) else None
