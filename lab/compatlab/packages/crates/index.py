"""Reads the index of crates, and shows cargo a view of it in which some releases are withheld.

Stable cargo cannot resolve as of a day, nor newly choose a yanked release. It can do both from an
index whose `yanked` marks say what the cell may have.
"""

import contextlib
import json
import os
import threading
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from compatlab.cache import Cache
from compatlab.memo import Memo
from compatlab.model.availability import Refused, Unavailable
from compatlab.model.cell import without_credentials
from compatlab.model.semver import SEMVER
from compatlab.model.status import Reason
from compatlab.packages.crates.settings import CargoSettings, Place, read_settings
from compatlab.packages.network import Network
from compatlab.packages.registry import Published, Registry

if TYPE_CHECKING:
    import requests

Entry = dict[str, Any]
"""One release, as a line of the index has it."""

_READABLE = ("sparse", "local-registry")
_SECONDS = 30


class CrateIndex(Registry):
    def __init__(self, cache: Cache, network: Network) -> None:
        self._cache, self._network = cache, network
        self._entries: Memo[tuple[Place, str], list[Entry]] = Memo()

    @cached_property
    def _session(self) -> "requests.Session":
        from compatlab.packages import http_session  # slow to import

        return http_session.session()

    @cached_property
    def settings(self) -> CargoSettings:
        return read_settings()

    @property
    def has_view(self) -> bool:
        """False where a git index or a vendored folder replaces crates.io."""
        return self.settings.places()[0].kind in _READABLE

    def releases(self, name: str) -> list[Published]:
        name, places = name.partition("@")[0], self.settings.places()
        for place in (each for each in places if each.kind in _READABLE):
            if entries := [it for it in self._read(place, name) if it["name"] == name]:
                return sorted(
                    Published(version, bool(it.get("yanked")), day_of(it))
                    for it in entries
                    if (version := SEMVER.version(it["vers"]))
                )
        if other := next((each for each in places if each.kind not in _READABLE), None):
            where = without_credentials(other.address)
            raise Unavailable(Reason.NO_TOOL, f"the lab cannot list the crates of {where}")
        spellings = (name, name.replace("-", "_"), name.replace("_", "-"))
        meant = [it["name"] for each in spellings for it in self._read(places[0], each)]
        advice = f"; did you mean {meant[0]}?" if meant else ""
        raise Unavailable(Reason.NO_RELEASE, f"no registry has a crate {name}{advice}")

    @contextlib.contextmanager
    def view(self, allows: Callable[[Entry], bool]) -> Iterator[str]:
        """Serve the index on loopback, with all but the allowed releases yanked. Yields its URL.

        If the real index fails meanwhile, its error is raised at the end of the block.
        """
        from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

        failures: list[Exception] = []

        def page(name: str) -> str:
            if name == "config.json":
                return '{"dl": "http://127.0.0.1/nothing-is-downloaded"}'
            entries = self._read(self.settings.places()[0], name)
            return "\n".join(json.dumps(each | {"yanked": not allows(each)}) for each in entries)

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self) -> None:
                try:
                    body = page(self.path.rpartition("/")[2]).encode()
                except Exception as error:
                    failures.append(error)
                    body = b""
                with contextlib.suppress(OSError):  # cargo needed it no more
                    self.send_response(200 if body else 404)
                    self.send_header("Content-Length", str(len(body)))
                    self.end_headers()
                    self.wfile.write(body)

            def log_message(self, format: str, *args: Any) -> None:
                pass

        class Server(ThreadingHTTPServer):
            request_queue_size = 128

        with Server(("127.0.0.1", 0), Handler) as server:
            threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
            try:
                yield f"sparse+http://127.0.0.1:{server.server_port}/"
            finally:
                server.shutdown()
        if failures:
            raise failures[0]

    def _read(self, place: Place, name: str) -> list[Entry]:
        def read() -> list[Entry]:
            lines = self._text(place, _path_of(name.lower())).splitlines()
            try:
                return [json.loads(line) for line in lines if line.strip()]
            except ValueError:
                where = without_credentials(place.address)
                raise Unavailable(Reason.NETWORK, f"{where} is not an index of crates") from None

        return self._entries.get((place, name.lower()), read)

    def _text(self, place: Place, path: str) -> str:
        if place.kind == "local-registry":
            file = Path(place.address, "index", path)
            return file.read_text("utf-8") if file.is_file() else ""
        url = f"{place.address.rstrip('/')}/{path}"
        key = ("crate", without_credentials(url))
        down = Unavailable(Reason.NETWORK, "the index of crates is out of reach")
        if self._network.offline and isinstance(kept := self._cache.recall(key), str):
            return kept
        if self._network.offline or self._network.is_down(place.address):
            raise down
        try:
            response = self._session.get(
                url,
                headers={"Authorization": place.token} if place.token else {},
                proxies={"all": proxy} if (proxy := self._http("proxy")) else None,
                verify=self._http("cainfo") or os.environ.get("SSL_CERT_FILE") or True,
                timeout=_SECONDS,
            )
            if response.status_code in (408, 429) or response.status_code >= 500:
                response.raise_for_status()
        except OSError as error:
            self._network.mark_down(place.address)
            raise down from error
        if response.status_code in (401, 403):
            raise Refused(url, response.status_code)
        text = response.content.decode(errors="replace") if response.ok else ""
        self._cache.remember(key, text)
        return text

    def _http(self, key: str) -> str | None:
        configured: str | None = self.settings.tables.get("http", {}).get(key)
        return self.settings.variables.get(f"CARGO_HTTP_{key.upper()}", configured)


def day_of(entry: Entry) -> str | None:
    return (entry.get("pubtime") or "")[:10] or None


def _path_of(name: str) -> str:
    if len(name) > 3:
        return f"{name[:2]}/{name[2:4]}/{name}"
    return f"3/{name[0]}/{name}" if len(name) == 3 else f"{len(name)}/{name}"
