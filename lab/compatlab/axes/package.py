"""The `pkg.NAME` axes: a release, `latest`, a git URL or a path."""

import re

from compatlab.axes.release import Release, version_or_none
from compatlab.errors import BadInput


def is_path(value: str) -> bool:
    return value.startswith(("./", "../", "/")) or value in (".", "..")


def is_url(value: str) -> bool:
    return re.match(r"[a-z][a-z0-9+]*://|git@[\w.-]+:", value, re.IGNORECASE) is not None


def split(value: str) -> Release | None:
    version = version_or_none(value)
    return Release("", version) if version else None


def join(release: Release) -> str:
    return str(release.version)


def clean(value: str) -> str:
    if is_path(value) or is_url(value):
        return value
    if value.lower() == "latest":
        return "latest"
    release = split(value.removeprefix("=="))
    if release is None:
        raise BadInput(
            f"{value!r} is no release; write one like 0.9.2, latest, 0.9.0..0.14.0, "
            "a git URL, or a path that begins with ./, ../ or /"
        )
    return join(release)
