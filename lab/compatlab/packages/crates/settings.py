"""Reads from the user's cargo configuration where crates come from, and nothing else.

Flags, wrappers, linkers and patches are left out, since they would change what a cell builds.
"""

import os
import re
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from compatlab.errors import BadInput
from compatlab.files import decode_text

CRATES_IO = "sparse+https://index.crates.io/"
_TABLES = ("source", "registries", "registry", "http", "net", "credential-alias")
_PATHS = ("directory", "local-registry", "cainfo")
_VARIABLE = re.compile(r"CARGO_(REGISTRIES|REGISTRY|HTTP|NET)_\w+")


class Place(NamedTuple):
    """Where a registry's index is."""

    kind: str
    """`sparse`, `local-registry`, `directory` or `git`."""
    address: str
    token: str | None = None


class CargoSettings(NamedTuple):
    tables: dict[str, Any]
    """As a config.toml has them, without tokens or the proxy."""
    variables: dict[str, str]
    """The user's own about registries, the tokens and the proxy. Only a download may see them."""

    def places(self) -> list[Place]:
        """Return crates.io or what replaces it, and then the other registries."""
        named = [*self.tables.get("registries", {})]
        named += re.findall(r"CARGO_REGISTRIES_(\w+)_INDEX\b", " ".join(self.variables))
        found = map(self._place, ["crates-io", *named])
        return list(dict.fromkeys(filter(None, found)))

    def _place(self, name: str) -> Place | None:
        sources = self.tables.get("source", {})
        for _ in sources:
            name = sources.get(name, {}).get("replace-with", name)
        source = sources.get(name, {})
        for kind in ("local-registry", "directory"):
            if kind in source:
                return Place(kind, source[kind])
        url = (
            CRATES_IO
            if name == "crates-io"
            else source.get("registry")
            or self.variables.get(_variable(name, "INDEX"))
            or self.tables.get("registries", {}).get(name, {}).get("index")
        )
        if not url:
            return None
        kind = "sparse" if url.startswith("sparse+") else "git"
        token = self.variables.get(_variable(name, "TOKEN"))
        return Place(kind, url.removeprefix("sparse+"), token)


def read_settings() -> CargoSettings:
    """Read the files that cargo would read in the current folder. Raises `BadInput`."""
    tables: dict[str, Any] = {}
    for path in reversed(list(_files())):
        try:
            whole = tomllib.loads(decode_text(path.read_bytes(), "strict"))
        except (OSError, ValueError) as error:
            raise BadInput(f"{path}: {error}") from None
        _merge(tables, {k: v for k, v in whole.items() if k in _TABLES}, path.parent.parent)
    tables.get("registry", {}).pop("token", None)  # it only publishes
    tokens = {
        _variable(name, "TOKEN"): str(registry.pop("token"))
        for name, registry in tables.get("registries", {}).items()
        if "token" in registry
    }
    if proxy := tables.get("http", {}).pop("proxy", None):  # a build can read the tables
        tokens["CARGO_HTTP_PROXY"] = str(proxy)
    own = {name: value for name, value in os.environ.items() if _VARIABLE.fullmatch(name)}
    return CargoSettings(tables, tokens | own)


def _files() -> Iterator[Path]:
    """Yield the configuration files, the one that wins first."""
    home = Path(os.environ.get("CARGO_HOME") or Path.home() / ".cargo")
    folders = dict.fromkeys([*(up / ".cargo" for up in (Path.cwd(), *Path.cwd().parents)), home])
    for stem, where in (("credentials", [home]), ("config", list(folders))):
        for folder in where:
            found = [p for p in (folder / stem, folder / f"{stem}.toml") if os.path.isfile(p)]
            yield from found[:1]


def _merge(into: dict[str, Any], table: dict[str, Any], base: Path) -> None:
    for key, value in table.items():
        if isinstance(value, dict):
            _merge(into.setdefault(key, {}), value, base)
        else:
            into[key] = str(base / value) if key in _PATHS and isinstance(value, str) else value


def _variable(registry: str, key: str) -> str:
    return f"CARGO_REGISTRIES_{registry.upper().replace('-', '_')}_{key}"
