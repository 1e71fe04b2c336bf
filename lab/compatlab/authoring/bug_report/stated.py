"""Reads the environments that a report describes: where it fails, and where it is said to work."""

import re
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from compatlab.authoring.bug_report import snippets
from compatlab.authoring.bug_report.transcript import Input
from compatlab.config import listings, well_known
from compatlab.model.package_list import PackageList, Pin, merged

_NUMBER = r"\d{1,4}\.\d+(?:\.(?:\d+|[x*]))*(?:\.?(?:a|b|rc|post|dev)\d*)*(?:\+[\w.]*\w)?"
_UNIT = r" ?(?:[mµn]?s|sec\w*|min\w*|hours?|times|[kKMG]i?B)\b"
_VERSION = re.compile(
    rf"(?<![\d./+-])(?:(?<![A-Za-z_])|(?<=\bv)|(?<=ython))({_NUMBER})(?![\w/%]|{_UNIT})"
)
_NAME_BEFORE = re.compile(r"(?i)([a-z][\w-]*?)(?:\s+(?:version|release)s?(?: is)?)?[\s:=(]*v?$")
_REFERS_BACK = re.compile(r"(?i)\b(?:in|on|with|to|from|since|under|version|release|and|or) v?$")
_CLAUSE = re.compile(
    r"(?i)[.;!?]\s|,\s|\n|\b(?:but|while|whereas|however)\b"
    r"|\band (?=(?:\w+ )?(?:fail|break|broke|crash|work|raise|pass))"
)
_WORKS = re.compile(
    r"(?i)\b(?:work(?:s|ed|ing)|used to work|(?:was|were) able to|fine|ok|okay"
    r"|pass(?:es|ed|ing)|succeed\w*|correctly"
    r"|good|downgrad\w+|revert\w+|roll\w+ back|fixe[sd]|no (?:error|problem|issue)s?"
    r"|(?:not|n't) (?:happen|occur|fail|crash|reproduce|present|affected)\w*)\b"
)
_FAILS = re.compile(
    r"(?i)(?:\bnot|n't|\bno longer|\bstop\w+|\bnever) (?:\w+ )?(?:work|pass|fine|ok|correct|fix)"
    r"|(?<!not )(?<!n't )\b(?:fail|crash|broke|break)"
)
_MOVE = re.compile(r"\d (?:to|->) |\bto (?:[\w-]+[ =]+)?v?\d[\w.]* from ")
_BUT_NOT = re.compile(r"(?i)\s*not(?= (?:with|in|on|under) )")
_BANNER = re.compile(r"(?<![\d.])([23]\.\d+\.\d+)\w*\+? (?:\((?:main|default|tags|v\d)|\| ?\w)")
_IN_PATH = re.compile(r"(?i)[/\\]python(3)\.?(\d{1,2})[/\\]")
_CPU = re.compile(
    r"Apple M\d(?: (?:Pro|Max|Ultra))?|Raspberry Pi(?: \d)?|Cortex-A\d+|Graviton ?\d?"
    r"|Neoverse[ -]\w+|Snapdragon(?: \w+)?"
    r"|(?:Xeon|Ryzen|EPYC|Celeron|Pentium|Core(?:\(TM\))?(?= i\d|2))[\w ()@.-]{0,30}"
)
_TEXT = "the text"


class Passage(NamedTuple):
    """A stretch of a report's text."""

    text: str
    heading: str = ""
    lead_in: str = ""
    """For a block, the line of prose just before it."""
    is_prose: bool = True


class Stated(NamedTuple):
    bad: PackageList
    good: PackageList
    cpu: str | None
    numbers: tuple[str, ...]
    """All that looks like a version in its prose."""


def says_it_works(text: str) -> bool:
    return bool(_WORKS.search(text)) and not _FAILS.search(text)


def read(passages: Sequence[Passage], inputs: Sequence[Input], names: Sequence[str]) -> Stated:
    """What a report says of versions and machines. `names` are the projects that its code needs.

    Listings are believed before versions shown at a prompt, and those before sentences.
    """
    listed: dict[bool, list[PackageList]] = {False: [], True: []}
    told: dict[bool, list[PackageList]] = {False: [], True: []}
    known = well_known.PROJECTS | {"python", *names}
    for passage in passages:
        text = re.sub(r"(?m)^[ \t]*[-*] \[ \].*", "", passage.text)  # a box that was left unticked
        works = says_it_works(passage.lead_in) or says_it_works(passage.heading)
        listed[works].append(listings.read(text, names))
        if not passage.is_prose:
            comments = re.findall(r"(?m)(?:^|\s)# (.*)", text)
            text = "\n".join(comments + re.findall(r"(?m)^(?:platform \w+ -- )?Python \d.*", text))
        for name, version, is_good in _in_sentences(text, known, names):
            told[is_good or works].append(_one(name, version, _TEXT))
        told[works] += _under_heading(passage, known)
    failing = [p for p in passages if not (says_it_works(p.lead_in) or says_it_works(p.heading))]
    clauses = (c for each in failing for c in _CLAUSE.split(each.text) if not says_it_works(c))
    whole = "\n".join(clauses)
    bad = merged([*listed[False], *_at_prompts(inputs), *told[False], _machine(whole)])
    good = merged([*listed[True], *told[True]])
    differing = tuple(pin for pin in good.pins if pin.origin != _TEXT or not _same(pin, bad))
    python = None if (bad.python or "").startswith(good.python or "?") else good.python
    cpu = _CPU.search(whole)
    prose = (c for each in passages if each.is_prose for c in _CLAUSE.split(each.text))
    numbers = (number for clause in prose for number in _VERSION.findall(clause[:1000]))
    return Stated(
        bad,
        replace(good, pins=differing, python=python),
        cpu[0].strip() if cpu else None,
        tuple(dict.fromkeys(numbers)),
    )


def pythons_shown(passages: Sequence[Passage]) -> list[str]:
    """The series of each Python whose banner or command a block shows, the oldest first."""
    blocks = "\n".join(each.text for each in passages if not each.is_prose)
    minors = re.findall(r"(?m)(?:^Python 3\.(?=\d+\.\d)|[$%>] python3\.)(\d\d?)\b", blocks)
    return [f"3.{minor}" for minor in sorted(set(minors), key=int)]


def _same(pin: Pin, lock: PackageList) -> bool:
    other = lock.pin_of(pin.name)
    return other is not None and other.version == pin.version


def _machine(text: str) -> PackageList:
    banner, path = _BANNER.search(text), _IN_PATH.search(text)
    system = listings.system_in(text)
    for name, folder in (
        ("windows", r"\b[A-Z]:\\+[\w ]{3,}\\"),
        ("macos", r"/Users/|/opt/homebrew/"),
    ):
        system = system or (name if re.search(folder, text) else None)
    python = banner[1] if banner else f"{path[1]}.{path[2]}" if path else None
    return PackageList(python=python, system=system, machine=listings.machine_in(text))


def _one(name: str, version: str, origin: str) -> PackageList:
    if name == "python":
        return PackageList(python=listings.python_version(version))
    series = re.fullmatch(r"(\d+\.\d+)(\.[x*])?", version)
    if series and (series[2] or origin == _TEXT):
        return PackageList(pins=(Pin(name, f"{series[1]}.*", origin=origin),))
    pin, remark = listings.release(name, version, origin)
    return PackageList(pins=(pin,) if pin else (), skipped=(remark,) if remark else ())


def _in_sentences(
    text: str, known: Collection[str], names: Sequence[str]
) -> Iterator[tuple[str, str, bool]]:
    """Each project with a version, and whether that version is said to work.

    A version with no name, as in "it worked in 2.1.4", belongs to the project named last.
    """
    tested = [name for name in names if name != "pytest"] or names
    subject = tested[0] if len(tested) == 1 else None
    for clause in _clauses(re.sub(r"https?://\S+|`|\*\*", "", text)):
        for found in _VERSION.finditer(clause, 0, 1000):
            before = clause[: found.start()]
            word = _NAME_BEFORE.search(before[-60:])
            name = well_known.project_called(word[1]) if word else ""
            if name in known:
                subject = name
            elif _REFERS_BACK.search(before):
                words = map(well_known.project_called, re.findall(r"[A-Za-z][\w-]*", before))
                subject = next((w for w in reversed(list(words)) if w in names), subject)
                is_about_it = _WORKS.search(clause) or _FAILS.search(clause)
                if not (
                    is_about_it or re.search(r"(?i)grad|updat|regress|since|bug|using", clause)
                ):
                    continue
            else:
                continue
            if subject and (subject != "python" or listings.python_version(found[1])):
                yield subject, found[1], _is_good(clause, before)


def _clauses(text: str) -> Iterator[str]:
    """The clauses of a text. "But not with 2.0" gets the opposite of the verb before it."""
    last = ""
    for clause in filter(str.strip, _CLAUSE.split(text)):
        if (found := _BUT_NOT.match(clause)) and _VERSION.search(last[:1000]):
            yield ("fails" if says_it_works(last) else "works") + clause[found.end() :]
        else:
            yield clause
        last = clause


def _is_good(clause: str, before: str) -> bool:
    if re.search(r"(?i)\bfrom (?:[\w-]+[ =]+)?v?$", before) and _MOVE.search(clause):
        return not re.search(r"(?i)downgrad|revert", clause)
    return says_it_works(clause)


def _under_heading(passage: Passage, known: Collection[str]) -> Iterator[PackageList]:
    """A bare version under a heading such as "Matplotlib Version", as issue forms give it."""
    if "version" not in passage.heading.lower():
        return
    words = map(well_known.project_called, re.findall(r"[A-Za-z][\w-]*", passage.heading))
    named = [word for word in dict.fromkeys(words) if word in known]
    projects = [name for name in named if name != "python"] or named
    lines = re.findall(rf"(?m)^[ `]*(?:Python )?v?({_NUMBER})[ `]*$", passage.text)
    if len(projects) == 1 and lines and (len(named) == 1 or not lines[0].startswith("3.")):
        yield _one(projects[0], lines[0], "the form")


def _at_prompts(inputs: Sequence[Input]) -> Iterator[PackageList]:
    """Versions that the reporter printed, as with `np.__version__`, the last one first."""
    code = "\n".join(entry.source for entry in inputs)
    for entry in reversed(inputs):
        asked = re.findall(r"\b(\w+)\.__version__|\bsys\.version\b", entry.source)
        for alias, version in zip(asked, _VERSION.findall(entry.output), strict=False):
            module = snippets.module_called(alias, code)
            name = well_known.providers(module)[0] if alias else "python"
            yield _one(name, version, f"{alias}.__version__")
