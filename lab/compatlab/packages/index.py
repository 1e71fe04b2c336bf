"""A package's releases, from the indexes that uv would search. Yanked ones are releases too."""

from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeVar
from urllib.parse import quote, unquote, urlsplit

from packaging.markers import InvalidMarker, Marker
from packaging.utils import canonicalize_name
from packaging.version import Version

from compatlab.axes.release import version_or_none
from compatlab.errors import BadInput
from compatlab.model.availability import Refused, Unavailable
from compatlab.model.case import digest
from compatlab.model.status import Reason
from compatlab.packages.context import Context
from compatlab.packages.index_settings import IndexConfig, index_config
from compatlab.packages.uv_settings import Index

if TYPE_CHECKING:
    from pypi_simple import DistributionPackage

_T = TypeVar("_T")

_FORBIDS_WHAT_IT_LACKS = "pytorch.org"
"""uv takes a 403 from this domain's indexes to mean that the package is not there."""


class Published(NamedTuple):
    version: Version
    yanked: bool
    uploaded: datetime | None


class _File(NamedTuple):
    name: str
    release: Published
    content: object
    """Changes with the file, as far as its index shows that."""


class _Denied(Exception):
    def __init__(self, status: int) -> None:
        self.status = status


def releases(context: Context, name: str) -> list[Published]:
    """Oldest first, and empty if no index has the package. Raises `Unavailable` or `Refused`."""
    return context.once(("releases", name), lambda: _releases(context, name))


def has_release(context: Context, name: str, version: str) -> bool:
    """Answers from memory where the release was seen before."""
    seen = context.cache.recall(_memo_key(context, name)) or []
    return version in seen or any(Version(version) == r.version for r in releases(context, name))


def is_known(context: Context, name: str) -> bool:
    """Answers from memory where the package was seen before."""
    return bool(context.cache.recall(_memo_key(context, name)) or releases(context, name))


def is_compiled(context: Context, name: str, version: str) -> bool:
    """Whether the release has a wheel for some particular platform."""

    def look() -> bool:
        names = [f.name for f in _files(context, name) if f.release.version == Version(version)]
        return any(each.endswith(".whl") and not each.endswith("-any.whl") for each in names)

    return _or_remembered(context, ("compiled", name, version), look)


def state(context: Context, name: str, before: datetime | None) -> str:
    """A hash of the package's files, which changes with any upload or yank up to that time."""

    def look() -> str:
        listed = [
            (file.name, file.release.yanked, file.content)
            for file in _files(context, name)
            if not (before and file.release.uploaded and file.release.uploaded > before)
        ]
        return digest(sorted(listed, key=str))

    return _or_remembered(context, ("state", name, before), look)


def local_path(url: str) -> Path | None:
    if url.startswith("file:"):
        return Path(unquote(urlsplit(url).path))
    return None if "://" in url else Path(url)


def _memo_key(context: Context, name: str) -> object:
    return "releases", name, index_config(context)


def _or_remembered(context: Context, key: object, look: Callable[[], _T]) -> _T:
    """The index's answer, or its last one while it is out of reach."""
    memo = (key, index_config(context))
    try:
        answer = look()
    except Unavailable:
        remembered: _T | None = context.cache.recall(memo)
        if remembered is None:
            raise
        return remembered
    context.cache.remember(memo, answer)
    return answer


def _releases(context: Context, name: str) -> list[Published]:
    by_version: dict[Version, list[Published]] = {}
    for file in _files(context, name):
        by_version.setdefault(file.release.version, []).append(file.release)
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


def _files(context: Context, name: str) -> list[_File]:
    return context.once(("index files", name), lambda: _search(context, name))


def _search(context: Context, name: str) -> list[_File]:
    config = index_config(context)
    pinned = _pinned_index(config, name)
    first_only = config.strategy == "first-index"
    files: list[_File] = []
    unauthorized = None
    for index in [pinned] if pinned else _searched(config):
        try:
            files += _listed(context, index, name)
        except _Denied as denied:
            if denied.status in _ignored_codes(index):
                continue
            refused = Refused(index.url, denied.status)
            if first_only or index.default or pinned:
                raise refused from None
            if denied.status == 401:
                unauthorized = refused
        if files and first_only:
            break
    for link in () if pinned else config.find_links:
        try:
            files += _listed(context, Index(url=link, format="flat"), name)
        except _Denied as denied:
            raise Refused(link, denied.status) from None
    if unauthorized and not files:
        raise unauthorized
    return files


def _pinned_index(config: IndexConfig, name: str) -> Index | None:
    """The index that `[tool.uv.sources]` names for the package on this machine."""
    for source in config.sources.get(name, []):
        try:
            if "index" in source and (
                "marker" not in source or Marker(source["marker"]).evaluate()
            ):
                return config.source_indexes[source["index"]]
        except (KeyError, InvalidMarker):
            raise BadInput(
                f"pyproject.toml: the entry for {name} in [tool.uv.sources] names an index that "
                "is not declared, or has an invalid marker"
            ) from None
    return None


def _searched(config: IndexConfig) -> list[Index]:
    from pypi_simple import PYPI_SIMPLE_ENDPOINT  # slow to import, and often not needed

    public = Index(url=PYPI_SIMPLE_ENDPOINT, default=True)
    main = next((each for each in config.indexes if each.default), public)
    return [] if config.no_index else config.extra + ([] if main.explicit else [main])


def _ignored_codes(index: Index) -> tuple[int, ...]:
    if index.ignore_error_codes is not None:
        return index.ignore_error_codes
    host = urlsplit(index.url).hostname or ""
    return (403,) if host.endswith(f".{_FORBIDS_WHAT_IT_LACKS}") else ()


def _listed(context: Context, index: Index, name: str) -> list[_File]:
    url = index.url if index.format == "flat" else f"{index.url.rstrip('/')}/{name}/"
    path = local_path(url)
    files = []
    for package in _read(path, name) if path else _fetch(context, index, url, name):
        version = version_or_none(package.version or "")
        installable = package.package_type in ("wheel", "sdist")
        if version and installable and canonicalize_name(package.project or "") == name:
            content: object = package.digests or package.upload_time
            if package.url.startswith("file:") and (file := local_path(package.url)):
                content = file.exists() and file.stat().st_ctime_ns
            release = Published(version, package.is_yanked, package.upload_time)
            files.append(_File(package.filename, release, content))
    return files


def _read(path: Path, name: str) -> "list[DistributionPackage]":
    from pypi_simple import ProjectPage

    page = path / "index.html" if path.is_dir() else path
    if page.is_file():
        html = page.read_bytes()
    else:
        links = (f'<a href="{quote(each.name)}">{each.name}</a>' for each in path.glob("*"))
        html = "".join(links).encode()
    return ProjectPage.from_html(name, html, base_url=page.as_uri()).packages


def _fetch(context: Context, index: Index, url: str, name: str) -> "list[DistributionPackage]":
    import pypi_simple

    from compatlab.packages import index_http

    response = index_http.get(context, index, url)
    if response.status_code in index_http.DENIED:
        raise _Denied(response.status_code)
    if response.status_code in (404, *_ignored_codes(index)):
        return []
    if not response.ok:
        summary = f"the package index answered {response.status_code} {response.reason}"
        raise Unavailable(Reason.NETWORK, summary)
    try:
        return pypi_simple.ProjectPage.from_response(response, name).packages
    except (ValueError, pypi_simple.UnsupportedRepoVersionError):
        summary = "the package index answered with something that is not a list of files"
        raise Unavailable(Reason.NETWORK, summary) from None
