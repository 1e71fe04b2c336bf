"""Reads a bug report as it arrives: a script, a transcript, a notebook or Markdown.

Nothing here runs or installs anything, or decides a result. It says what a report spells out, so
that this can be shown before the user agrees to run it.
"""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

from packaging.utils import canonicalize_name

from compatlab.authoring.bug_report import (
    frames,
    github,
    installs,
    markdown,
    named,
    prose,
    quote,
    replay,
    shell,
    snippets,
    transcript,
)
from compatlab.authoring.bug_report.record import BugReport, Dependency, ReportForm
from compatlab.authoring.bug_report.requirements import Sources, provider, with_requirements
from compatlab.authoring.bug_report.stated import Passage
from compatlab.authoring.bug_report.transcript import Input, Transcript
from compatlab.config import script, well_known
from compatlab.config.document import decode, inside
from compatlab.config.suite import parse, pytest_options
from compatlab.errors import BadInput

__all__ = ["STDIN", "BugReport", "Dependency", "ReportForm", "provider", "read"]

STDIN = "-"

_SCRIPT = "repro.py"
_TEXT_SUFFIXES = ("", ".txt", ".text", ".log", ".out", ".rst", ".pycon", ".ipy", ".doctest")
_MARKDOWN_SUFFIXES = (".md", ".markdown")
_MOST_TEXT = 2 << 20


def read(
    name: str, content: bytes, *, folder: Path | None = None, given: Collection[str] = ()
) -> BugReport:
    """Read a report. `name` is its file's name, or `-` for standard input.

    A module that lies in `folder` is not taken for a project. Nor is one that a project of `given`,
    the names that the user asked for, seems to provide.
    """
    with inside("standard input" if name == STDIN else name):
        asked = [*dict.fromkeys(map(canonicalize_name, given))]
        report, sources = _read(name, content, asked)
        return with_requirements(report, sources, folder, asked)


def _read(name: str, content: bytes, given: Sequence[str]) -> tuple[BugReport, Sources]:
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
    issue = github.read(text)
    text = quote.without_colours(issue.body if issue else text).replace("\N{NO-BREAK SPACE}", " ")
    if issue:
        report, sources = _from_markdown(ReportForm.ISSUE, text, given, issue.title)
        remarks = ["left out the issue's comments"] if issue.has_comments else []
        return replace(report, remarks=(*report.remarks, *remarks)), sources
    if suffix in _MARKDOWN_SUFFIXES:
        return _from_markdown(ReportForm.MARKDOWN, text, given)
    has_markup = markdown.FENCE.search(text) or transcript.has_prompts(text)
    if parse(text) is not None or (snippets.is_program(text) and not has_markup):
        if snippets.is_program(text) or "(" in text:
            return _from_script(_SCRIPT, text.encode(), text)
    elif transcript.is_bare(text):
        form = (
            ReportForm.IPYTHON if transcript.IPYTHON_PROMPT.search(text) else ReportForm.TRANSCRIPT
        )
        return _from_session(form, transcript.read(text))
    return _from_markdown(ReportForm.MARKDOWN, text, given)


def _from_script(name: str, content: bytes, text: str) -> tuple[BugReport, Sources]:
    source = script.read(name, content)
    form = ReportForm.SCRIPT if source.pytest_options is None else ReportForm.TESTS
    comments = "\n".join(re.findall(r"(?m)^# *[$!%]? *((?:uv |python3? -m )?pip3? .*)", text))
    code = "" if source.command else text
    passages = [Passage("\n".join(re.findall(r"(?m)^#.*", code)), is_prose=False)]
    return BugReport(form=form, name=name, script=content), Sources(
        code, shell.installs(comments), passages
    )


def _from_session(form: ReportForm, session: Transcript) -> tuple[BugReport, Sources]:
    replayed = replay.build(session.entries)
    if not replayed.code.strip():
        raise BadInput(f"this {form} has no Python input to run")
    around = Passage(session.text)
    passages = [Passage(f"{e.source}\n{e.output}", is_prose=False) for e in session.entries]
    installed = installs.typed([around, *_as_passages(session.entries)])
    quoted = prose.completed(replayed.quote, [], [around], replayed.code)
    report = replace(_replayed(form, replayed), quote=quoted, hints=prose.hints(session.text))
    return report, Sources(replayed.code, installed, [around, *passages], session.entries)


def _as_passages(entries: list[Input]) -> list[Passage]:
    return [Passage(entry.source, is_prose=False) for entry in entries]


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


def _from_markdown(
    form: ReportForm, text: str, given: Sequence[str], title: str = ""
) -> tuple[BugReport, Sources]:
    document = markdown.read(text, title)
    sentences = [each for each in document.passages if each.is_prose]
    replayed = replay.build(document.entries, [*document.projects, *given])
    own = [
        document.command_line.command.output if document.command_line else "",
        document.program.output if document.program else "",
    ]
    pasted = quote.in_output(next(filter(None, [*own, *document.outputs]), ""))
    pasted = replace(
        replayed.quote if document.entries else pasted,
        expected=tuple(dict.fromkeys(document.expected)),
        unlabelled_outputs=document.unlabelled_outputs,
    )
    quoted = prose.completed(pasted, document.outputs, sentences, replayed.code)
    installed = installs.typed([*document.passages, *_as_passages(document.entries)])
    sources = Sources("", installed, document.passages, document.inputs)
    if unbuilt := installs.failed_build("\n".join(each.text for each in document.passages)):
        sources = sources._replace(installs=sources.installs or [unbuilt])
    if found := _reproducer(form, document, replayed, quoted, sources, unbuilt):
        report, sources = replace(found[0], quote=quoted), found[1]
    else:
        found = _guessed_import(form, quoted, sources, given)
        report, sources = found or _installation(form, document, quoted, sources, given)
    modules = [code for name, code in document.files.items() if name.endswith(".py")]
    if document.command_line:  # the program may only read them, so an odd import is not installed
        imported = snippets.imports("\n".join(modules))
        known = (each for each in imported if well_known.providers(each)[0] in well_known.PROJECTS)
        modules = [f"import {each}" for each in known]
    shown = [each for each in document.skipped if each.text.encode() not in report.script]
    report = replace(
        report,
        title=title,
        files={**report.files, **{name: code.encode() for name, code in document.files.items()}},
        hints=prose.hints("\n".join(each.text for each in sentences)),
        skipped=(*(shown if document.program else document.skipped), *report.skipped),
    )
    return report, sources._replace(code="\n".join([sources.code, *modules]))


def _reproducer(
    form: ReportForm,
    document: markdown.Document,
    replayed: replay.Replay,
    quoted: quote.Quote,
    sources: Sources,
    unbuilt: str | None,
) -> tuple[BugReport, Sources] | None:
    """Return the first that a report spells out: code, a command, or a traceback's line."""
    log = "\n".join(each.text for each in document.passages)
    line, shown = document.command_line, frames.reproducer(quoted, log)
    is_fragment = replayed.undefined and not snippets.imports(replayed.code)
    if replayed.code.strip() and not (is_fragment and shown):
        report, command = _replayed(form, replayed), document.command
        if report.name == _SCRIPT and document.name:
            report = replace(report, name=PurePosixPath(document.name).name)
        if command:
            report = replace(report, args=tuple(command.words[2:]), variables=command.variables)
        return replace(report, is_install=bool(unbuilt)), sources._replace(code=replayed.code)
    if program := document.program:
        code = program.code.encode()
        return BugReport(form=form, name=program.name, script=code, axes=program.axes), Sources("")
    packages = [frame.package for frame in frames.read(quoted.traceback)]
    lacks_input = line and (line.lacks_input or ("" in packages and not line.files))
    if line and not unbuilt and not (lacks_input and shown):
        packages = list(filter(None, packages))
        projects = [line.project, *(well_known.providers(each)[0] for each in packages[:1])]
        known = [each for each in projects if each in well_known.PROJECTS]
        guessed = known[:1] or ([] if sources.installs else projects[-1:])
        report = BugReport(form=form, name="repro.sh", script=line.script.encode())
        return report, sources._replace(guesses=[(each, "its command") for each in guessed])
    if shown and not unbuilt:
        replayed = replay.build([Input(shown.code)])
        remark = f"the report has no code, so this runs what its traceback shows: {shown.code}"
        report = _replayed(form, replayed)
        projects = [well_known.providers(each)[0] for each in shown.packages]
        guesses = [(each, "its traceback") for each in projects if each in well_known.PROJECTS]
        report = replace(report, remarks=(remark.replace("\n", "; "), *report.remarks))
        return report, sources._replace(code=replayed.code, guesses=guesses)
    return None


def _guessed_import(
    form: ReportForm, quoted: quote.Quote, sources: Sources, given: Sequence[str]
) -> tuple[BugReport, Sources] | None:
    """Return an import of a package that the report names, if that may raise what it quotes."""
    text = "\n".join(each.text for each in sources.passages)
    is_of_own_call = any(not frame.module for frame in frames.read(quoted.traceback))
    if not (quoted.failed or quoted.warning) or is_of_own_call or installs.is_log(text):
        return None
    if not (module := named.to_import(quoted, text, [*given, *installs.names(sources.installs)])):
        return None
    code = f"import {module}"
    report = replace(
        _replayed(form, replay.build([Input(code)])),
        quote=replace(quoted, printed="", values=(), expected=()),  # those are of other code
        is_install=bool(sources.installs),  # the error may as well be pip's
        remarks=(f"the report has no code, so this tries a package that it names: {code}",),
    )
    return report, sources._replace(code=code)


def _installation(
    form: ReportForm,
    document: markdown.Document,
    quoted: quote.Quote,
    sources: Sources,
    given: Sequence[str],
) -> tuple[BugReport, Sources]:
    """Return the installation as the reproducer, which is the last resort."""
    text = "\n".join(each.text for each in document.passages)
    is_log = installs.is_log(text)
    if is_log and not (sources.installs or given):
        if not (name := named.to_build(text)):
            raise BadInput("its log of a failed install names no project; name it with --with")
        sources = sources._replace(guesses=[(name, "its text")])
    has_error = quoted.failed or re.search(r"(?i)\berror\b", "".join(document.outputs))
    if is_log or (sources.installs and has_error):
        remarks = ("the report has no code, so only its installation is tried",)
        report = BugReport(form=form, name=_SCRIPT, script=b"pass\n", remarks=remarks)
        return replace(report, is_install=True, quote=quoted), sources
    left_out = "".join(f" ({each.text!r}: {each.reason})" for each in document.skipped[:1])
    raise BadInput(
        f"found no code, command or traceback that can run by itself{left_out}; "
        "save the reproducer as a .py file and give that"
    )
