"""A package's releases, as the user's index lists them. Yanked ones are releases too."""

import os
import re
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import unquote, urlsplit

from packaging.utils import canonicalize_name
from packaging.version import Version

from compatlab.model.axes.release import version_or_none
from compatlab.model.cell import without_credentials
from compatlab.model.status import Reason
from compatlab.provision.context import Context
from compatlab.provision.failures import Unavailable
from compatlab.provision.index_config import IndexConfig, index_config

if TYPE_CHECKING:
    from requests import Response


class Published(NamedTuple):
    version: Version
    yanked: bool
    uploaded: datetime | None


def releases(context: Context, name: str) -> list[Published]:
    """Oldest first. Empty if no index knows the package. Raises `Unavailable` if one is down."""
    return context.once(("releases", name), lambda: _releases(context, name))


def has_release(context: Context, name: str, version: str) -> bool:
    """Answers from memory where the release was seen before."""
    seen = context.cache.recall(_memo_key(context, name)) or []
    return version in seen or any(Version(version) == r.version for r in releases(context, name))


def is_known(context: Context, name: str) -> bool:
    """Answers from memory where the package was seen before."""
    return bool(context.cache.recall(_memo_key(context, name)) or releases(context, name))


def local_path(url: str) -> Path | None:
    if url.startswith("file:"):
        return Path(unquote(urlsplit(url).path))
    return None if "://" in url else Path(url)


def _memo_key(context: Context, name: str) -> object:
    return "releases", name, index_config(context)


def _releases(context: Context, name: str) -> list[Published]:
    from pypi_simple import PYPI_SIMPLE_ENDPOINT  # slow to import, and often not needed

    config = index_config(context)
    files: list[Published] = []
    for index in () if config.no_index else (*config.extra, config.default or PYPI_SIMPLE_ENDPOINT):
        files += _files(context, config, index, name, flat=False)
        if files and config.first_only:
            break
    for link in config.find_links:
        files += _files(context, config, link, name, flat=True)

    by_version: dict[Version, list[Published]] = {}
    for file in files:
        by_version.setdefault(file.version, []).append(file)
    found = [
        Published(
            version,
            all(file.yanked for file in each),
            min((file.uploaded for file in each if file.uploaded), default=None),
        )
        for version, each in sorted(by_version.items())
    ]
    context.cache.remember(_memo_key(context, name), [str(each.version) for each in found])
    return found


def _files(
    context: Context, config: IndexConfig, place: str, name: str, *, flat: bool
) -> Iterator[Published]:
    import pypi_simple

    named = re.fullmatch(r"([\w.-]+)=(.+://.*)", place)
    url = named[2] if named else place
    page_url = url if flat else f"{url.rstrip('/')}/{name}/"
    if path := local_path(page_url):
        page = path / "index.html" if path.is_dir() else path
        if page.is_file():
            html = page.read_bytes()
        else:
            html = "".join(
                f'<a href="{each.name}">{each.name}</a>' for each in path.glob("*")
            ).encode()
        packages = pypi_simple.ProjectPage.from_html(name, html).packages
    else:
        response = _get(context, config, page_url, named[1] if named else "")
        if response is None:
            return
        try:
            packages = pypi_simple.ProjectPage.from_response(response, name).packages
        except (ValueError, pypi_simple.UnsupportedRepoVersionError):
            summary = "the package index answered with something that is no list of files"
            raise Unavailable(Reason.NETWORK, summary) from None
    for package in packages:
        version = version_or_none(package.version or "")
        installable = package.package_type in ("wheel", "sdist")
        if version and installable and canonicalize_name(package.project or "") == name:
            yield Published(version, package.is_yanked, package.upload_time)


def _get(context: Context, config: IndexConfig, url: str, index_name: str) -> "Response | None":
    import pypi_simple
    import requests

    server = urlsplit(without_credentials(url)).netloc
    down = Unavailable(Reason.NETWORK, "the package index is out of reach")
    if context.offline or server in context.unreachable:
        raise down
    prefix = "UV_INDEX_" + re.sub(r"\W", "_", index_name).upper()
    user, password = (os.environ.get(f"{prefix}_{part}", "") for part in ("USERNAME", "PASSWORD"))
    try:
        response = requests.get(
            url,
            headers={"Accept": pypi_simple.ACCEPT_JSON_PREFERRED},
            auth=(user, password) if user or password else None,
            verify=os.environ.get("SSL_CERT_FILE") or config.certificate or True,
            timeout=(10, 60),
        )
        if response.status_code == 404:
            return None
        response.raise_for_status()
    except requests.HTTPError as error:
        summary = f"the package index answered {response.status_code} {response.reason}"
        raise Unavailable(Reason.NETWORK, summary) from error
    except OSError as error:
        context.unreachable.add(server)
        raise down from error
    return response
