"""Which scheduler to use, and whether it is safe to."""

import contextlib
import ipaddress
import logging
import warnings
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from compatlab.errors import BadInput


class Cluster(NamedTuple):
    address: str
    ca: Path | None = None
    certificate: Path | None = None
    key: Path | None = None


def cluster(address: str, ca: Path | None, certificate: Path | None, key: Path | None) -> Cluster:
    """Check a scheduler's address. Only loopback may go without TLS."""
    secured = any((ca, certificate, key))
    if "://" not in address:
        address = f"{'tls' if secured else 'tcp'}://{address}"
    try:
        parts = urlsplit(address)
        well_formed = parts.scheme in ("tcp", "tls") and parts.hostname and parts.port
    except ValueError:
        well_formed = False
    if not well_formed or address != f"{parts.scheme}://{parts.netloc}" or "@" in address:
        raise BadInput(f"{address!r} is no scheduler's address; write tls://HOST:PORT")
    if parts.scheme == "tcp" and not _is_loopback(parts.hostname or ""):
        raise BadInput(
            f"{address} is not on loopback, so it needs TLS: "
            "write tls://, and give --tls-ca, --tls-cert and --tls-key"
        )
    if parts.scheme == "tcp" and secured:
        raise BadInput(f"{address} would not use the TLS files; write tls://")
    if parts.scheme == "tls" and not (ca and certificate):
        raise BadInput(f"{address} needs --tls-ca and --tls-cert")
    if find_spec("distributed") is None:
        raise BadInput("--scheduler needs Dask; install compatlab with its extra [dask]")
    return Cluster(address, ca, certificate, key)


def silence_dask() -> None:
    """Drop Dask's logs and warnings in this whole process. It is for the command line alone."""
    import distributed  # noqa: F401 (importing it installs the handlers that are replaced here)

    if not logging.getLogger("compatlab").isEnabledFor(logging.DEBUG):
        for name in ("distributed", "tornado", "asyncio"):  # tracebacks for what ends as one line
            logger = logging.getLogger(name)
            logger.handlers, logger.propagate = [logging.NullHandler()], False
        warnings.filterwarnings("ignore", module="distributed")


def _is_loopback(host: str) -> bool:
    with contextlib.suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"
