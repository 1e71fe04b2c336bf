"""Takes the versions of a project's own `uv.lock` or `pylock.toml`."""

from pathlib import Path

from compatlab import __version__
from compatlab.config import lockfile
from compatlab.config.matrix.record import Matrix
from compatlab.errors import BadInput
from compatlab.files import text_or_empty
from compatlab.packages.services import Services

_FILES = ("uv.lock", "pylock.toml")


def read(folder: Path, services: Services) -> Matrix:
    present = [name for name in _FILES if (folder / name).is_file()]
    # A lock that git ignores is one developer's, and the copy has no such file.
    name = next((each for each in present if each in services.snapshots.files(folder)), None)
    if name is None:
        return Matrix()
    text = text_or_empty(folder / name)
    key = ("locked versions", __version__, text)
    if (known := services.cache.recall(key)) is None:
        try:
            listed = lockfile.parse(text, name)
        except BadInput as error:
            return Matrix(not_followed=(f"{name}: {error}",))
        pins = [
            f"{pin.name}=={pin.version}" + (f"; {pin.marker}" if pin.marker else "")
            for pin in listed.pins
        ]
        known = [*pins, *listed.constraints], [it.partition(" ")[0] for it in listed.unpinned]
        services.cache.remember(key, known)
    locked, urls = known
    return Matrix(
        lock_file=name if locked else "",
        locked=tuple(locked),
        not_followed=(f"the URLs of {', '.join(urls)} in {name}",) if urls else (),
    )
