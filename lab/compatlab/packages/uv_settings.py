"""Finds uv's configuration files, and reads the settings that say where packages come from."""

import os
import re
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote, unquote, urlsplit

import msgspec
from msgspec import Struct
from msgspec.structs import replace
from packaging.utils import canonicalize_name

from compatlab.errors import BadInput
from compatlab.files import decode_text
from compatlab.model.cell import without_credentials

Table = dict[str, Any]


class Index(Struct, frozen=True, kw_only=True, rename="kebab"):
    """One `[[index]]` table."""

    url: str
    name: str | None = None
    default: bool = False
    explicit: bool = False
    format: str = "simple"
    ignore_error_codes: tuple[int, ...] | None = None
    table: Table = {}
    """As it was written, with the keys that only uv reads."""

    @classmethod
    def of(cls, table: Table, base: Path = Path()) -> Self:
        index = msgspec.convert(table, cls)
        url = located(index.url, base)
        return replace(index, url=url, table=table | {"url": url})

    @classmethod
    def at(cls, url: str, *, default: bool = False) -> Self:
        return cls.of({"url": url, "default": default})

    @property
    def login(self) -> tuple[str, str]:
        """The user and the password, from the index's variables or else its URL. May be empty."""
        prefix, parts = (
            "UV_INDEX_" + re.sub(r"\W", "_", self.name or "").upper(),
            urlsplit(self.url),
        )
        return (
            os.environ.get(f"{prefix}_USERNAME") or unquote(parts.username or ""),
            os.environ.get(f"{prefix}_PASSWORD") or unquote(parts.password or ""),
        )

    @property
    def table_with_login(self) -> Table:
        """The table for uv, with the login in its URL.

        uv must not have it as a variable, which it would expand in the URL of any dependency.
        """
        user, password = (quote(each, safe="") for each in self.login)
        if not (user or password) or self.url.startswith("file:"):
            return self.table
        login = f"{user}:{password}" if password else user
        return self.table | {"url": without_credentials(self.url).replace("://", f"://{login}@", 1)}


class UvSettings(Struct, frozen=True, kw_only=True, rename="kebab"):
    """One layer of uv's configuration."""

    index: list[Table] = []
    index_url: str | None = None
    extra_index_url: list[str] = []
    find_links: list[str] = []
    no_index: bool | None = None
    index_strategy: str | None = None
    keyring_provider: str | None = None
    allow_insecure_host: list[str] = []
    trusted_host: list[str] = []
    http_proxy: str | None = None
    https_proxy: str | None = None
    no_proxy: list[str] = []
    system_certs: bool = False
    native_tls: bool = False


def is_set(flag: str | None) -> bool:
    """Whether a variable or a setting is switched on."""
    return (flag or "").lower() in ("1", "true", "yes", "on")


def located(place: str, base: Path = Path()) -> str:
    """Returns a URL as it is, and a path as a `file:` URL."""
    return place if "://" in place else (base / os.path.expanduser(place)).resolve().as_uri()


def settings() -> list[UvSettings]:
    """Returns the layers by priority: project, user and system, with `[pip]` tables first."""
    files = list(_configuration_files())
    layers = [(path, table.get("pip", {})) for path, table in files] + files
    return [_settings(path, table) for path, table in layers]


def sources() -> tuple[dict[str, list[Table]], dict[str, Index]]:
    """Returns the current project's `[tool.uv.sources]` by package, and its indexes by name."""
    found: dict[str, list[Table]] = {}
    indexes: dict[str, Index] = {}
    projects = [] if is_set(os.environ.get("UV_NO_SOURCES")) else _projects()
    for path in reversed(projects):
        table = _uv_table(path) or {}
        declared = map(Index.of, _settings(path, table).index)
        indexes |= {each.name: each for each in declared if each.name}
        try:
            listed = msgspec.convert(table.get("sources", {}), dict[str, Table | list[Table]])
        except msgspec.ValidationError as error:
            raise BadInput(f"{path}: [tool.uv.sources] cannot be read: {error}") from None
        for name, given in listed.items():
            entries = given if isinstance(given, list) else [given]
            if len(entries) > 1:  # a cell has none of the project's extras or groups to choose by
                entries = [each for each in entries if not each.keys() & {"extra", "group"}]
            if entries:
                key = canonicalize_name(name)
                found[key] = [_source(key, each, path.parent, projects[-1]) for each in entries]
    return found, indexes


def _source(name: str, entry: Table, base: Path, root: Path) -> Table:
    """Returns the entry in a form that holds outside the project."""
    kept = {k: v for k, v in entry.items() if k not in ("extra", "group", "editable", "package")}
    if kept.pop("workspace", False):
        for member in (root, *_members(root)):
            if canonicalize_name(_toml(member).get("project", {}).get("name", "")) == name:
                kept["path"] = str(member.parent)
    elif "path" in kept and "git" not in kept:
        kept["path"] = str((base / str(kept["path"])).resolve())
    return kept


def _settings(path: Path, table: Table) -> UvSettings:
    try:
        read = msgspec.convert(table, UvSettings)
        return replace(
            read,
            index=[Index.of(each, path.parent).table for each in read.index],
            index_url=read.index_url and located(read.index_url, path.parent),
            extra_index_url=[located(each, path.parent) for each in read.extra_index_url],
            find_links=[located(each, path.parent) for each in read.find_links],
        )
    except msgspec.ValidationError as error:
        raise BadInput(f"{path}: its index settings cannot be read: {error}") from None


def _configuration_files() -> Iterator[tuple[Path, Table]]:
    """Yields the first file that exists at each level. UV_CONFIG_FILE replaces them all."""
    if named := os.environ.get("UV_CONFIG_FILE"):
        levels = [[Path(named)]]
    elif is_set(os.environ.get("UV_NO_CONFIG")):
        levels = []
    else:
        start = projects[-1].parent if (projects := _projects()) else Path.cwd()
        user = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
        system = [*(os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(":"), "/etc"]
        levels = [
            [up / name for up in (start, *start.parents) for name in ("uv.toml", "pyproject.toml")],
            [Path(user, "uv/uv.toml")],
            [Path(folder, "uv/uv.toml") for folder in system],
        ]
    for paths in levels:
        for path in paths:
            if (table := _uv_table(path)) is not None:
                yield path, table
                break


def _projects() -> list[Path]:
    """Returns the nearest pyproject.toml, and that of the workspace of which it is a member."""
    candidates = (folder / "pyproject.toml" for folder in (Path.cwd(), *Path.cwd().parents))
    found = list(filter(os.path.isfile, candidates))
    return found[:1] + [root for root in found[1:2] if found[0] in _members(root)]


def _members(root: Path) -> list[Path]:
    workspace = (_uv_table(root) or {}).get("workspace", {})

    def matches(key: str) -> set[Path]:
        patterns = (f"{each}/pyproject.toml" for each in workspace.get(key, []))
        return {path for each in patterns if each[0] != "/" for path in root.parent.glob(each)}

    return sorted(matches("members") - matches("exclude"))


def _uv_table(path: Path) -> Table | None:
    if not os.path.isfile(path):
        return None
    if path.name != "pyproject.toml":
        return _toml(path)
    tools = _toml(path).get("tool")
    table = tools.get("uv") if isinstance(tools, dict) else None
    return table if isinstance(table, dict) else None


def _toml(path: Path) -> Table:
    """Reads a file. Like uv, it skips a pyproject.toml that it cannot parse."""
    try:
        return tomllib.loads(decode_text(path.read_bytes(), "strict"))
    except (OSError, ValueError) as error:
        if path.name == "pyproject.toml":
            return {}
        raise BadInput(f"{path}: cannot be read: {error}") from None
