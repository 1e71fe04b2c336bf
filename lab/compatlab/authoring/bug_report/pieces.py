"""Joins the Python blocks of a report into scripts, and ranks those as the reproducer."""

import ast
import re
from dataclasses import dataclass, field
from difflib import SequenceMatcher

from compatlab.authoring.bug_report import quote, replay, shell, snippets
from compatlab.authoring.bug_report.markdown_blocks import Block, role_of
from compatlab.authoring.bug_report.stated import Passage, says_it_works
from compatlab.authoring.bug_report.transcript import Input
from compatlab.config.suite import parse

_SIMILARITY = 0.6


@dataclass
class Piece:
    """A block of code or a transcript, with the output that the report gives for it."""

    entries: list[Input]
    block: Block
    name: str = ""
    command: shell.Command | None = None
    reruns: list[str] = field(default_factory=list)
    """What it printed on other occasions, such as under another release."""
    is_cut_off: bool = False
    """Whether the report ends in the middle of a further statement."""

    @property
    def code(self) -> str:
        sources = (replay.plain_python(entry.source) for entry in self.entries)
        return "\n".join(filter(snippets.is_python, sources))

    @property
    def fails(self) -> bool:
        return any(quote.in_output(entry.output).failed for entry in self.entries)

    def add_output(self, output: str, *, is_rerun: bool) -> None:
        last = self.entries[-1]
        if "(" in last.source and output.startswith(f"{last.source}\n"):  # the input, shown again
            output = output.removeprefix(last.source).strip("\n")
        adds_failure = quote.in_output(output).failed and not self.fails
        if adds_failure or not last.output:
            self.entries[-1] = last._replace(output=f"{last.output}\n{output}".strip("\n"))
        elif is_rerun or _is_similar(output, last.output):
            self.reruns.append(output)


def _is_similar(output: str, other: str) -> bool:
    """Whether two outputs differ so little that they must be of two runs, and not parts of one."""
    return SequenceMatcher(None, output[:500], other[:500], autojunk=False).ratio() >= _SIMILARITY


def has_code(piece: Piece) -> bool:
    return bool(replay.build(piece.entries).code.strip())


def as_scripts(pieces: list[Piece]) -> list[list[Piece]]:
    """Groups pieces into scripts. A piece continues the scripts that define the names it lacks."""
    scripts: list[list[Piece]] = []
    known = {id(piece): snippets.names(piece.code) for piece in pieces}
    for piece in filter(has_code, pieces):
        lacking, joined = set(known[id(piece)].missing), []
        for script in reversed(scripts) if piece.block.role not in ("expected", "aside") else ():
            defined = {name for each in script for name in known[id(each)].defined}
            imports_all = any(known[id(each)].imports_all for each in script)
            if lacking & defined or (lacking and imports_all):
                joined.append(script)
                lacking = set() if imports_all else lacking - defined
        if any(not snippets.usual_import(name) for name in lacking) and not piece.fails:
            joined = []  # most often a quotation from the library's own source
        members = {id(each) for script in joined for each in script} | {id(piece)}
        place = min((scripts.index(each) for each in joined), default=len(scripts))
        scripts = [script for script in scripts if script not in joined]
        scripts.insert(place, [each for each in pieces if id(each) in members])
    return scripts


def rank(script: list[Piece]) -> tuple[bool, ...]:
    """How likely a script is to be the reproducer. Among equals, the first one is."""
    code = "\n".join(piece.code for piece in script)
    names = snippets.names(code)
    roles = {piece.block.role for piece in script}
    unknown = not names.imports_all and not all(map(snippets.usual_import, names.missing))
    return (
        not roles <= {"expected", "aside"},
        not unknown,
        bool(re.search(r"(?m)^(?!import |from |def |class |@|#)\S|^def test", code))
        or any(piece.fails for piece in script),
        any(piece.fails for piece in script),
        not says_it_works(script[-1].block.lead_in),
        any(role_of(piece.block.heading) == "code" for piece in script),
        bool(snippets.imports(code)),
    )


def echo_of_result(script: list[Piece], passages: list[Passage]) -> list[Input]:
    """An input that shows the variable that silent code sets last.

    It is added if the prose speaks of that variable, or if the code was cut off after it.
    """
    entries = [entry for piece in script for entry in piece.entries]
    tree = parse(script[-1].code)
    last = tree.body[-1] if tree and tree.body else None
    if not (isinstance(last, ast.Assign) and isinstance(last.targets[0], ast.Name)):
        return []
    name = last.targets[0].id
    is_named = script[-1].is_cut_off or any(
        f"`{name}`" in passage.text for passage in passages if passage.is_prose
    )
    prints = re.search(r"\b(?:_echo\(|print\(|assert\b)", replay.build(entries).script)
    return [Input(name)] if is_named and not prints and not any(e.output for e in entries) else []


def unlabelled_outputs(piece: Piece, pieces: list[Piece]) -> tuple[str, ...]:
    """The outputs with which the same code is shown, if nothing says which of them is wrong."""
    same_code = [
        each
        for each in pieces
        if each.code == piece.code and each.block.role != "expected"
        if not says_it_works(each.block.lead_in)
    ]
    shown = [text for t in same_code for text in (replay.build(t.entries).quote.printed, *t.reruns)]
    outputs = tuple(dict.fromkeys(filter(None, map(str.strip, shown))))
    return outputs if len(outputs) > 1 and not piece.fails else ()
