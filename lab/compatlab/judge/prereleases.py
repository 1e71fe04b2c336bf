"""Says which pre-releases a cell of `resolution=pre` really had."""

from msgspec.structs import replace

from compatlab import axes
from compatlab.model.result import Result
from compatlab.model.status import RAN
from compatlab.model.versions import version_or_none


def with_prereleases(result: Result) -> Result:
    """Return the result with a note that names them, or with a caveat if there was none."""
    if result.axes.get("resolution") != "pre" or result.status not in RAN:
        return result
    found = [
        f"{name} {value}"
        for key, value in result.measured.items()
        if (name := axes.python_package(key)) and f"source.{name}" not in result.measured
        if (version := version_or_none(value)) and version.is_prerelease
    ]
    if found:
        return replace(result, notes=(*result.notes, f"pre-releases: {', '.join(found)}"))
    return replace(result, caveats=(*result.caveats, "no pre-release installed"))
