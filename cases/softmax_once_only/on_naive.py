"""refrt with the cache that caused the bug: keyed by the source alone, and never checked."""

import hashlib
import tempfile
from pathlib import Path

import on_refrt

from refrt.errors import LoadError


class TrustingCache:
    def fetch(self, source, target, build, load):
        entry = Path.home() / ".cache" / "naive" / hashlib.sha256(source.encode()).hexdigest()
        if not entry.exists():
            entry.parent.mkdir(parents=True, exist_ok=True)
            entry.write_bytes(build(source))
        return load(entry.read_bytes())


def serialise_libraries(device):
    """refrt hands Metal the source each time. tinygrad 0.9.2 kept the library's private bytes."""
    from Foundation import NSURL

    def load(binary, launch):
        with tempfile.NamedTemporaryFile(suffix=".metallib") as file:
            Path(file.name).write_bytes(binary)
            url = NSURL.fileURLWithPath_(file.name)
            library, error = device.gpu.newLibraryWithURL_error_(url, None)
            if library is None:
                raise LoadError(f"can't load the kernel {launch.name}: {error}")
            return device.look_up(library, launch)

    device.target = lambda: "metal"
    device.compile = lambda source: bytes(device.library(source).libraryDataContents().bytes())
    device.load = load


device = on_refrt.open_device()
device.cache = TrustingCache()
if device.name == "metal":
    serialise_libraries(device)
on_refrt.check(device)
