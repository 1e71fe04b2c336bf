"""The axis `source`: a commit of any repository, whose tree the script finds in a variable."""

from pathlib import Path

from compatlab.axes.axis import Axis, Kind
from compatlab.errors import BadInput
from compatlab.model.versions import is_url

SOURCE = "source"


class SourceAxis(Axis):
    """Its values are git URLs, with a commit, a branch or a tag after `@`."""

    kind: Kind = "script"

    def clean(self, value: str) -> str:
        value = value.strip()
        if is_url(value):
            return value
        folder, at, ref = value.rpartition("@")
        if not at or Path(value).is_dir():
            folder, ref = value, "HEAD"
        if not (folder and (path := Path(folder).expanduser()).is_dir()):
            raise BadInput(f"source: {folder!r} is no folder and no URL; write REPO@COMMIT")
        return f"git+{path.resolve().as_uri()}@{ref}"
