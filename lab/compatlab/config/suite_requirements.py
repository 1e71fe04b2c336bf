"""Finds what a project's tests need, in the places where projects say so."""

import configparser
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from packaging.dependency_groups import resolve_dependency_groups
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from compatlab.config import document, limits, lockfile, values
from compatlab.config.document import inside, table_at
from compatlab.config.matrix.record import Matrix, Requirements
from compatlab.config.optional_imports import extras_for_tests, optional_modules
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


class Choice(NamedTuple):
    """The user's say in what is installed for the tests."""

    groups: Sequence[str] = ()
    """Groups or extras in place of what the project lists for its tests."""
    extras: Sequence[str] = ()
    """Installed as well, in place of those that skipped imports ask for."""
    no_group: bool = False
    """Whether to leave out all that the project lists for its tests."""
    skipped: frozenset[str] = frozenset()
    """Modules for which a run has skipped tests."""


def read_toml(path: Path) -> dict[str, Any]:
    """Return a TOML file's table, which is empty if there is no such file."""
    if not path.exists():
        return {}
    with document.reading(path, limits.TOML_BYTES) as text:
        return document.parse(text)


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
        matrix: Matrix,
    ) -> None:
        """`origin` is the file that declares the extras."""
        self._folder, self._table, self._package = folder, pyproject, package
        self._extras, self._origin, self._matrix = extras, origin, matrix
        self.not_followed: list[str] = []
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

    def requirements(
        self, choice: Choice, own: Collection[str], files: Callable[[], Mapping[str, Path]]
    ) -> tuple[Declared, ...]:
        """Return the chosen ones, or else those of tox or of the likeliest place.

        `own` are the project's dependencies. A pin of one would defeat the `resolution` axis.
        """
        known = [*self._groups, *self._extras, *(it for it in self._poetry if self._poetry[it])]
        for name in choice.groups:
            if canonicalize_name(name) not in known:
                raise unknown("group or extra", name, known)
        found = self._named([*map(canonicalize_name, choice.groups)])
        if not (choice.groups or choice.no_group):
            found = self._resolved_by_tox() or self._likeliest()
        for name in choice.extras:
            if canonicalize_name(name) not in self._extras:
                raise unknown("extra", name, list(self._extras))
            found += self._extra(name, f"the extra {name}")
        if self._extras and choice._replace(skipped=frozenset()) == Choice():
            installed = {*own, *(each.name for each in found), self._package or "", "pytest"}
            modules = optional_modules(files()) | choice.skipped
            for name, module in extras_for_tests(modules, self._extras, installed).items():
                found += self._extra(name, f"the extra {name} (tests ask for {module})")
        found = [it for it in found if not (it.name in own and "==" in it.line.partition(";")[0])]
        present = {each.name for each in found}
        needed = [name for name in ("pytest", *self._plugins()) if name not in present]
        return tuple(dict.fromkeys([*found, *(Declared(name, "") for name in needed)]))

    def _extra(self, name: str, origin: str) -> list[Declared]:
        with inside(self._folder / self._origin):
            return self._declared(self._extras.get(canonicalize_name(name), []), origin)

    def _resolved_by_tox(self) -> list[Declared]:
        """Return what tox installs. A marker keeps a line to the interpreters that have it."""
        lists: dict[str | None, list[Declared]] = {}
        for it in self._matrix.environments:
            lists[it.python] = self._of_environment(it)
        # No marker tells a free-threaded build from the usual one of its series.
        lists = {k: v for k, v in lists.items() if not (k and k.endswith("t") and k[:-1] in lists)}
        found = []
        for each in dict.fromkeys(line for lines in lists.values() for line in lines):
            if each in next(iter(lists.values())):
                lacking = [it for it in lists if it and each not in lists[it]]
                marker = " and ".join(_python_marker(it, negated=True) for it in lacking)
            else:
                marker = " or ".join(_python_marker(it) for it in lists if it and each in lists[it])
            found.append(each._replace(line=with_marker(each.line, marker)))
        return found

    def _of_environment(self, environment: Requirements) -> list[Declared]:
        file, text = self._matrix.tox_file, "\n".join(environment.deps)
        with inside(self._folder / file):
            read = lockfile.parse(text, file, self._folder) if text else PackageList()
            found = self._from_list(read, text, f"the deps in {file}")
            for name in environment.groups:
                found += self._declared(self._group(canonicalize_name(name)), f"the group {name}")
        left = [it.text for it in read.skipped if not re.match(r"(-e +)?\.(\[|$)", it.text)]
        self.not_followed += [f"`{line}` among the deps in {file}" for line in left]
        if read.constraints:
            self.not_followed.append(f"the constraints among the deps in {file}")
        for name in environment.extras:
            found += self._extra(name, f"the extra {name}")
        return found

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
        """Return the plain lines of tox's base environment, for when tox itself gave no answer."""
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
        options = (self._matrix.options, *(each.options for each in self._matrix.by_python))
        tables += [{"addopts": " ".join(each)} for each in options]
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


def _python_marker(python: str, *, negated: bool = False) -> str:
    """Return the marker for a value of the `python` axis."""
    equals, joiner = ("!=", " or ") if negated else ("==", " and ")
    name = "pypy" if python.startswith("pypy") else "cpython"
    terms = [f"implementation_name {equals} '{name}'"]
    terms += [f"python_version {equals} '{it}'" for it in re.findall(r"3\.\d+", python)]
    return f"({joiner.join(terms)})"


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
