"""Reads a bug report as it arrives: a script, a transcript, a notebook or Markdown.

Nothing here runs or installs anything. The result says what was understood, so that it can be
shown before the user agrees to run it.
"""

import os
import re
import shlex
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from msgspec import structs
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from compatlab.authoring.bug_report import (
    markdown,
    prose,
    quote,
    replay,
    shell,
    snippets,
    stated,
    transcript,
)
from compatlab.authoring.bug_report.quote import Quote
from compatlab.authoring.bug_report.stated import Passage
from compatlab.authoring.bug_report.transcript import Input, Transcript
from compatlab.config import lockfile, script, well_known
from compatlab.config.document import decode, inside
from compatlab.config.suite import parse, pytest_options
from compatlab.errors import BadInput
from compatlab.model.package_list import PackageList, Skipped, merged
from compatlab.packages.bundled import is_bundled

STDIN = "-"
HEADER = "its PEP 723 header"

_INSTALL = "pip install"
_SCRIPT = "repro.py"
_NO_CODE = b"pass\n"
_TEXT_SUFFIXES = ("", ".txt", ".text", ".log", ".out", ".rst", ".pycon", ".ipy", ".doctest")
_MARKDOWN_SUFFIXES = (".md", ".markdown")
_TYPED = re.compile(
    r"(?:RUN |[!%#] ?)?(?:\S{0,80}(?:python|py)[\d.]* -m |\S{0,80}/)?(?:pip|uv|poetry)"
)
_LIST_ITEM = re.compile(r"^(?:\d+[.)]|[-*]) +")
_MOST_TEXT = 2 << 20


class ReportForm(StrEnum):
    SCRIPT = "script"
    TESTS = "pytest file"
    TRANSCRIPT = "Python transcript"
    IPYTHON = "IPython transcript"
    NOTEBOOK = "notebook"
    MARKDOWN = "Markdown report"
    ISSUE = "GitHub issue"


class Dependency(NamedTuple):
    """A project that the script needs."""

    name: str
    requirement: str
    """With the range or URL that was asked for. `BugReport.bad` has the reporter's version."""
    origin: str
    """Where it came from, for the user: `import yaml`, `pip install`, `its PEP 723 header`."""
    is_trusted: bool
    """Whether it is a well-known project from the index, or declared by the user's own script."""
    is_declared: bool = False
    """Whether the script itself declares it, by a header or by holding tests."""
    is_certain: bool = False
    """Whether the script imports it at the top, and so cannot start without it."""
    is_guess: bool = False
    """Whether nothing but an import names it."""


@dataclass(frozen=True, kw_only=True)
class BugReport:
    form: ReportForm
    name: str
    """The script's file name."""
    script: bytes
    """For a script or a pytest file, the input unchanged."""
    title: str = ""
    files: Mapping[str, bytes] = field(default_factory=dict)
    """Modules and data that the report spells out, to be placed beside the script."""
    args: tuple[str, ...] = ()
    variables: Mapping[str, str] = field(default_factory=dict)
    """Those on the reporter's command line."""
    needs: tuple[Dependency, ...] = ()
    modules: tuple[str, ...] = ()
    """What it imports from outside the standard library and its own files."""
    quote: Quote = field(default_factory=Quote)
    bad: PackageList = field(default_factory=PackageList)
    """The reporter's environment, as far as it is told. It may list much that is not needed."""
    good: PackageList = field(default_factory=PackageList)
    """What is said to work, such as an older release. Nothing has checked it."""
    good_is_assumed: bool = False
    """`good` is only the older of two Pythons whose outputs it shows."""
    cpu: str | None = None
    numbers: tuple[str, ...] = ()
    """The versions in its prose, of whichever package."""
    hints: tuple[str, ...] = ()
    """The exception and warning classes, signals and `timeout` that its prose mentions."""
    undefined: tuple[str, ...] = ()
    """Names that code from a session or from Markdown uses but never defines. It is incomplete."""
    skipped: tuple[Skipped, ...] = ()
    remarks: tuple[str, ...] = ()

    @property
    def is_script(self) -> bool:
        """Whether the input runs as it is."""
        return self.form in (ReportForm.SCRIPT, ReportForm.TESTS)

    @property
    def shows_a_run(self) -> bool:
        """Whether it tells of code that ran, so that installing the packages is not the bug."""
        return not self.is_script and self.script != _NO_CODE

    @property
    def is_from_markdown(self) -> bool:
        """Whether the code was taken from someone's prose. The user must agree to run it."""
        return self.form in (ReportForm.MARKDOWN, ReportForm.ISSUE)

    @property
    def unfamiliar(self) -> tuple[Dependency, ...]:
        """The needs that the user must agree to install."""
        return tuple(need for need in self.needs if not need.is_trusted)

    @property
    def installs_unfamiliar(self) -> bool:
        """Whether the reporter installed a project whose modules the lab does not know."""
        return any(need.origin == _INSTALL for need in self.unfamiliar)

    @property
    def requires(self) -> tuple[str, ...]:
        """What to install, each at the reporter's version where the report gives one."""
        return tuple(map(self.at_reported_version, self.needs))

    def at_reported_version(self, need: Dependency) -> str:
        """The requirement, pinned to the reporter's version if there is one that fits it."""
        pin, asked = self.bad.pin_of(need.name), Requirement(need.requirement)
        if pin is None or asked.url or not asked.specifier.contains(pin.version.rstrip(".*"), True):
            return need.requirement
        extras = f"[{','.join(sorted(asked.extras))}]" if asked.extras else ""
        return f"{need.name}{extras}=={pin.version}" + (f"; {asked.marker}" if asked.marker else "")


class _Sources(NamedTuple):
    """What a form's reader hands on, to be searched for requirements and versions."""

    code: str
    commands: str
    passages: Sequence[Passage]
    inputs: Sequence[Input] = ()


def read(
    name: str, content: bytes, *, folder: Path | None = None, given: Collection[str] = ()
) -> BugReport:
    """Reads a report. `name` is its file's name, or `-` for standard input.

    A module that lies in `folder` is not taken for a project. Nor is one that a project of `given`,
    the names that the user asked for, seems to provide.
    """
    with inside("standard input" if name == STDIN else name):
        report, sources = _read(name, content)
        return _with_requirements(report, sources, folder, {*map(canonicalize_name, given)})


def _read(name: str, content: bytes) -> tuple[BugReport, _Sources]:
    suffix = PurePosixPath(name).suffix.lower()
    if suffix not in (*_TEXT_SUFFIXES, *_MARKDOWN_SUFFIXES, ".ipynb", ".json"):
        text = script.read(name, content).content.decode(errors="replace")
        is_session = transcript.has_prompts(text.lstrip().partition("\n")[0])
        if suffix != ".py" or not is_session:
            return _from_script(name, content, text)
    elif content.startswith(b"#!"):
        own = "repro" if name == STDIN else name
        own = _SCRIPT if name == STDIN and b"python" in content.partition(b"\n")[0] else own
        return _from_script(own, content, content.decode(errors="replace"))
    text = decode(content)
    if not text.strip():
        raise BadInput("it is empty")
    if suffix == ".ipynb" or (text.lstrip().startswith("{") and '"cells"' in text):
        return _from_session(ReportForm.NOTEBOOK, transcript.read_notebook(text))
    if len(text) > _MOST_TEXT:
        raise BadInput(
            f"longer than the limit of {_MOST_TEXT >> 20} MiB; cut it down to the report"
        )
    text = quote.without_colours(markdown.from_json(text) or text)
    text = text.replace("\N{NO-BREAK SPACE}", " ")
    if markdown.GH_HEADER.match(text):
        return _from_markdown(ReportForm.ISSUE, text)
    if suffix in _MARKDOWN_SUFFIXES:
        return _from_markdown(ReportForm.MARKDOWN, text)
    has_markup = markdown.FENCE.search(text) or transcript.has_prompts(text)
    if parse(text) is not None or (snippets.is_program(text) and not has_markup):
        if snippets.is_program(text) or "(" in text:
            return _from_script(_SCRIPT, text.encode(), text)
    elif transcript.is_bare(text):
        form = (
            ReportForm.IPYTHON if transcript.IPYTHON_PROMPT.search(text) else ReportForm.TRANSCRIPT
        )
        return _from_session(form, transcript.read(text))
    return _from_markdown(ReportForm.MARKDOWN, text)


def _from_script(name: str, content: bytes, text: str) -> tuple[BugReport, _Sources]:
    source = script.read(name, content)
    form = ReportForm.SCRIPT if source.pytest_options is None else ReportForm.TESTS
    comments = "\n".join(re.findall(r"(?m)^# *[$!%]? *((?:uv |python3? -m )?pip3? .*)", text))
    code = "" if source.command else text
    passages = [Passage("\n".join(re.findall(r"(?m)^#.*", code)), is_prose=False)]
    return BugReport(form=form, name=name, script=content), _Sources(code, comments, passages)


def _from_session(form: ReportForm, session: Transcript) -> tuple[BugReport, _Sources]:
    replayed = replay.build(session.entries)
    if not replayed.code.strip():
        raise BadInput(f"this {form} has no Python input to run")
    passages = [Passage(session.text)]
    passages += [Passage(f"{e.source}\n{e.output}", is_prose=False) for e in session.entries]
    typed = [Passage(entry.source, is_prose=False) for entry in session.entries]
    commands = _commands([Passage(session.text), *typed])
    quoted = prose.completed(replayed.quote, [], [session.text], replayed.code)
    report = replace(_replayed(form, replayed), quote=quoted, hints=prose.hints(session.text))
    return report, _Sources(replayed.code, commands, passages, session.entries)


def _replayed(form: ReportForm, replayed: replay.Replay) -> BugReport:
    is_tests = form != ReportForm.NOTEBOOK and pytest_options(replayed.code) is not None
    return BugReport(
        form=form,
        name="test_repro.py" if is_tests else _SCRIPT,
        script=(f"{replayed.code}\n" if is_tests else replayed.script).encode(),
        files={name: text.encode() for name, text in replayed.files.items()},
        quote=replayed.quote,
        skipped=tuple(replayed.skipped),
        undefined=tuple(replayed.undefined),
        remarks=tuple(replayed.remarks),
    )


def _from_markdown(form: ReportForm, text: str) -> tuple[BugReport, _Sources]:
    document = markdown.read(text)
    typed = [Passage(entry.source, is_prose=False) for entry in document.entries]
    commands = _commands([*document.passages, *typed])
    outputs = [quote.in_output(each) for each in document.outputs]
    replayed = replay.build(document.entries)
    report, code = _replayed(form, replayed), replayed.code
    if document.tool:
        line = f"{shlex.join(document.tool)}\n"
        report = replace(report, name="repro.sh", script=line.encode())
        commands += f"\npip install {document.tool[0]}"
    elif not code.strip():
        if not (
            shell.installs(commands) and re.search(r"(?i)\berror\b", "".join(document.outputs))
        ):
            raise BadInput(_no_code(document.skipped))
        remark = "the report has no code, so only its installation is tried"
        report = replace(report, script=_NO_CODE, remarks=(remark,))
    else:
        code = "\n".join([code, *(t for n, t in document.files.items() if n.endswith(".py"))])

    pasted = report.quote if document.entries or not outputs else outputs[0]
    sentences = [p.text for p in document.passages if p.is_prose and "xpect" not in p.heading]
    pasted = replace(pasted, expected=tuple(filter(None, [document.expected])))
    quoted = prose.completed(pasted, document.outputs, sentences, replayed.code)
    if report.name == _SCRIPT and document.name:
        report = replace(report, name=PurePosixPath(document.name).name)
    report = replace(
        report,
        title=document.title,
        files={**report.files, **{name: text.encode() for name, text in document.files.items()}},
        args=tuple(document.command.words[2:] if document.command else ()),
        variables=document.command.variables if document.command else {},
        quote=replace(quoted, unlabelled_outputs=document.unlabelled_outputs),
        hints=prose.hints("\n".join(p.text for p in document.passages if p.is_prose)),
        skipped=(*document.skipped, *report.skipped),
    )
    return report, _Sources(code, commands, document.passages, document.inputs)


def _no_code(skipped: Sequence[Skipped]) -> str:
    why = f" ({skipped[0].text!r}: {skipped[0].reason})" if skipped else ""
    return f"found no Python code to run{why}; save the reproducer as a .py file and give that"


def _commands(passages: Iterable[Passage]) -> str:
    """The install commands that the reporter typed, less workarounds and an error's advice."""
    found = []
    for passage in passages:
        label = f"{passage.heading} {passage.lead_in}"
        if stated.says_it_works(passage.lead_in) or re.search(r"(?i)work-? ?around", label):
            continue
        for line in passage.text[: _advice_start(passage.text)].replace("\\\n", " ").splitlines():
            if _TYPED.match(typed := shell.PROMPT.sub("", _LIST_ITEM.sub("", line.strip()))):
                found.append(typed)
            elif passage.is_prose and not stated.says_it_works(line):
                found += line.split("`")[1::2]
    return "\n".join(found)


def _advice_start(text: str) -> int | None:
    return None if shell.PROMPT.search(text) else quote.failure_start(text)


def _with_requirements(
    report: BugReport, sources: _Sources, folder: Path | None, given: Collection[str]
) -> BugReport:
    header = script.read(report.name, report.script)
    has_header = bool(re.search(r"(?m)^# /// script", sources.code))
    declared = lockfile.from_requirements(list(header.requires), HEADER)
    installed, older = _newest(
        lockfile.from_requirements(shell.installs(sources.commands), _INSTALL)
    )
    needs: dict[str, Dependency] = {}
    for text in header.requires:
        need = _need(text, HEADER if has_header else "its tests")
        needs[text] = need._replace(
            is_declared=True, is_trusted=need.is_trusted or report.is_script
        )
    for need in (_need(text, _INSTALL) for text in installed.requirements):
        is_tooling = need.requirement in ("pip", "wheel", "uv")
        if not is_tooling and need.name not in {each.name for each in needs.values()}:
            needs[need.requirement] = need

    modules = [] if has_header else list(_third_party(sources.code, report.files, folder))
    names = [need.name for need in needs.values()]
    guesses = [well_known.providers(module)[0] for module in modules]
    told = stated.read(sources.passages, sources.inputs, list(dict.fromkeys([*names, *guesses])))
    certain = snippets.first_imports(sources.code)
    for module in modules:
        asked = [*given, *(need.name for need in needs.values())]
        if not provider(module, asked):
            listed = provider(module, [pin.name for pin in told.bad.pins])
            project = listed or well_known.providers(module)[0]
            top = module.partition(".")[0]
            need = _need(project, f"import {top}")
            needs[project] = need._replace(is_certain=top in certain, is_guess=not listed)

    first = {need.name: need.requirement for need in needs.values()}
    pins = [
        pin for pin in (*declared.pins, *installed.pins) if not pin.marker and pin.name in first
    ]
    chosen = {pin.name: pin for pin in reversed(pins)}
    bad = merged(
        [PackageList(pins=tuple(chosen.values()), requires_python=header.requires_python), told.bad]
    )
    good, pythons = merged([told.good, older]), stated.pythons_shown(sources.passages)
    is_assumed = (
        bool(report.quote.unlabelled_outputs) and len(pythons) == 2 and good == PackageList()
    )
    if is_assumed:  # most reports are of regressions
        good, bad = PackageList(python=pythons[0]), structs.replace(bad, python=pythons[1])
    unfollowed = (*installed.skipped, *bad.skipped)
    return replace(
        report,
        needs=tuple(each for each in needs.values() if each.is_declared or each.name not in given),
        modules=tuple(modules),
        bad=bad,
        good=good,
        good_is_assumed=is_assumed,
        cpu=told.cpu,
        numbers=told.numbers,
        skipped=tuple(dict.fromkeys((*report.skipped, *unfollowed))),
    )


def _newest(installed: PackageList) -> tuple[PackageList, PackageList]:
    """Sets apart the older release where a report installs two. Most reports are of regressions."""
    exact = [pin for pin in installed.pins if not (pin.marker or pin.version.endswith("*"))]
    ordered = sorted(exact, key=lambda pin: Version(pin.version))
    newest = {pin.name: pin for pin in ordered}
    older = [pin for pin in ordered if pin.version != newest[pin.name].version]
    kept = tuple(pin for pin in installed.pins if pin not in older)
    last = tuple({pin.name: pin for pin in older}.values())
    return structs.replace(installed, pins=kept), PackageList(pins=last)


def _need(text: str, origin: str) -> Dependency:
    requirement = Requirement(text)
    name = canonicalize_name(requirement.name)
    is_known = (name in well_known.PROJECTS or is_bundled(name)) and not requirement.url
    return Dependency(name, str(requirement), origin, is_known)


def _third_party(code: str, files: Collection[str], folder: Path | None) -> Iterator[str]:
    """The imported modules that are neither in the standard library nor the user's own."""
    own = {name.partition("/")[0].partition(".")[0] for name in files}
    own |= set(re.findall(r"""["'/](\w+)(?:/__init__)?\.py["']""", code))  # it may write them
    for module in snippets.imports(code):
        top = module.partition(".")[0]
        is_known = well_known.providers(module)[0] in well_known.PROJECTS
        is_local = folder is not None and (
            os.path.isfile(folder / f"{top}.py")
            or (not is_known and (os.path.isdir(folder / top) or any(folder.glob(f"{top}.*so"))))
        )
        is_name = re.fullmatch(r"[A-Za-z][A-Za-z0-9_.]*", module) or is_known
        if is_name and not is_local and top not in well_known.STANDARD_MODULES | own:
            yield module


def provider(module: str, projects: Collection[str]) -> str | None:
    """The one of these projects that provides a module, judging by its name."""
    usual = well_known.providers(module)
    alike = re.compile(rf"(?:py|python-)?{re.escape(usual[0])}(?:-?py|-python|-binary|-cpu|\d)?")
    exact = (name for name in usual if name in projects)
    is_known = usual[0] in well_known.PROJECTS
    similar = (name for name in projects if not is_known and alike.fullmatch(name))
    return next(exact, None) or next(similar, None)
