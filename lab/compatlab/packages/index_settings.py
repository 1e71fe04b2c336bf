"""Reads which indexes the user has and how to connect: from uv's settings, else from pip's.

uv is not left to find its files itself, because they also hold settings that would change what a
cell runs (`override-dependencies`) or write to the project (`output-file`). Their index tables are
handed to it unchanged, and the listing of releases reads the same tables.
"""

import configparser
import os
import re
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import platformdirs
from msgspec import Struct

from compatlab.errors import BadInput
from compatlab.packages import uv_settings
from compatlab.packages.uv_settings import Index, Table, UvSettings, is_set, located


class Connection(Struct, frozen=True, kw_only=True):
    proxies: dict[str, str] = {}
    """By `http`, `https` and `no`. They take the place of the proxy variables."""
    trusted_hosts: tuple[str, ...] = ()
    certificate: str | None = None
    client_certificate: str | None = None
    system_certificates: bool = False
    keyring: bool = False


class IndexConfig(Struct, frozen=True, kw_only=True):
    indexes: tuple[Index, ...] = ()
    """By priority. PyPI is searched last unless one of them is the default."""
    find_links: tuple[str, ...] = ()
    no_index: bool = False
    strategy: str = "first-index"
    sources: dict[str, list[Table]] = {}
    """The project's `[tool.uv.sources]`, by package."""
    source_indexes: dict[str, Index] = {}
    """The indexes that those may name."""
    connection: Connection = Connection()

    @property
    def default(self) -> str | None:
        """The URL of the main index. None stands for PyPI."""
        return next((each.url for each in self.indexes if each.default), None)

    @property
    def extra(self) -> list[Index]:
        """The indexes that are searched before the main one."""
        return [each for each in self.indexes if not each.default and not each.explicit]


def read_config(wheels: str | None = None) -> IndexConfig:
    """Returns the index settings for the current folder. `wheels` replaces every index."""
    if wheels:
        return IndexConfig(find_links=(located(wheels),), no_index=True)
    pip, overriding = _pip_settings(), _uv_variables()
    layers = [overriding, *uv_settings.settings()]
    indexes = _indexes([overriding]) + _indexes(layers[1:])
    links = [link for layer in layers for link in layer.find_links]
    no_index = _first(layer.no_index for layer in layers)
    strategy = _first(layer.index_strategy for layer in layers)
    if no_index is None and all(each.explicit and not each.default for each in indexes):
        extra = [Index.at(url) for url in pip.get("extra-index-url", "").split()]
        indexes += extra + [Index.at(url, default=True) for url in pip.get("index-url", "").split()]
        links = links or pip.get("find-links", "").split()
        no_index = is_set(pip.get("no-index"))
        strategy = strategy or ("unsafe-best-match" if extra else None)  # pip searches them all
    sources, source_indexes = uv_settings.sources()
    return IndexConfig(
        indexes=_without_overridden(indexes),
        find_links=tuple(located(each) for each in links if "://" in each or Path(each).exists()),
        no_index=bool(no_index),
        strategy=strategy or "first-index",
        sources=sources,
        source_indexes=source_indexes | {it.name: it for it in _indexes([overriding]) if it.name},
        connection=_connection(layers, pip),
    )


def _first(values: Iterable[Any]) -> Any:
    return next((value for value in values if value is not None), None)


def _indexes(layers: list[UvSettings]) -> list[Index]:
    found = [Index.of(table) for layer in layers for table in layer.index]
    found += [Index.at(url) for layer in layers for url in layer.extra_index_url]
    return found + [Index.at(layer.index_url, default=True) for layer in layers if layer.index_url]


def _without_overridden(indexes: list[Index]) -> tuple[Index, ...]:
    """Keeps the first index of each name, and the first default one."""
    kept: list[Index] = []
    for each in indexes:
        if not any(
            (each.name and each.name == it.name) or (each.default and it.default) for it in kept
        ):
            kept.append(each)
    return tuple(kept)


def _connection(layers: list[UvSettings], pip: Mapping[str, str]) -> Connection:
    proxies = {
        "http": _first(layer.http_proxy for layer in layers) or pip.get("proxy"),
        "https": _first(layer.https_proxy for layer in layers) or pip.get("proxy"),
        "no": ",".join(host for layer in layers for host in layer.no_proxy),
    }
    trusted = [host for layer in layers for host in layer.allow_insecure_host + layer.trusted_host]
    keyring = _first(layer.keyring_provider for layer in layers) or pip.get("keyring-provider")

    def file(variable: str, pip_key: str) -> str | None:
        path = os.environ.get(variable) or pip.get(pip_key)
        return os.path.abspath(os.path.expanduser(path)) if path else None

    return Connection(
        proxies={scheme: value for scheme, value in proxies.items() if value},
        trusted_hosts=(*trusted, *pip.get("trusted-host", "").split()),
        certificate=file("SSL_CERT_FILE", "cert"),
        client_certificate=file("SSL_CLIENT_CERT", "client-cert"),
        system_certificates=any(layer.system_certs or layer.native_tls for layer in layers),
        keyring=keyring in ("subprocess", "import"),
    )


def _uv_variables() -> UvSettings:
    def table(text: str, **more: bool) -> Table:
        named = re.fullmatch(r"([\w.-]+)=(.+)", text)
        place = {"name": named[1], "url": located(named[2])} if named else {"url": located(text)}
        return {**place, **more}

    def words(name: str) -> list[str]:
        return os.environ.get(name, "").split()

    return UvSettings(
        index=[table(each, default=True) for each in words("UV_DEFAULT_INDEX")]
        + [table(each) for each in words("UV_INDEX")],
        index_url=os.environ.get("UV_INDEX_URL") or None,
        extra_index_url=words("UV_EXTRA_INDEX_URL"),
        find_links=[each for each in os.environ.get("UV_FIND_LINKS", "").split(",") if each],
        no_index=is_set(os.environ.get("UV_NO_INDEX")) or None,
        index_strategy=os.environ.get("UV_INDEX_STRATEGY") or None,
        keyring_provider=os.environ.get("UV_KEYRING_PROVIDER") or None,
        allow_insecure_host=words("UV_INSECURE_HOST"),
        system_certs=is_set(os.environ.get("UV_SYSTEM_CERTS") or os.environ.get("UV_NATIVE_TLS")),
    )


def _pip_settings() -> dict[str, str]:
    folders = [*platformdirs.site_config_dir("pip", multipath=True).split(os.pathsep), "/etc"]
    folders += [os.path.expanduser(each) for each in ("~/.pip", "~/.config/pip")]
    folders += [platformdirs.user_config_dir("pip"), sys.prefix]
    named = os.environ.get("PIP_CONFIG_FILE")
    paths = [f"{folder}/pip.conf" for folder in folders] + ([named] if named else [])
    parser = configparser.RawConfigParser(strict=False)
    parser.optionxform = _pip_key  # type: ignore[method-assign]
    try:
        parser.read([] if named == os.devnull else paths, encoding="utf-8-sig")
    except (configparser.Error, UnicodeDecodeError) as error:
        raise BadInput(f"pip's configuration cannot be read: {error}".partition("\n")[0]) from None
    settings: dict[str, str] = {}
    for section in filter(parser.has_section, ("global", "install")):
        settings |= parser[section]
    variables = {name: value for name, value in os.environ.items() if name.startswith("PIP_")}
    return settings | {_pip_key(name[4:]): value for name, value in variables.items() if value}


def _pip_key(optionstr: str) -> str:
    return optionstr.lower().replace("_", "-")
