"""Where the user's packages come from: uv's settings if there are any, else pip's."""

import configparser
import os
import sys
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import platformdirs
from msgspec import Struct

from compatlab.errors import BadInput
from compatlab.provision.context import Context, is_set


class IndexConfig(Struct, frozen=True, kw_only=True):
    default: str | None = None
    """None stands for PyPI."""
    extra: tuple[str, ...] = ()
    """Searched before the default. Each is a URL, or NAME=URL."""
    find_links: tuple[str, ...] = ()
    no_index: bool = False
    first_only: bool = False
    """As uv has it, only the first index that knows a package counts. With pip, all do."""
    certificate: str | None = None


def index_config(context: Context) -> IndexConfig:
    if context.settings.wheels:
        return IndexConfig(find_links=(context.settings.wheels,), no_index=True)
    return context.once("index", _read)


def _read() -> IndexConfig:
    pip, uv = _pip_settings(), _uv_settings()
    chosen = uv if uv.keys() & {"index-url", "extra-index-url", "no-index"} else pip | uv
    links = chosen.get("find-links", "").split()
    return IndexConfig(
        default=_located(chosen["index-url"]) if chosen.get("index-url") else None,
        extra=tuple(map(_located, chosen.get("extra-index-url", "").split())),
        find_links=tuple(_located(each) for each in links if "://" in each or Path(each).exists()),
        no_index=is_set(chosen.get("no-index")),
        first_only=chosen is uv and not uv.get("index-strategy", "").startswith("unsafe"),
        certificate=pip.get("cert"),
    )


def _located(place: str) -> str:
    return place if "://" in place else Path(place).expanduser().resolve().as_uri()


def _pip_settings() -> dict[str, str]:
    folders = [*platformdirs.site_config_dir("pip", multipath=True).split(os.pathsep), "/etc"]
    folders += [os.path.expanduser(each) for each in ("~/.pip", "~/.config/pip")]
    folders += [platformdirs.user_config_dir("pip"), sys.prefix]
    named = os.environ.get("PIP_CONFIG_FILE")
    paths = [f"{folder}/pip.conf" for folder in folders] + ([named] if named else [])
    parser = configparser.RawConfigParser(strict=False)
    parser.optionxform = lambda optionstr: optionstr.lower().replace("_", "-")  # type: ignore[method-assign]
    try:
        parser.read([] if named == os.devnull else paths, encoding="utf-8-sig")
    except (configparser.Error, UnicodeDecodeError) as error:
        raise BadInput(f"pip's configuration cannot be read: {error}".partition("\n")[0]) from None
    settings: dict[str, str] = {}
    for section in filter(parser.has_section, ("global", "install")):
        settings |= parser[section]
    return settings | _from_environment("PIP")


def _uv_settings() -> dict[str, str]:
    settings: dict[str, str] = {}
    for path, table in () if is_set(os.environ.get("UV_NO_CONFIG")) else _uv_tables():
        try:
            settings |= _from_uv_table(table | table.get("pip", {}), path.parent)
        except (KeyError, TypeError, AttributeError) as error:
            raise BadInput(f"{path}: its index settings cannot be read: {error!r}") from None
    settings |= _from_environment("UV")
    for variable, key in (("UV_DEFAULT_INDEX", "index-url"), ("UV_INDEX", "extra-index-url")):
        if os.environ.get(variable):
            settings[key] = os.environ[variable]
    if "find-links" in settings:
        settings["find-links"] = settings["find-links"].replace(",", " ")
    return settings


def _uv_tables() -> Iterator[tuple[Path, dict[str, Any]]]:
    """The system's, the user's, and then the nearest project's. A named file replaces them all."""
    home = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    named = os.environ.get("UV_CONFIG_FILE")
    for path in map(Path, [named] if named else ["/etc/uv/uv.toml", f"{home}/uv/uv.toml"]):
        if (table := _uv_table(path)) is not None:
            yield path, table
    for folder in () if named else (Path.cwd(), *Path.cwd().parents):
        for path in (folder / "uv.toml", folder / "pyproject.toml"):
            if (table := _uv_table(path)) is not None:
                yield path, table
                return


def _uv_table(path: Path) -> dict[str, Any] | None:
    """Like uv, it passes over a pyproject.toml that it cannot read."""
    if not os.path.isfile(path):
        return None
    is_project = path.name == "pyproject.toml"
    try:
        table = tomllib.loads(path.read_text("utf-8-sig"))
        return table.get("tool", {}).get("uv") if is_project else table
    except (OSError, ValueError, AttributeError) as error:
        if is_project:
            return None
        raise BadInput(f"{path}: cannot be read: {error}") from None


def _from_uv_table(table: dict[str, Any], base: Path) -> dict[str, str]:
    def placed(url: str) -> str:
        return url if "://" in url else _located(str(base / os.path.expanduser(url)))

    keys = ("extra-index-url", "find-links")
    listed = {key: list(map(placed, table.get(key, []))) for key in keys}
    plain = ["no-index", "index-strategy"]
    single = {key: str(table[key]) for key in plain if key in table}
    if "index-url" in table:
        single["index-url"] = placed(table["index-url"])
    for index in table.get("index", []):
        named = f"{index['name']}={index['url']}" if "name" in index else index["url"]
        url = named if "://" in index["url"] else placed(index["url"])
        if index.get("format") == "flat":
            listed["find-links"].append(placed(index["url"]))
        elif index.get("default"):
            single["index-url"] = url
        elif not index.get("explicit"):
            listed["extra-index-url"].append(url)
    return single | {key: " ".join(values) for key, values in listed.items() if values}


def _from_environment(prefix: str) -> dict[str, str]:
    keys = ("index-url", "extra-index-url", "find-links", "no-index", "index-strategy", "cert")
    values = {key: os.environ.get(f"{prefix}_{key.upper().replace('-', '_')}") for key in keys}
    return {key: value for key, value in values.items() if value}
