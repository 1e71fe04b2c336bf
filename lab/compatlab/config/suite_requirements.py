"""Finds what a project's tests need, in the places where projects say so."""

import configparser
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from packaging.dependency_groups import resolve_dependency_groups
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from compatlab.config import document, limits, lockfile, values
from compatlab.config.document import inside
from compatlab.errors import BadInput, unknown
from compatlab.files import decode_text
from compatlab.model.package_list import PackageList

_TEST, _DEV = ("test", "tests", "testing"), ("dev", "devel", "develop", "development")
_FILES = (
    *("requirements-{}.txt", "requirements_{}.txt", "{}-requirements.txt", "{}_requirements.txt"),
    *("requirements/{}.in", "requirements/{}.txt", "{}/requirements.txt"),
)
_NOT_FOR_TESTS = re.compile(
    r"(black|bump-?2?version|check-manifest|codecov|codespell|coveralls|flake8|furo|ipykernel"
    r"|ipython|isort|jupyter\w*|mkdocs\w*|mypy|myst|nox|pre-commit|prek|pylint|(based)?pyright|ruff"
    r"|sphinx\w*|towncrier|tox|twine|ty|types)(-.*)?|.*-sphinx-themes?"
)
"""Tools in a list for developers that no test imports, and that often lack an old Python."""
_PLUGINS = {
    r"--(no-)?cov\b": "pytest-cov",
    r"(?<![\w-])-n ?(\d|auto|logical)|--numprocesses|--dist\b": "pytest-xdist",
    r"--timeout\b|^timeout\s*=": "pytest-timeout",
    r"--benchmark-": "pytest-benchmark",
    r"--reruns\b": "pytest-rerunfailures",
    r"--asyncio-mode|^asyncio_mode\s*=": "pytest-asyncio",
}
"""The plugins that pytest's settings give away."""
_PYTEST_SECTIONS = (
    *(("pytest.ini", "pytest"), (".pytest.ini", "pytest")),
    *(("tox.ini", "pytest"), ("setup.cfg", "tool:pytest")),
)


class Declared(NamedTuple):
    """One requirement, and where the project states it."""

    line: str
    origin: str

    @property
    def name(self) -> str:
        return canonicalize_name(Requirement(self.line).name)

    @property
    def has_floor(self) -> bool:
        """Whether it excludes every release before some version, or names one source."""
        requirement = Requirement(self.line)
        operators = {each.operator for each in requirement.specifier}
        return bool(requirement.url or operators - {"<", "<=", "!="})


def read_toml(path: Path) -> dict[str, Any]:
    """Return a TOML file's table, which is empty if there is no such file."""
    if not path.exists():
        return {}
    with document.reading(path, limits.TOML_BYTES) as text:
        return document.parse(text)


def table_at(table: Mapping[str, Any], *keys: str) -> dict[str, Any]:
    """Return a nested table, or an empty one."""
    found: Any = table
    for key in keys:
        found = found.get(key) if isinstance(found, dict) else None
    return found if isinstance(found, dict) else {}


def listed(table: Mapping[str, Any], key: str) -> list[str]:
    """Return a list of strings, which is empty if the key is absent."""
    found = table.get(key, [])
    if not isinstance(found, list) or not all(isinstance(each, str) for each in found):
        raise BadInput(f"{key} must be a list of strings")
    return found


class Sources:
    """The places where one project lists requirements."""

    def __init__(
        self,
        folder: Path,
        pyproject: dict[str, Any],
        package: str | None,
        extras: Mapping[str, list[str]],
        origin: str,
    ) -> None:
        """`origin` is the file that declares the extras."""
        self._folder, self._table, self._package = folder, pyproject, package
        self._extras, self._origin = extras, origin
        pdm = table_at(pyproject, "tool", "pdm", "dev-dependencies")
        with inside(folder / "pyproject.toml"):
            groups = {name: [it for it in listed(pdm, name) if it[:2] != "-e"] for name in pdm}
        if "dev-dependencies" in (uv := table_at(pyproject, "tool", "uv")):
            groups = groups | {"dev": uv["dev-dependencies"]}
        groups = groups | table_at(pyproject, "dependency-groups")
        self._groups = {str(canonicalize_name(name)): entries for name, entries in groups.items()}
        poetry = table_at(pyproject, "tool", "poetry")
        self._poetry = {"dev": table_at(poetry, "dev-dependencies")}
        for name in table_at(poetry, "group"):
            self._poetry[name] = table_at(poetry, "group", name, "dependencies")

    def requirements(self, names: Sequence[str], own: Collection[str]) -> tuple[Declared, ...]:
        """Return those of the named groups or extras, or else those of the likeliest place.

        `own` are the project's dependencies. A pin of one would defeat the `resolution` axis.
        """
        known = [*self._groups, *self._extras, *(it for it in self._poetry if self._poetry[it])]
        for name in names:
            if canonicalize_name(name) not in known:
                raise unknown("group or extra", name, known)
        found = self._named([*map(canonicalize_name, names)]) if names else self._likeliest()
        found = [it for it in found if not (it.name in own and "==" in it.line.partition(";")[0])]
        present = {each.name for each in found}
        needed = [name for name in ("pytest", *self._plugins()) if name not in present]
        return tuple(dict.fromkeys([*found, *(Declared(name, "") for name in needed)]))

    def _likeliest(self) -> list[Declared]:
        for_tests = self._named(_TEST) or self._files(_TEST) or self._hatch() or self._tox()
        if for_tests:
            return for_tests
        found = self._named(_DEV) or self._files(_DEV)
        if not (found or self._package):
            found = self._file("requirements.txt")
        return [each for each in found if not _NOT_FOR_TESTS.fullmatch(each.name)]

    def _named(self, names: Sequence[str]) -> list[Declared]:
        found: list[Declared] = []
        with inside(self._folder / "pyproject.toml"):
            for name in names:
                found += self._declared(self._group(name), f"the group {name}")
                found += self._declared(self._extras.get(name, []), f"the extra {name}")
                lines = [_from_poetry(*each) for each in self._poetry.get(name, {}).items()]
                found += self._declared([*filter(None, lines)], f"Poetry's group {name}")
        return found

    def _group(self, name: str) -> Sequence[str]:
        try:
            return resolve_dependency_groups(self._groups, name) if name in self._groups else ()
        except ExceptionGroup as errors:
            cause = ": ".join(map(str.strip, str(errors.exceptions[0]).splitlines()[:2]))
            raise BadInput(f"the group {name}: {cause}") from None

    def _declared(
        self, lines: Sequence[str], origin: str, within: frozenset[str] = frozenset()
    ) -> list[Declared]:
        """Check the lines, and replace one that names the project itself by its extras."""
        found = []
        for line in map(values.requirement, lines):
            requirement = Requirement(line)
            if canonicalize_name(requirement.name) != self._package:
                found.append(Declared(line, origin))
                continue
            for extra in sorted(set(map(canonicalize_name, requirement.extras)) - within):
                inner = self._extras.get(extra, [])
                for each in self._declared(inner, f"the extra {extra}", within | {extra}):
                    found.append(each._replace(line=with_marker(each.line, requirement.marker)))
        return found

    def _files(self, words: Sequence[str]) -> list[Declared]:
        names = (pattern.format(word) for word in words for pattern in _FILES)
        return next(filter(None, map(self._file, names)), [])

    def _file(self, name: str) -> list[Declared]:
        path = self._folder / name
        if not path.is_file():
            return []
        return self._from_list(lockfile.load(path), decode_text(path.read_bytes()), name)

    def _from_list(self, read: PackageList, text: str, origin: str) -> list[Declared]:
        extras = re.findall(r"(?m)^(?:-e +)?\.\.?/?(\[[\w, .-]+\])", text) if self._package else []
        return self._declared(
            [*read.requirements, *(f"{self._package}{e}" for e in extras)], origin
        )

    def _hatch(self) -> list[Declared]:
        for name in ("hatch-test", *_TEST):
            settings = table_at(self._table, "tool", "hatch", "envs", name)
            with inside(self._folder / "pyproject.toml"):
                lines = listed(settings, "dependencies") + listed(settings, "extra-dependencies")
                found = self._declared([it for it in lines if "{" not in it], f"Hatch's {name}")
                features = listed(settings, "features")
            if found := found + self._named([*map(canonicalize_name, features)]):
                return found
        return []

    def _tox(self) -> list[Declared]:
        """Return what tox installs in every environment. A line for some factors is left out."""
        in_toml = table_at(read_toml(self._folder / "tox.toml"), "env_run_base")
        settings = in_toml or table_at(self._table, "tool", "tox", "env_run_base")
        settings = settings or self._ini("tox.ini", "testenv")

        def lines(key: str) -> list[str]:
            found: Any = settings.get(key, [])
            given = found.splitlines() if isinstance(found, str) else map(str, found)
            texts = (re.sub(r"\{(toxinidir|tox_root)\}(/|\{/\})", "", it.strip()) for it in given)
            return [it for it in texts if it and not re.match(r"[\w!,{}.-]+ ?: |.*\{", it)]

        text = "\n".join(lines("deps"))
        with inside(self._folder / "tox.ini"):
            read = lockfile.parse(text, "tox.ini", self._folder) if text else PackageList()
        names = re.findall(r"[\w.-]+", " ".join(lines("extras") + lines("dependency_groups")))
        named = self._named([*map(canonicalize_name, names)])
        return self._from_list(read, text, "tox's settings") + named

    def _ini(self, name: str, section: str) -> dict[str, str]:
        path = self._folder / name
        if not path.is_file():
            return {}
        parser = configparser.ConfigParser(interpolation=None, strict=False)
        with document.reading(path, limits.TOML_BYTES) as text:
            try:
                parser.read_string(text)
            except configparser.Error as error:
                raise BadInput(
                    " ".join(error.message.replace("'<string>'", "it").split())
                ) from None
        return dict(parser[section]) if parser.has_section(section) else {}

    def _plugins(self) -> Iterator[str]:
        """Yield the plugins without which pytest would refuse the project's settings."""
        tables = [table_at(read_toml(self._folder / "pytest.toml"), "pytest")]
        tables += [table_at(self._table, "tool", "pytest", *more) for more in ([], ["ini_options"])]
        tables += [self._ini(*place) for place in _PYTEST_SECTIONS]
        for settings in tables:
            text = "\n".join(f"{key} = {value}" for key, value in settings.items())
            yield from (name for it, name in _PLUGINS.items() if re.search(it, text, re.MULTILINE))
            required = str(settings.get("required_plugins", ""))
            yield from map(canonicalize_name, re.findall(r"(?<![\w.=<>])[A-Za-z][\w.-]*", required))


def with_marker(line: str, marker: object) -> str:
    """Return a requirement that applies only where this marker holds as well as its own."""
    own = Requirement(line).marker
    if not marker:
        return line
    both = f"({own}) and ({marker})" if own else marker
    return values.requirement(f"{line.partition(';')[0].strip()} ; {both}")


def _from_poetry(name: str, given: Any) -> str | None:
    """Return one of Poetry's dependencies as a requirement. None for a path or a repository."""
    table = given if isinstance(given, dict) else {"version": given}
    version = table.get("version")
    if version is None:
        return None
    extras = f"[{','.join(table['extras'])}]" if table.get("extras") else ""
    markers = [
        f"python_version {operator} '{number}'"
        for operator, number in re.findall(r"([<>=!]+)([\d.]+)", _range(table.get("python", "*")))
    ]
    markers += [f"({table['markers']})"] if "markers" in table else []
    return f"{name}{extras}{_range(version)}" + (f"; {' and '.join(markers)}" if markers else "")


def _range(written: object) -> str:
    """Convert Poetry's `^1.2`, `~1.2` and `1.2`. A choice of several ranges becomes any version."""
    text = written.replace(" ", "") if isinstance(written, str) and "|" not in written else "*"
    if found := re.fullmatch(r"([\^~])((\d+(?:\.\d+)*).*)", text):
        numbers = [int(each) for each in found[3].split(".")]
        first = next((place for place, each in enumerate(numbers) if each), len(numbers) - 1)
        place = first if found[1] == "^" else min(1, len(numbers) - 1)
        return f">={found[2]},<{'.'.join(map(str, [*numbers[:place], numbers[place] + 1]))}"
    return "" if text == "*" else f"=={text}" if text[:1].isdigit() else text
