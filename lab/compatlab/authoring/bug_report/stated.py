"""Reads the environments that a report describes: where it fails, and where it is said to work."""

import re
from collections.abc import Collection, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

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
    r"(?i)\b(?:work(?:s|ed|ing)(?= ?(?:$|[^\w ]|(?:well|as expected|perfectly|again|in|on|with|for"
    r"|under|before|until|up to)\b))|used to work|fine|ok|okay|pass(?:es|ed|ing)|succeed\w*"
    r"|correctly|good|downgrad\w+|revert\w+|roll\w+ back|fixe[sd])\b"
)
_NEGATED = re.compile(r"(?i)\bnot\b|n't|\bno longer|\bstop|\bnever|\b(?:fail|crash|broke|break)")
_REMEDY = re.compile(r"(?i)work(?:ed)?-? ?around|\b(?:helps|(?:re)?solve[sd]|avoids)\b")
_OF_A_RELEASE = re.compile(
    r"(?i)grad|updat|regress|since|bug|using|work|fine|pass|fix|fail|br[eo]|crash|raise|happen|not"
)
_RANGE = re.compile(r"(?i)([a-z][\w-]*) ?((?:[<>]=?|~=) ?\d+(?:\.\d+)*(?:, ?[<>]=? ?[\d.]*\d)?)")
_STARTED = re.compile(
    r"(?m)(?:^|[$%>`] ?|RUN )(?:python|pip)(3\.\d+) |(?:--python[ =]|FROM python:)(3\.\d+)"
)
_BANNER = re.compile(r"(?<![\d.])([23]\.\d+\.\d+)\w*\+? (?:\((?:main|default|tags|v\d)|\| ?\w)")
_IN_PATH = re.compile(r"(?i)[/\\]python(3)\.?(\d{1,2})[/\\]")
_UNTICKED = re.compile(r"(?m)^[ \t]*[-*] \[ \].*")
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
    good_is_assumed: bool
    ranges: dict[str, str]
    """The specifier that the prose gives for a project, such as `<3`."""
    numbers: tuple[str, ...]
    """All that looks like a version in its prose."""


def says_it_works(text: str) -> bool:
    """Whether a clause or a label plainly says so. It only tells the search what to try first."""
    return bool(_WORKS.search(text)) and not _NEGATED.search(text)


def is_remedy(text: str) -> bool:
    """Whether a line or a label is about what avoids the bug."""
    return says_it_works(text) or bool(_REMEDY.search(text))


def read(
    passages: Sequence[Passage],
    inputs: Sequence[Input],
    names: Sequence[str],
    others: Sequence[str],
) -> Stated:
    """Read versions and machines, for the projects that are needed and those of a traceback.

    Listings are believed before versions shown at a prompt, and those before sentences. Of the
    versions that sentences give for one project, the newest is taken to fail and the next to pass,
    unless they plainly say otherwise. Most reports are of regressions.
    """
    listed: dict[bool, list[PackageList]] = {False: [], True: []}
    forms: list[PackageList] = []
    mentions: dict[tuple[str, str], bool] = {}
    known = well_known.PROJECTS | {"python", *names, *others}
    passages = [each._replace(text=_UNTICKED.sub("", each.text)) for each in passages]
    for passage in passages:
        text = passage.text
        works = says_it_works(passage.lead_in) or says_it_works(passage.heading)
        listed[works].append(listings.read(text, [*names, *others]))
        (listed[True] if works else forms).extend(_under_heading(passage, known, names))
        if not passage.is_prose:
            comments = re.findall(r"(?m)(?:^|\s)# (.*)", text)
            text = "\n".join(comments + re.findall(r"(?m)^(?:platform \w+ -- )?Python \d.*", text))
        for name, version, is_good in _in_sentences(text, known, names):
            mentions[name, version] = mentions.get((name, version)) or is_good or works
    newest_first = sorted(mentions, key=lambda each: _sort_key(each[1]), reverse=True)
    told = {each: _one(*each, _TEXT) for each in newest_first}
    failing = [p for p in passages if not (says_it_works(p.lead_in) or says_it_works(p.heading))]
    clauses = [c for each in failing for c in _clauses(each.text) if not says_it_works(c)]
    unlabelled = [told[each] for each in newest_first if not mentions[each]]
    machine = _machine("\n".join(clauses))
    bad = merged([*listed[False], *_at_prompts(inputs), *forms, *unlabelled, machine])
    passing = [told[each] for each in newest_first if mentions[each] and not _fits(*each, bad)]
    older = [told[each] for each in newest_first if _is_older(*each, bad)]
    prose = [c for each in passages if each.is_prose for c in _clauses(each.text)]
    numbers = (number for clause in prose for number in _VERSION.findall(clause[:1000]))
    said = merged([*listed[True], *passing])
    return Stated(
        bad=bad,
        good=merged([said, *older]),
        good_is_assumed=not (said.pins or said.python),
        ranges=_ranges(failing, names),
        numbers=tuple(dict.fromkeys(numbers)),
    )


def pythons_shown(passages: Sequence[Passage]) -> list[str]:
    """The series of each Python whose banner or command a block shows, the oldest first."""
    blocks = "\n".join(each.text for each in passages if not each.is_prose)
    minors = re.findall(r"(?m)(?:^Python 3\.(?=\d+\.\d)|[$%>] python3\.)(\d\d?)\b", blocks)
    return [f"3.{minor}" for minor in sorted(set(minors), key=int)]


def _sort_key(version: str) -> list[int]:
    return [int(part) for part in re.findall(r"\d{1,9}", version)]


def _version_in(environment: PackageList, name: str) -> list[int]:
    pin = environment.pin_of(name)
    return _sort_key((environment.python if name == "python" else pin and pin.version) or "")


def _fits(name: str, version: str, environment: PackageList) -> bool:
    """Whether an environment has this release, or one of this series."""
    key = _sort_key(version)
    return _version_in(environment, name)[: len(key)] == key


def _is_older(name: str, version: str, environment: PackageList) -> bool:
    is_less = _sort_key(version) < _version_in(environment, name)
    return is_less and not _fits(name, version, environment)


def _ranges(passages: Sequence[Passage], names: Sequence[str]) -> dict[str, str]:
    """Return the first range that the prose gives for each project, apart from remedies."""
    texts = (each.text for each in passages if each.is_prose and not is_remedy(each.heading))
    sentences = (s for text in texts for s in re.split(r"[.!?]\s|\n", text) if not is_remedy(s))
    found = [each for s in sentences for each in _RANGE.findall(s[:1000].replace("`", ""))]
    ranges = {well_known.project_called(name): it.replace(" ", "") for name, it in reversed(found)}
    return {name: specifier for name, specifier in ranges.items() if name in names}


def _machine(text: str) -> PackageList:
    banner, path = _BANNER.search(text), _IN_PATH.search(text)
    system = listings.system_in(text)
    for name, folder in (
        ("windows", r"\b[A-Z]:\\+[\w ]{3,}\\"),
        ("macos", r"/Users/|/opt/homebrew/"),
    ):
        system = system or (name if re.search(folder, text) else None)
    started = {a or b for a, b in _STARTED.findall(text)}
    python = banner[1] if banner else f"{path[1]}.{path[2]}" if path else None
    python = python or (started.pop() if len(started) == 1 else None)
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
    sentences = re.split(r"[.!?]\s|\n", re.sub(r"`|\*\*|https?://\S+", "", text))
    for sentence, clause in ((each, clause) for each in sentences for clause in _clauses(each)):
        for found in _VERSION.finditer(clause, 0, 1000):
            before = clause[: found.start()]
            word = _NAME_BEFORE.search(before[-60:])
            name = well_known.project_called(word[1]) if word else ""
            if name in known:
                subject = name
            elif _REFERS_BACK.search(before):
                words = map(well_known.project_called, re.findall(r"[A-Za-z][\w-]*", before))
                subject = next((w for w in reversed(list(words)) if w in names), subject)
                # A number of three parts is no measurement, so its whole sentence may tell.
                around = sentence[:2000] if found[1].count(".") > 1 else clause
                if not (_OF_A_RELEASE.search(around) or is_remedy(clause)):
                    continue
            else:
                continue
            if subject and (subject != "python" or listings.python_version(found[1])):
                yield subject, found[1], is_remedy(clause)


def _clauses(text: str) -> list[str]:
    return _CLAUSE.split(re.sub(r"https?://\S+", "", text))


def _under_heading(
    passage: Passage, known: Collection[str], names: Sequence[str]
) -> Iterator[PackageList]:
    """A bare version under a heading such as "Matplotlib Version", as issue forms give it."""
    if "version" not in passage.heading.lower():
        return
    words = re.findall(r"[A-Za-z][\w-]*", passage.heading)
    joined = ["".join(pair) for pair in pairwise(words)]  # "ONNX Runtime"
    named = [each for each in map(well_known.project_called, joined) if each in known]
    named = named or [each for each in map(well_known.project_called, words) if each in known]
    named = list(dict.fromkeys(named or (names if len(words) == 1 else ())))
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
