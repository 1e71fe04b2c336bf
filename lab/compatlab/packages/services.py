"""Makes the parts that fetch and cache things, from the settings of a run."""

import copy
import os
from collections.abc import Mapping
from contextlib import AbstractContextManager
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from compatlab import events
from compatlab.cache import Cache
from compatlab.packages import sources
from compatlab.packages.builds import WheelBuilder
from compatlab.packages.conda import Conda
from compatlab.packages.crates.index import CrateIndex
from compatlab.packages.index import PackageIndex
from compatlab.packages.install import Installer
from compatlab.packages.julia_registries import JuliaRegistries
from compatlab.packages.network import Network
from compatlab.packages.registry import Registry
from compatlab.packages.repositories import Repositories
from compatlab.packages.snapshots import Snapshots
from compatlab.packages.uv import Uv
from compatlab.packages.uv_settings import is_set


class Settings(Struct, frozen=True, kw_only=True):
    """What a caller can choose. It travels to worker processes, which make their own services."""

    cache: str | None = None
    wheels: str | None = None
    """A folder of wheels in place of every index. Nothing is fetched then."""
    offline: bool = False
    urls: dict[str, str] = {}
    """Axis values as cell ids spell them, each with its credentials. Never stored."""


class Services:
    """The parts of one run. Making them reads no file and opens no connection."""

    def __init__(
        self, settings: Settings | None = None, on_event: events.OnEvent = events.ignore
    ) -> None:
        self.settings = settings = settings or Settings()
        self.on_event = on_event
        offline = settings.offline or bool(settings.wheels) or is_set(os.environ.get("UV_OFFLINE"))
        self.network = Network(offline=offline)
        self.cache = Cache(Path(settings.cache) if settings.cache else None)
        self.conda = Conda(self.cache, self.network, self.announce)
        self.uv = Uv(self.cache, self.network, settings.wheels)
        self.index = PackageIndex(self.cache, self.network, self.uv)
        self.crates = CrateIndex(self.cache, self.network)
        self.julia_registries = JuliaRegistries(self.cache, self.network)
        self.registries: dict[str, Registry] = {
            sources.CRATES: self.crates,
            sources.JULIA_PACKAGES: self.julia_registries,
        }
        self.repositories = Repositories(self.announce)
        self.snapshots = Snapshots(self.cache)
        self.builder = WheelBuilder(self.cache, self.uv, self.index, self.announce)
        self.installer = Installer(self)

    def announce(self, what: str) -> AbstractContextManager[None]:
        """Reports slow work for as long as the block lasts."""
        return events.working(self.on_event, what)

    def with_urls(self, urls: Mapping[str, str]) -> "Services":
        """Returns services that share these parts, and also know the credentials in `urls`."""
        if urls.items() <= self.settings.urls.items():
            return self
        other = copy.copy(self)
        other.settings = replace(self.settings, urls={**self.settings.urls, **urls})
        other.installer = Installer(other)
        return other

    def forget(self) -> None:
        """Makes every cached folder be checked again, after one was found altered."""
        self.cache.forget()
        self.builder.forget()
