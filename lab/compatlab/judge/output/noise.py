"""Recognises, in the output of a single run, what says nothing about the script's result.

Looking like a date or a duration is not enough, since that may be the very bug. A date must be
that of the run, a duration must fit into it, and a version must be one that the cell had.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime, time, timedelta
from typing import NamedTuple

from compatlab.memo import lazy_regex
from compatlab.model.case import DEFAULT_TIMEOUT


class Printed(NamedTuple):
    """What one run printed, with the facts that tell its noise from its values."""

    text: str
    finished: datetime | None = None
    """When it ended, in the cell's time zone. Without this, every date is a value."""
    seconds: float = DEFAULT_TIMEOUT
    """At most how long before that it started."""
    measured: Mapping[str, str] = {}
    """The cell's real versions, as in its result."""


class Noise(NamedTuple):
    """A part of a line that is ignored where the other output has noise of the same kind."""

    start: int
    end: int
    kind: str
    sure: bool = True
    """If not, it counts as a value after all once each cell's runs repeat it exactly."""


DURATION = "duration"
SECONDS_IN = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "μs": 1e-6, "ms": 1e-3, "s": 1.0}
SECONDS_IN |= {f"{prefix}sec": SECONDS_IN[f"{prefix}s"] for prefix in ("n", "u", "m", "")}
SECONDS_IN |= {"secs": 1.0, "seconds": 1.0, "milliseconds": 1e-3, "microseconds": 1e-6}

_CLOCK_SLACK = 30.0
"""A result is stamped a little after its process ends, and maybe by another machine's clock."""

_PYTHON_WARNING = lazy_regex(r"(?P<file>\S.*?):\d+: \w*Warning: ")
_COMPILER_WARNING = lazy_regex(r"\S+:\d+(?::\d+)?: (?:warning|note): ")
_COMPILER_CONTEXT = lazy_regex(r" *\d* \| |\d+ warnings? generated\.")
_CHATTER = lazy_regex(
    r"WARNING:[\w.]+:"  # the logging module's default format
    r"|[IW]\d{4} \d\d:\d\d:[\d.]+ +\d+ \S+:\d+\] "  # glog
    r"|\S+ \S+: [IW] \S+\.cc:\d+\] "  # TensorFlow
    r"|.{0,80}?\d+%\|.*\| *\S+/\S+ \[[\d:]+<"  # tqdm
    r"|Matplotlib is building the font cache"
)

_TEMPORARY = r"(?:/tmp|/T|<tmp>)/"
_BY_SHAPE = [
    (kind, sure, lazy_regex(pattern))
    for kind, sure, pattern in (
        ("address", True, r"\bat (?P<it>0x[0-9a-fA-F]{6,16})\b"),
        ("address", False, r"\b(?P<it>0x0*(?:7[0-9a-f]|5[56]|ff|aa)[0-9a-f]{10})\b"),
        ("pid", True, r"(?i)\b(?:p?pid|tid|(?:process|thread)[ _]id(?:ent)?)['\" =:#]+(?P<it>\d+)"),
        ("pid", True, r"\b(?:started|stopped) (?:daemon )?(?P<it>\d{6,})\)>"),
        (
            "port",
            False,
            r"(?i)(?:\bport['\" =:]+|(?:localhost|127\.0\.0\.1|0\.0\.0\.0|::1?\]?)(?::|', ))"
            r"(?P<it>3[2-9]\d{3}|[4-6]\d{4})\b",
        ),
        ("uuid", False, r"\b(?P<it>[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[0-9a-f-]{17})\b"),
        ("temporary", False, r"\b(?P<it>tmp(?=[a-z]*[\d_])[a-z0-9_]{8})\b"),
        ("temporary", False, _TEMPORARY + r"(?P<it>tmp\.?\w{8,10})\b"),
        ("temporary", False, _TEMPORARY + r"[\w-]+[-_](?P<it>(?=[a-z]*[\d_])[a-z0-9_]{8})\b"),
        ("installation", True, r"(?<![\w/>])(?P<it>(?:<\w+>)?/[^\s'\"]*/(?:site|dist)-packages)"),
        (
            "installation",
            True,
            r"(?<![\w/>])(?P<it>(?:<\w+>)?(?:/[^\s'\"]*)?/(?:lib|bin)/python(?:3[.\d]*t?)?)\b",
        ),
        ("installation", True, r"(?P<it><cache>/\w+/(?:[Ll]ib(?=/)|(?:Scripts/)?python\.exe))"),
        ("installation", True, r"\.(?P<it>cpython-3\d+[\w-]*(?=\.pyc\b))"),
        ("installation", True, r"\.(?P<it>cpython-3\d+[\w-]*\.so|cp3\d+t?-win_amd64\.pyd)\b"),
        ("version", True, r"(?P<it>3\.\d+\.\d+\S* (?:[^()\n]{0,60} )?\(\w+, [^()]+\)\s*\[[^]]+\])"),
        ("version", True, r"(?P<it>sys\.version_info\([^()]*\))"),
        ("version", True, r"\b(?P<it>(?:Linux|macOS|Windows)-\d[\w.+]*(?:-[\w.+]+)+)"),
        (
            "version",
            True,
            r"(?i)\b(?:sqlite3?|openssl|openblas|cuda|glibc|gcc|clang|llvm)(?:[ _]version)?:? "
            r"(?P<it>\d+\.\d+\.\d+[\w.]*)",
        ),
        (
            "rate",
            False,
            r"(?<![\w.])(?P<it>\d[\d,]*(?:\.\d+)?) ?"
            r"(?:(?:it|ops|calls|items|rows|tokens|req|[kKMG]i?B)/s(?:ec)?|[MGT]FLOPS)\b",
        ),
    )
]

_DOTTED = lazy_regex(r"(?<![\d.])\d+(?:\.\d+)+(?:(?:a|b|rc|\.dev|\.post)\d+)*(?:\+[\w.]+)?")
_CLOCK = r"\d\d:\d\d:\d\d(?:[.,]\d+)?"
_MOMENT = lazy_regex(
    rf"(?<![\w:.-])(?:(?P<iso>\d{{4}}[-/]\d\d[-/]\d\d[ T]\d\d:\d\d(?::\d\d(?:[.,]\d+)?)?"
    r"(?:Z|[+-]\d\d:?\d\d)?)"
    r"|(?P<date>\d{4}-\d\d-\d\d)"
    r"|(?P<ctime>[A-Z][a-z]{2} [A-Z][a-z]{2} [ \d]\d \d\d:\d\d:\d\d \d{4})"
    r"|(?P<mail>[A-Z][a-z]{2}, \d\d [A-Z][a-z]{2} \d{4} \d\d:\d\d:\d\d)"
    r"|datetime\.datetime\((?P<fields>\d{4}(?:, \d{1,6}){4,6})"
    rf"|(?P<clock>{_CLOCK})"
    r"|(?P<unix>\d{10}(?:\.\d+|(?:\d{3}){0,3})))(?![\d:]\d|\d)"
)
_TIMING_WORD = lazy_regex(
    r"(?i)(?<![a-z])(?:took|takes?|taken|elapsed|(?:run|wall)?times?|timings?|wall|cpu|spent"
    r"|latency|finished|done|completed|best of|per (?:loop|call))(?![a-z])|\bin $"
)
_AMOUNT = lazy_regex(
    r"(?<![\w.:-])(?:(?P<delta>0:\d\d:\d\d\.\d{6})|(?P<amount>\d+(?:\.\d+)?(?:e-\d\d)?))"
    rf"(?: ?(?P<unit>{'|'.join(SECONDS_IN)}))?(?![\w:]|\.\d)"
)
_ONLY_A_LABEL = lazy_regex(
    r"(?i)(?:took|elapsed|time|seconds)(?: \w+| ?\(\w+\)|_\w+)?['\"]?[ =:]+$"
)


def warning_lines(lines: Sequence[str]) -> set[int]:
    """Return the indices of warnings and progress bars, which a log has among the output."""
    found: set[int] = set()
    for index, line in enumerate(lines):
        if warning := _PYTHON_WARNING.match(line[:1000]):
            found.update(range(index, _end_of_warning(lines, index, warning["file"])))
        elif (
            _CHATTER.match(line)
            or _COMPILER_WARNING.match(line)
            or (index - 1 in found and _COMPILER_CONTEXT.match(line))
        ):
            found.add(index)
    return found


def _end_of_warning(lines: Sequence[str], start: int, file: str) -> int:
    """A message may have many lines. Python ends it with the source line, if there is a file."""
    if file.endswith(".py"):
        for index, line in enumerate(lines[start + 1 : start + 25], start + 1):
            if re.match(r"  \S", line):
                return index + 1
            if _PYTHON_WARNING.match(line[:1000]):
                break
    return start + 1


def noise_in(line: str, run: Printed) -> list[Noise]:
    """Return the noise in a line, from left to right and without overlaps."""
    found = [
        Noise(*match.span("it"), kind, sure)
        for kind, sure, pattern in _BY_SHAPE
        for match in pattern.finditer(line)
    ]
    found += [*_versions(line, run.measured), *_moments(line, run), *_durations(line, run)]
    kept: list[Noise] = []
    for noise in sorted(found, key=lambda noise: (noise.start, -noise.end)):
        if not kept or noise.start >= kept[-1].end:
            kept.append(noise)
    return kept


def _versions(line: str, measured: Mapping[str, str]) -> Iterator[Noise]:
    """Find the cell's own versions. One that could be a float needs a name before it."""
    versions = {
        key.rpartition(".")[2].lower(): found[0]
        for key, value in measured.items()
        if key != "cpu" and (found := _DOTTED.search(value))
    }
    for match in _DOTTED.finditer(line) if versions else ():
        label = line[max(match.start() - 40, 0) : match.start()].lower().rstrip(" :=v_'\"")
        for name, version in versions.items():
            named = label.endswith((name, "version")) and f"{version}.".startswith(f"{match[0]}.")
            if named or (match[0] == version and version.count(".") > 1):
                yield Noise(*match.span(), "version")
                break


def _moments(line: str, run: Printed) -> Iterator[Noise]:
    """Find the time of the run, and times that are a round distance from it, such as an expiry.

    The distance is part of the kind, so a clock that is an hour off still differs.
    """
    if run.finished is None:
        return
    for match in _MOMENT.finditer(line):
        form = match.lastgroup or ""
        try:
            readings = _readings(form, match[form], run.finished)
        except ValueError:
            continue
        before = run.seconds + _CLOCK_SLACK
        if form == "date":
            before += 24 * 3600
        elif form == "iso" and not re.match(_CLOCK, match[form][11:]):
            before += 60
        ages = [(run.finished - reading).total_seconds() for reading in readings]
        if any(-_CLOCK_SLACK <= age <= before for age in ages):
            yield Noise(*match.span(form), "now")
        elif form not in ("date", "clock") and abs(ages[0]) < 32 * 24 * 3600:
            quarters, rest = divmod(ages[0] + _CLOCK_SLACK, 900)
            if rest <= before + _CLOCK_SLACK:
                yield Noise(*match.span(form), f"now {-quarters / 4:+g} h")


def _readings(form: str, text: str, now: datetime) -> list[datetime]:
    """Return the moments that a text can mean: with no zone, in the cell's own or in UTC."""
    zones = (now.tzinfo, UTC)
    if form == "unix":
        return [datetime.fromtimestamp(int(text[:10]), UTC)]
    if form == "clock":
        clock = time.fromisoformat(text)
        days = [(now + timedelta(days=shift)).date() for shift in (-1, 0, 1)]
        return [datetime.combine(day, clock, zone) for day in days for zone in zones]
    if form == "fields":
        moment = datetime.strptime(
            ", ".join([*text.split(", "), "0"][:6]), "%Y, %m, %d, %H, %M, %S"
        )
    elif form == "ctime":
        moment = datetime.strptime(text, "%a %b %d %H:%M:%S %Y")
    elif form == "mail":
        moment = datetime.strptime(text, "%a, %d %b %Y %H:%M:%S")
    else:
        moment = datetime.fromisoformat(text.replace("/", "-"))
    return [moment] if moment.tzinfo else [moment.replace(tzinfo=zone) for zone in zones]


def _durations(line: str, run: Printed) -> Iterator[Noise]:
    """Find amounts of time that the line calls measured, and that the run had room for."""
    for match in _AMOUNT.finditer(line):
        before = line[max(match.start() - 60, 0) : match.start()]
        if match["delta"]:
            seconds = int(match["delta"][2:4]) * 60 + float(match["delta"][5:])
        else:
            seconds = float(match["amount"]) * SECONDS_IN.get(match["unit"], 1)
        if match["unit"] or match["delta"]:
            timed = _TIMING_WORD.search(before) or _TIMING_WORD.search(line, *_after(match))
        else:
            timed = None if match["amount"].isdigit() else _ONLY_A_LABEL.search(before)
        if timed and seconds <= run.seconds:
            yield Noise(*match.span(), DURATION, sure=False)


def _after(match: re.Match[str]) -> tuple[int, int]:
    return match.end(), match.end() + len(" per loop")
