"""Gives another project a lab of its own."""

import json
import re
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

from compatlab.config.lab import Lab
from compatlab.errors import BadInput
from compatlab.model.cell import without_credentials

__all__ = ["Scaffolded", "own_source", "scaffold", "source_url"]

WORKFLOW = ".github/workflows/nightly.yml"
_FILES = Path(__file__).parent / "files"
_SUFFIX = ".in"
"""On every template, so that no tool takes one for a part of this package."""


class Scaffolded(NamedTuple):
    written: list[str]
    kept: list[str]
    """Files that were there already, with other content."""


def scaffold(folder: Path, source: str) -> Scaffolded:
    """Writes the files that `folder` lacks, and never replaces one."""
    files = {
        path.relative_to(_FILES).as_posix().removesuffix(_SUFFIX): path.read_text()
        for path in sorted(_FILES.rglob(f"*{_SUFFIX}"))
    }
    files["compatlab-requirements.txt"] = f"compatlab @ {source}\n"
    files["reports/.gitignore"] = "/*\n!/.gitignore\n!/recorded/\n"
    files[WORKFLOW] = (Lab.of_package().root / WORKFLOW).read_text()

    done = Scaffolded([], [])
    for name, text in files.items():
        path = folder / name
        try:
            if not (path.exists() or path.is_symlink()):
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(text)
                done.written.append(name)
            elif not path.is_file() or path.read_bytes() != text.encode():
                done.kept.append(name)
        except OSError as error:
            raise BadInput(f"cannot write {path}: {error.strerror}") from None
    return done


def source_url(written: str) -> str:
    """A path or a git URL as pip takes it. Never a bare name: no index has compatlab."""
    if re.fullmatch(r"(git\+)?(https?|ssh|file)://\S+", written):
        whole = written.startswith(("git+", "file:")) or written.endswith((".whl", ".tar.gz"))
        return without_credentials(written if whole else f"git+{written}")
    if Path(written).is_file() or Path(written, "pyproject.toml").is_file():
        return Path(written).resolve().as_uri()
    raise BadInput(f"{written!r} is neither a git URL, nor a checkout of compatlab, nor a wheel")


def own_source() -> str:
    """Where this copy of compatlab was installed from, as its installer recorded it (PEP 610)."""
    try:
        origin = json.loads(metadata.distribution("compatlab").read_text("direct_url.json") or "")
    except (metadata.PackageNotFoundError, ValueError):
        raise BadInput("cannot tell where compatlab came from; give --from URL or PATH") from None
    if vcs := origin.get("vcs_info"):
        return without_credentials(f"{vcs['vcs']}+{origin['url']}@{vcs['commit_id']}")
    return without_credentials(origin["url"])
