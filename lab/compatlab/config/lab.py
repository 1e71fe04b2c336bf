"""Finds a lab, the folder with cases/ and matrix/, and loads its cases and profiles."""

import logging
import os
from dataclasses import dataclass
from pathlib import Path

from compatlab.axes.selector import fits_value, is_literal
from compatlab.config.case import load_case
from compatlab.config.document import children, inside
from compatlab.config.profile import load_profile
from compatlab.config.project_layout import discovers_folders, is_in_project, is_project
from compatlab.errors import BadInput, choose, unknown
from compatlab.model.case import Case, Profile
from compatlab.packages.project_files import HIDDEN_STORE as HIDDEN_STORE
from compatlab.packages.project_files import LAB_FOLDER

log = logging.getLogger(__name__)

DEFAULT_PROFILE = "local"

_CASE_FILE = "case.toml"
_PACKAGE = Path(__file__).resolve().parent.parent


@dataclass(frozen=True)
class Lab:
    root: Path
    bundled: bool = False

    @classmethod
    def find(cls, folder: Path | None = None) -> "Lab":
        """The lab of the given folder, else that of the current folder, else the bundled lab."""
        lab = cls.in_project(folder or Path.cwd())
        if folder is not None:
            if not (lab.root / "cases").is_dir():
                raise BadInput(
                    f"{folder} is not a lab: it has no folder cases/; run `compatlab init` there"
                )
            return lab
        is_lab = all((lab.root / part).is_dir() for part in ("cases", "matrix"))
        return lab if is_lab else cls.of_package()

    @classmethod
    def in_project(cls, folder: Path) -> "Lab":
        """The lab that a folder has, or the place where a new one does not break its build."""
        folder = folder.resolve()
        if (folder / LAB_FOLDER / "cases").is_dir():
            return cls(folder / LAB_FOLDER)
        has_own_matrix = any(each.suffix != ".toml" for each in folder.glob("matrix/[!.]*"))
        if (folder / "cases").is_dir() or not (has_own_matrix or discovers_folders(folder)):
            return cls(folder)
        return cls(folder / LAB_FOLDER)

    @classmethod
    def of_package(cls) -> "Lab":
        """The bundled lab: inside the package in a wheel, and at the top of a checkout."""
        packed = _PACKAGE / "bundled"
        return cls(packed if packed.is_dir() else _PACKAGE.parent.parent, bundled=True)

    @property
    def default_store(self) -> Path:
        """A store that exists; else reports/, unless that would litter a Python project."""
        folder = Path.cwd() if self.bundled else self.root
        if _is_store(folder / "reports"):
            return folder / "reports"
        if not self.bundled and folder.name == LAB_FOLDER and is_project(folder.parent):
            older = folder.parent / "reports"
            return older if _is_store(older) else folder.parent / HIDDEN_STORE
        if folder.name == LAB_FOLDER and (folder.parent / HIDDEN_STORE).is_dir():
            return folder.parent / HIDDEN_STORE
        if (folder / HIDDEN_STORE).is_dir() or (self.bundled and is_in_project(folder)):
            return folder / HIDDEN_STORE
        return folder / "reports"

    def profile_paths(self) -> dict[str, Path]:
        found = _visible(self.root / "matrix")
        return {path.stem: path for path in found if path.suffix.lower() == ".toml"}

    def case_paths(self) -> dict[str, Path]:
        """Each case's `case.toml`."""
        return {path.parent.name: path for path in self._tomls() if path.name.lower() == _CASE_FILE}

    def _tomls(self) -> list[Path]:
        found = (path for folder in _visible(self.root / "cases") for path in _visible(folder))
        return [path for path in found if ".toml" in path.name.lower()]

    def profile(self, name: str | None = None) -> Profile:
        """A profile by its name, or by the path of its file."""
        if name and name.lower().endswith(".toml") and Path(name).is_file():
            return load_profile(Path(name))
        paths = self.profile_paths()
        if name is None and not paths:
            return Profile(name=DEFAULT_PROFILE)
        with inside(self.root / "matrix"):
            name = choose("profile", name or DEFAULT_PROFILE, paths)
        return load_profile(paths[name])

    def case(self, name: str) -> Case:
        paths = self.case_paths()
        with inside(self.root / "cases"):
            name = choose("case", name, paths)
        return load_case(paths[name])

    def cases(self, profile: Profile | None = None) -> dict[str, Case]:
        """The cases that a profile names, in its order, or all of them."""
        paths = self.case_paths()
        for path in self._tomls():
            if path.parent.name not in paths:
                log.warning("%s is left out; name it %s to make a case of it", path, _CASE_FILE)
        if profile is None:
            return {name: load_case(path) for name, path in paths.items()}
        if not paths:
            raise BadInput(f"{self.root / 'cases'}: no folder in it holds a case.toml")
        names: dict[str, None] = {}
        with inside(self.profile_paths().get(profile.name, profile.name)):
            for glob in profile.cases:
                fitting = [name for name in paths if fits_value("case", glob, name)]
                if not fitting:
                    raise unknown("case", glob, paths)
                names |= dict.fromkeys(fitting)
        cases = {name: load_case(paths[name]) for name in names}
        with inside(self.profile_paths().get(profile.name, profile.name)):
            self._check_names(profile, cases)
        return cases

    def _check_names(self, profile: Profile, cases: dict[str, Case]) -> None:
        known = {
            "case": list(self.case_paths()),
            "subject": [name for case in cases.values() for name in case.subjects],
        }
        for selector in profile.include + profile.exclude:
            for key, names in known.items():
                for pattern in selector.get(key, ()):
                    if is_literal(key, pattern):
                        choose(key, pattern, names)


def _is_store(folder: Path) -> bool:
    return any(folder.glob("runs/*/plan-*.json")) or (folder / "recorded" / "runs").is_dir()


def _visible(folder: Path) -> list[Path]:
    """The entries that are not hidden. Unlike a glob, it reports an unreadable folder."""
    found = children(folder) if os.path.isdir(folder) else []
    return [path for path in found if not path.name.startswith(".")]
