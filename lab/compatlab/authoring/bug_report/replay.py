"""Writes the script that replays a session's inputs, and shows their values as the prompt did."""

import ast
import re
import shlex
import textwrap
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace

from compatlab.authoring.bug_report import quote, shell, snippets
from compatlab.authoring.bug_report.quote import Quote
from compatlab.authoring.bug_report.transcript import Input
from compatlab.config.suite import parse
from compatlab.model.package_list import Skipped

_MAGIC = re.compile(r"(\s*)(?:([\w, ]+?) *= *)?(%{1,2}[A-Za-z]\w*|!(?!=))(.*)")
_BARE_MAGIC = re.compile(r"\s*(?:\?.*|[\w.]+\?\??|(?:pip3?|conda|cd|ls|cat) [^=(].*)")
_TIMERS = ("time", "timeit", "prun", "memit", "capture")
_TIMER_OPTIONS = re.compile(r"(?:\s+-(?:[nrpls] ?\d+|[qoct]\b))*\s*")
_COSMETIC = {
    "matplotlib",
    "config",
    "load_ext",
    "reload_ext",
    "autoreload",
    "xmode",
    "pip",
    "conda",
}
_TELLS_VERSIONS = re.compile(
    r"\b(?:__version__|show_versions|show_config|show_runtime|sys\.version|python_version\(\))"
)
_TYPOS = ("NameError", "SyntaxError", "IndentationError", "KeyboardInterrupt", "UsageError")
_HELPERS = {
    "_echo(": "from sys import displayhook as _echo",
    "_os.": "import os as _os",
    "_import_missing(": """\
def _import_missing(names, modules):
    from importlib import import_module
    for module in map(import_module, modules):
        for name in names:
            if name not in globals() and hasattr(module, name):
                globals()[name] = getattr(module, name)""",
    "_await(": """\
import ast as _ast, asyncio as _asyncio
_loop = _asyncio.new_event_loop()
def _await(source):
    code = compile(source, "<input>", "exec", _ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
    _loop.run_until_complete(eval(code, globals()))""",
}


@dataclass
class Replay:
    script: str = ""
    code: str = ""
    """The inputs as plain Python, without what the script adds to run them."""
    quote: Quote = field(default_factory=Quote)
    files: dict[str, str] = field(default_factory=dict)
    skipped: list[Skipped] = field(default_factory=list)
    undefined: list[str] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)


def build(entries: Sequence[Input], projects: Collection[str] = ()) -> Replay:
    """Return the script for these inputs, which may use `projects` without importing them.

    A prompt goes on after an error. The last error that was not a typo is taken as
    the bug, and ends the script. Any other that the reporter saw is printed and passed over.
    """
    replay = Replay()
    results = [quote.in_output(entry.output) for entry in entries]
    failures = [i for i, each in enumerate(results) if each.failed]
    real = [i for i in failures if i == len(entries) - 1 or not _is_typo_at_prompt(results[i])]
    bug = real[-1] if real else None
    sources = [_without_magics(entry.source, replay) for entry in entries]
    if any(entry.number for entry in entries):
        sources = [re.sub(r"\bOut\[(\d+)\]", r"_\1", source) for source in sources]
    referred = set(re.findall(r"\b_(\d+)\b", "\n".join(sources)))
    prints = any(re.search(r"(?m)^[ \t]*(?:print\(|assert\b)", source) for source in sources)
    code, parts, printed = [], [], []
    for index, (entry, source) in enumerate(zip(entries, sources, strict=True)):
        is_the_bug = index == bug and quote.class_of(results[index].exception) == "SyntaxError"
        if not snippets.is_python(source) and not is_the_bug:
            replay.skipped.append(Skipped.of(source, "not valid Python"))
            continue
        kept = _without_version_checks(source)
        if not kept.strip():
            continue
        printed += [results[index].printed] if kept == source else []
        part = _awaited(_echoing(kept, entry.prompt, prints))
        if entry.number in referred and "_echo(" in part:
            part, kept = f"{part}\n_{entry.number} = _", f"{kept}\n_{entry.number} = _"
        is_passed_over = index in failures and index != bug
        parts.append(_with_error_caught(part) if is_passed_over else part)
        code += [] if is_passed_over and _is_typo_at_prompt(results[index]) else [kept]
    warning = next((each.warning for each in reversed(results) if each.warning), "")
    seen = Quote(warning=warning) if bug is None else results[bug]
    replay.quote = replace(seen, printed="\n".join(filter(None, printed)))
    _assemble(replay, "\n".join(code), "\n".join(parts), projects)
    return replay


def plain_python(source: str) -> str:
    """The source with IPython's own syntax translated or left out."""
    return _without_magics(source, Replay())


def _assemble(replay: Replay, code: str, body: str, projects: Collection[str]) -> None:
    names = snippets.names(code)
    usual = {name: snippets.usual_import(name) for name in sorted(names.missing)}
    modules = snippets.unimported(code, projects)
    usual |= {name: f"import {name}" for name in modules if not usual[name]}
    added = [line for line in usual.values() if line and not (names.imports_all and "from" in line)]
    if added:
        replay.remarks.append(f"added what the code leaves out: {'; '.join(added)}")
    replay.undefined = [] if names.imports_all else [name for name in usual if not usual[name]]
    wanted = [name for name in replay.undefined if f"'{name}'" not in replay.quote.exception]
    body = _with_names_from_imports(body, wanted, replay)
    if re.search(r"(?<![\w.])display\(", code) and "display" not in names.defined:
        body = f"display = lambda *values: [_echo(each) for each in values] and None\n{body}"
    future = re.compile(r"(?m)^from __future__ import [\w, ]+$\n?")
    head = [line.strip() for line in future.findall(body)]
    head += [text for use, text in _HELPERS.items() if use in body]
    replay.code = "\n".join([*added, code])
    replay.script = "\n".join([*head, *added, future.sub("", body)]) + "\n"


def _with_names_from_imports(body: str, wanted: list[str], replay: Replay) -> str:
    """Look up undefined names in the imported modules, just before the first of them is used.

    Only the installed module knows what it has. A name that none has stays undefined.
    """
    tree = parse(body)
    modules: dict[type[ast.stmt], list[str]] = {ast.ImportFrom: [], ast.Import: []}
    for node in tree.body if tree and wanted else ():
        if isinstance(node, ast.Import):
            modules[ast.Import] += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.module and node.module != "__future__":
            modules[ast.ImportFrom] += [] if node.level else [node.module]
        elif any(isinstance(each, ast.Name) and each.id in wanted for each in ast.walk(node)):
            imported = [name for group in modules.values() for name in group]
            places = [*dict.fromkeys([*imported, *(each.partition(".")[0] for each in imported)])]
            if not places:
                break
            line = min(each.lineno for each in [node, *getattr(node, "decorator_list", ())]) - 1
            lines = body.split("\n")
            lines.insert(line, f"_import_missing({wanted!r}, {places!r})")
            remark = f"looks for {', '.join(wanted[:5])} in the modules that the code imports"
            replay.remarks.append(remark)
            return "\n".join(lines)
    return body


def _is_typo_at_prompt(result: Quote) -> bool:
    return quote.class_of(result.exception) in _TYPOS and "-packages" not in result.traceback


def _without_magics(source: str, replay: Replay) -> str:
    """Keeps the code that a magic times or writes. Shell commands are named, and never run."""
    if parse(source) is not None:
        return source
    first, _, rest = source.partition("\n")
    if cell := re.match(r"%%(\w+)(.*)", first):
        if cell[1] in _TIMERS:
            setup = _TIMER_OPTIONS.sub("", cell[2], count=1) if cell[1] == "timeit" else ""
            return _without_magics(f"{setup}\n{rest}".strip("\n"), replay)
        if cell[1] in ("writefile", "file") and shell.is_file_name(cell[2].strip()):
            replay.files[cell[2].strip()] = f"{rest}\n"
        else:
            replay.skipped.append(Skipped.of(first, "a cell that only IPython can run"))
        return ""
    lines: list[str] = []
    for line in source.split("\n"):
        is_magic = _MAGIC.fullmatch(line) or _BARE_MAGIC.fullmatch(line)
        # Within brackets or a string, `%name` is Python.
        if is_magic and _starts_statement(lines, line):
            lines += _translated(line, replay)
        else:
            lines.append(line)
    return "\n".join(lines)


def _starts_statement(before: list[str], line: str) -> bool:
    margin = line[: len(line) - len(line.lstrip())]
    text = "\n".join([*before, f"{margin}pass"])
    return any(parse(text + end) is not None for end in ("", "\nfinally: pass"))


def _translated(line: str, replay: Replay) -> list[str]:
    margin = line[: len(line) - len(line.lstrip())]
    found = _MAGIC.fullmatch(line)
    name, rest = (found[3].lstrip("%"), found[4]) if found else ("", line)
    if found and name in _TIMERS:
        target = f"{found[2]} = " if found[2] else ""
        return [margin + target + _TIMER_OPTIONS.sub("", rest, count=1)]
    if name == "env" and (setting := re.fullmatch(r" (\w+)[= ](.*)", rest)):
        value = "".join(shlex.split(setting[2])) if setting[2].count('"') == 2 else setting[2]
        return [f"{margin}_os.environ[{setting[1]!r}] = {value!r}"]
    if name == "pylab":
        return [f"{margin}from pylab import *"]
    if name not in _COSMETIC and not re.search(r"\bpip3? |^\s*\?|\?$", rest):
        replay.skipped.append(Skipped.of(line, "a command that only IPython can run"))
    return [f"{margin}pass"] if margin else []


def _without_version_checks(source: str) -> str:
    """Drops statements that show or assert a version, since they differ in every environment."""
    tree = parse(source)
    lines = source.encode().split(b"\n")
    for statement in reversed(tree.body if tree else []):
        text = ast.get_source_segment(source, statement) or ""
        if isinstance(statement, ast.Expr | ast.Assert) and _only_tells_versions(statement, text):
            first, last = statement.lineno - 1, (statement.end_lineno or 0) - 1
            before, after = lines[first][: statement.col_offset], lines[last]
            after = after[statement.end_col_offset :]
            shares_line = before.strip() or after.lstrip().startswith(b";")
            lines[first : last + 1] = [before + b"pass" + after] if shares_line else []
    return b"\n".join(lines).decode()


def _only_tells_versions(statement: ast.stmt, text: str) -> bool:
    calls = [node.func for node in ast.walk(statement) if isinstance(node, ast.Call)]
    called = {getattr(each, "id", None) or getattr(each, "attr", "") for each in calls}
    harmless = re.compile(r"print|format|startswith|str|show_\w+|python_version|platform")
    return bool(_TELLS_VERSIONS.search(text)) and all(map(harmless.fullmatch, called))


def _echoing(source: str, prompt: str, prints: bool) -> str:
    tree = parse(source)
    lines = source.encode().split(b"\n")  # columns count bytes
    shown = list(_shown(tree, lines, prompt, prints)) if tree else []
    for node in sorted(shown, key=lambda each: (each.lineno, each.col_offset), reverse=True):
        if snippets.is_call_of(node, "print"):
            continue
        extra = isinstance(node.value, ast.Tuple)
        first, last, end = node.lineno - 1, (node.end_lineno or 0) - 1, node.end_col_offset
        lines[last] = lines[last][:end] + b")" * (1 + extra) + lines[last][end:]
        start = node.col_offset
        lines[first] = lines[first][:start] + b"_echo" + b"(" * (1 + extra) + lines[first][start:]
    return b"\n".join(lines).decode()


def _shown(tree: ast.Module, lines: list[bytes], prompt: str, prints: bool) -> Iterator[ast.Expr]:
    """The expressions whose values the reporter saw.

    Python's prompt shows all outside functions and classes, and IPython only an input's last. A
    block of plain code was often pasted from either. There, an expression is shown if it can have
    no other purpose, or, when nothing is printed, if it comes last or has a comment after it.
    """
    if prompt == "python":
        yield from (node for node in snippets.top_level(tree) if isinstance(node, ast.Expr))
        return
    for node in tree.body:
        if not isinstance(node, ast.Expr):
            continue
        end = node.end_lineno or 0
        after = lines[end - 1][node.end_col_offset :].strip()
        is_last = node is tree.body[-1] and not after.startswith(b";")
        if prompt == "ipython":
            is_shown = is_last
        elif isinstance(node.value, ast.Call | ast.Await):
            has_comment = (after or b"".join(lines[end : end + 1])).startswith(b"#")
            is_shown = not prints and (is_last or has_comment)
        else:
            is_shown = not isinstance(node.value, ast.Constant)
        if is_shown:
            yield node


def _awaited(source: str) -> str:
    """IPython allows `await` outside a function, which a script does not."""
    tree = parse(source)
    waits = (ast.Await, ast.AsyncFor, ast.AsyncWith)
    is_async = tree and any(isinstance(node, waits) for node in snippets.top_level(tree))
    return f"_await({source!r})" if is_async else source


def _with_error_caught(source: str) -> str:
    body = textwrap.indent(source, "    ")
    if '"""' in source or "'''" in source:  # indenting would change the string
        body = f"    exec({source!r})"
    return f"try:\n{body}\nexcept Exception as _error:\n    print(type(_error).__name__)"
