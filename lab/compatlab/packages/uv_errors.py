"""Tells apart the failures that uv reports under one exit code."""

import re
from collections.abc import Sequence

from compatlab.errors import LabError
from compatlab.model.availability import BuildFailed, NoWheel, Refused, Unavailable, Unsupported
from compatlab.model.status import Reason

_DISK = re.compile(r"No space left on device|Disk quota exceeded|Read-only file system")
_BUILD = re.compile(
    r"build backend returned an error|Call to `[^`]+` failed|does not appear to be a Python project"
    r"|Failed to parse(?: metadata from built wheel|:? `[^`]*pyproject\.toml`)"
)
_FAILED_BUILD = re.compile(r"Failed to (?:download and )?build `([\w.-]+)")
_REFUSED = re.compile(
    r"[Aa]n index (?:URL )?\((?P<url>\S+)\) [^.]*?\b(?P<status>40[13]) (?:Unauthorized|Forbidden)"
    r"|HTTP status client error \((?P<file_status>40[13]) \w+\) for url \((?P<file>\S+)\)"
)
_NETWORK = re.compile(
    r"error sending request|Failed to fetch:? `?http|Request failed after|dns error|timed out"
    r"|[Nn]etwork connectivity is disabled|network was disabled|Could not resolve host"
    r"|Failed to connect to|error decoding response body|HTTP status (?:client|server) error"
    r"|Failed to download `|end of file before message"
)
_PYTHON = re.compile(
    r"(?:the \w+ Python version \(.*?\) does not satisfy Python\S+ and )"
    r"(?P<who>.+?) depends? on Python(?P<needs>[^\s]+?),? "
    r"|(?P<who2>\S+) requires Python ?(?P<needs2>[<>=!~]\S+?),? "
)
_SOURCE_ONLY = re.compile(r"(?P<name>[\w.-]+)(?:\[\S*\])?==(?P<version>\S+) has no usable wheels")
_NO_WHEEL = re.compile(
    r"ha(?:s|ve) no (?:usable wheels|wheels with a)|wheel.{0,200} is (?:not |in)compatible"
)
_NO_RELEASE = re.compile(
    r"there (?:is|are) no versions? of|was not found in the|was yanked|Git operation failed"
    r"|Distribution not found|metadata name `[^`]+` does not match|has no publish time"
    r"|was published after|has no source distribution"
    r"|only [\w.-]+(?:\[\S*\])?[<>]\S+ (?:is|are) available and (?:you require|\S+ depends on)"
    r"|only the following versions"
)


def failure(stderr: str, wanted: str) -> Exception:
    """Returns the exception for what uv wrote. `wanted` names the packages."""
    text = re.sub(r"(?m)^warning:.*\n", "", stderr)
    flat = " ".join(text.split())
    said = re.sub(r"\{[^}]*\}", "", flat.partition("hint:")[0])
    if _DISK.search(flat):
        return LabError(f"cannot install {wanted}: the disk is full or read-only")
    if _BUILD.search(flat):
        return BuildFailed(text)
    if found := _REFUSED.search(flat):
        return Refused(found["url"] or found["file"], int(found["status"] or found["file_status"]))
    if "Missing credentials for" in flat:
        return LabError(_cut(f"cannot fetch {wanted}: {said.rpartition('cause: ')[2]}"))
    if _NETWORK.search(flat):
        summary = f"cannot fetch {wanted}: its source is out of reach"
        return Unavailable(Reason.NETWORK, summary, text)
    if found := _PYTHON.search(said):
        who, needs = found["who"] or found["who2"], found["needs"] or found["needs2"]
        return Unsupported(_cut(f"{who.replace('==', ' ')} needs Python {needs}"))
    if found := _SOURCE_ONLY.search(said):
        return no_wheel({found["name"]: found["version"]}, text)
    because = said.partition("Because ")[2].partition(", we can conclude")[0]
    because = because or said.rpartition("cause: ")[2].strip()
    cause = _cut(because.partition(" and you require")[0])
    if _NO_WHEEL.search(said):
        return NoWheel(tuple(named_in(said)), cause, text, has_source=False)
    if _NO_RELEASE.search(said):
        return Unavailable(Reason.NO_RELEASE, cause, text)
    if "No solution found" in flat or "conflicting URLs" in flat:
        because = re.sub(r"only \S+ is available and ", "", because)
        return Unavailable(Reason.CONFLICT, _cut(f"cannot have {wanted} together: {because}"), text)
    return LabError(_cut(f"cannot install {wanted}: {said}"))


def no_wheel(versions: dict[str, str], output: str = "") -> NoWheel:
    """Returns the failure for releases that have a source distribution, but no wheel that fits."""
    listed = " and ".join(f"{name} {version}" for name, version in versions.items())
    flags = " ".join(f"--build {name}" for name in versions)
    summary = (
        f"no wheel of {listed} fits this Python and platform; to build from source, add {flags}"
    )
    return NoWheel(tuple(versions), summary, output)


def not_built(names: Sequence[str]) -> NoWheel:
    """Returns the failure for packages that need a build which nobody asked for."""
    return NoWheel(tuple(names), f"{' and '.join(names)} would have to be built from source")


def barred_builds(stderr: str) -> list[str]:
    """Returns a package whose build could not start Python, after any that needed it to build."""
    return (
        _FAILED_BUILD.findall(stderr) if "invalid PYTHONUTF8 environment variable" in stderr else []
    )


def named_in(stderr: str) -> list[str]:
    """Returns the words of the resolver's explanation, which include the packages it blames."""
    explanation = stderr.partition("Because ")[2].partition("hint:")[0]
    return list(dict.fromkeys(re.findall(r"[a-z0-9][a-z0-9-]*", explanation)))


def pins_in(stderr: str) -> dict[str, str]:
    """Returns the version of each package that the resolver's explanation names with `==`."""
    return dict(re.findall(r"([\w.-]+)(?:\[\S*\])?==([\w.!+*-]*[\w*])", stderr))


def not_found(stderr: str) -> list[str]:
    """Returns the packages that no index has, or not in the wanted version."""
    pairs = re.findall(r"([\w.-]+) was not found in|no versions? of ([\w.-]+)", stderr)
    return [absent or lacking for absent, lacking in pairs]


def undated(stderr: str) -> list[str]:
    """Returns the packages of which uv says that they have no upload date."""
    return re.findall(r"([\w.-]+)[^\s]* ha(?:s|ve) no publish time", stderr)


def failed_build(stderr: str) -> str | None:
    """Returns the package whose build failed."""
    found = _FAILED_BUILD.search(stderr)
    return found[1] if found else None


def build_dependencies_conflict(stderr: str) -> bool:
    return re.search(r"Failed to resolve requirements from|Cyclic build dep", stderr) is not None


def server_answered(stderr: str) -> bool:
    """Whether a network failure was an error status for one request, rather than silence."""
    return re.search(r"HTTP status (?:client|server) error", stderr) is not None


def _cut(text: str) -> str:
    return text if len(text) <= 240 else text[:239] + "…"
