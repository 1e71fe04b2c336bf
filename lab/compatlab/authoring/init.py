"""Writes the files of a new lab into a project, for `compatlab init`."""

import json
import os
import re
import tomllib
from collections.abc import Mapping
from importlib import metadata
from pathlib import Path, PurePath
from typing import NamedTuple

from packaging.specifiers import SpecifierSet

from compatlab.config.lab import Lab
from compatlab.errors import BadInput
from compatlab.model.cell import without_credentials

__all__ = ["Scaffolded", "own_source", "scaffold", "source_url"]

WORKFLOW = ".github/workflows/nightly.yml"
REQUIREMENTS = "compatlab-requirements.txt"
_FILES = Path(__file__).parent / "templates"
_SUFFIX = ".in"
"""On every template, so that no tool takes one for a part of this package."""
_BOOTSTRAP = "bootstrap.py"
_PAGES = 'COMPATLAB_PAGES: "{}"'
_PYTHONS = tuple(f"3.{minor}" for minor in range(10, 15))
"""The releases that a new nightly profile chooses from."""


class Scaffolded(NamedTuple):
    written: list[str]
    kept: list[str]
    """Files that were there already, with other content."""
    workflow: str


def scaffold(folder: Path, source: str, *, pages: bool = False) -> Scaffolded:
    """Write the files that `folder` lacks, and never replace one.

    With `pages`, the workflow deploys the dashboard to GitHub Pages.
    """
    # Beside a project's own code, even a new script can break its build.
    lab = Lab.in_project(folder).root.relative_to(folder.resolve())
    bootstrap = _name_for(folder, str(lab / _BOOTSTRAP), REQUIREMENTS)
    workflow = _name_for(folder, WORKFLOW, "compatlab jobs")
    places = {_BOOTSTRAP: bootstrap, "noxfile.py": "noxfile.py"}
    placeholders = {
        _BOOTSTRAP: bootstrap,
        "$PYTHONS": json.dumps(_nightly_pythons(folder)),
        _PAGES.format("true"): _PAGES.format(json.dumps(pages)),
    }
    files = {}
    for template in sorted(_FILES.rglob(f"*{_SUFFIX}")):
        name = template.relative_to(_FILES).as_posix().removesuffix(_SUFFIX)
        files[places.get(name, str(lab / name))] = _filled(template, placeholders)
    files[str(lab / REQUIREMENTS)] = f"compatlab @ {source}\n"
    if not lab.parts:  # the store of a lab in a subfolder ignores itself
        files["reports/.gitignore"] = "/*\n!/.gitignore\n!/recorded/\n"
    files[workflow] = _filled(Lab.of_package().root / WORKFLOW, placeholders)

    done = Scaffolded([], [], workflow)
    for name, text in files.items():
        path = folder / name
        try:
            if not os.path.lexists(path):
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(text)
                done.written.append(name)
            elif not path.is_file() or path.read_bytes() != text.encode():
                done.kept.append(name)
        except OSError as error:
            raise BadInput(f"cannot write {path}: {error.strerror}") from None
    return done


def _filled(template: Path, placeholders: Mapping[str, str]) -> str:
    text = template.read_text()
    for placeholder, value in placeholders.items():
        text = text.replace(placeholder, value)
    return text


def _name_for(folder: Path, usual: str, mark: str) -> str:
    """The usual name of a file, or `compatlab-NAME` if the project has its own file there.

    Every release's version of the lab's file contains `mark`.
    """
    for name in (usual, str(PurePath(usual).with_name(f"compatlab-{PurePath(usual).name}"))):
        path = folder / name
        if not os.path.lexists(path) or (path.is_file() and mark.encode() in path.read_bytes()):
            return name
    raise BadInput(f"{folder / usual} and {path} are both taken; rename the second")


def _nightly_pythons(folder: Path) -> list[str]:
    """The oldest, a middle and the newest Python that the project's `requires-python` admits."""
    try:
        project = tomllib.loads((folder / "pyproject.toml").read_text("utf-8"))["project"]
        required = SpecifierSet(project["requires-python"])
    except (OSError, ValueError, KeyError, TypeError):  # the project's own tools report that
        required = SpecifierSet()
    # `3.12` means its newest patch release.
    fitting = [each for each in _PYTHONS if f"{each}.99" in required] or _PYTHONS
    return list(dict.fromkeys([fitting[0], fitting[len(fitting) // 2], fitting[-1]]))


def source_url(written: str) -> str:
    """Turns a path or a git URL into the URL that pip takes. No index has compatlab by name."""
    if re.fullmatch(r"(git\+)?(https?|ssh|file)://\S+", written):
        whole = written.startswith(("git+", "file:")) or written.endswith((".whl", ".tar.gz"))
        return without_credentials(written if whole else f"git+{written}")
    if Path(written).is_file() or Path(written, "pyproject.toml").is_file():
        return Path(written).resolve().as_uri()
    raise BadInput(
        f"cannot install compatlab from {written!r}; give a git URL, a checkout or a wheel"
    )


def own_source() -> str:
    """Where this copy of compatlab was installed from, as its installer recorded it (PEP 610)."""
    try:
        origin = json.loads(metadata.distribution("compatlab").read_text("direct_url.json") or "")
    except (metadata.PackageNotFoundError, ValueError):
        raise BadInput("cannot tell where compatlab came from; give --from URL or PATH") from None
    if vcs := origin.get("vcs_info"):
        return without_credentials(f"{vcs['vcs']}+{origin['url']}@{vcs['commit_id']}")
    return without_credentials(origin["url"])
