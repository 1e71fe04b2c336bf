"""Finds the reproducer in a Markdown report, among its outputs, commands and other code."""

import ast
import re
import shlex
import textwrap
from dataclasses import dataclass, field
from difflib import SequenceMatcher

import msgspec

from compatlab.authoring.bug_report import quote, replay, shell, snippets, transcript
from compatlab.authoring.bug_report.markdown_blocks import Block, blocks, role_of
from compatlab.authoring.bug_report.stated import Passage, says_it_works
from compatlab.authoring.bug_report.transcript import Input
from compatlab.config import listings
from compatlab.config.suite import parse
from compatlab.model.package_list import Skipped

FENCE = re.compile(r"(?m)^[ \t>]*(?:```|~~~)")
GH_HEADER = re.compile(r"(?m)^(?:title|author):\t(.*)\n(?:[a-z-]+:(?:\t.*)?\n)+--$")
"""What `gh issue view` prints before an issue's text, or a comment's, when it writes to a pipe."""

_PYTHON = re.compile(r"i?py(?:thon)?[\d-]*|pycon|python-\w+")
_SHELL = {"bash", "sh", "shell", "zsh", "console", "shell-session", "powershell", "cmd", "terminal"}
_PLAIN = {"", "text", "txt", "plaintext", "plain", "none", "log", "output", "pytb", "code"}
_TOOLS = {"black", "codespell", "flake8", "isort", "mypy", "pycodestyle", "pyflakes", "pylint"}
_TOOLS |= {"pyright", "ruff", "cython"}
_FILE = r"([\w/-]+\.(?:pyi?|pyx|csv|tsv|json|toml|ya?ml|ini|cfg|txt|xml|html))\b"
_ONE_LINER = r"(?m)^ *(?:\d+[.)]|[-*]) +`?python3? -c "
_AN_OCCASION = re.compile(r"(?i)\d\.\d|\b(?:before|after|old(?:er)?|new(?:er)?|previous\w*|now)\b")
_INLINE_IMPORT = re.compile(r"`(import [\w.]+|from [\w.]+ import \w+)`")
_ALIKE = 0.6
_MOST_BLOCKS = 500


class _Issue(msgspec.Struct):
    body: str
    title: str = ""


@dataclass
class _Piece:
    """A block of code or a transcript, with the output that the report gives for it."""

    entries: list[Input]
    block: Block
    name: str = ""
    command: shell.Command | None = None
    reruns: list[str] = field(default_factory=list)
    """What it printed on other occasions, such as under another release."""

    @property
    def code(self) -> str:
        sources = (replay.plain_python(entry.source) for entry in self.entries)
        return "\n".join(filter(snippets.is_python, sources))

    @property
    def fails(self) -> bool:
        return any(quote.in_output(entry.output).failed for entry in self.entries)

    def add_output(self, output: str, *, is_rerun: bool) -> None:
        last = self.entries[-1]
        adds_failure = quote.in_output(output).failed and not self.fails
        if adds_failure or not last.output:
            self.entries[-1] = last._replace(output=f"{last.output}\n{output}".strip("\n"))
        elif is_rerun or _is_alike(output, last.output):
            self.reruns.append(output)


def _is_alike(output: str, other: str) -> bool:
    """Whether two outputs differ so little that they must be of two runs, and not parts of one."""
    return SequenceMatcher(None, output[:500], other[:500], autojunk=False).ratio() >= _ALIKE


@dataclass
class Document:
    title: str = ""
    entries: list[Input] = field(default_factory=list)
    """The reproducer. Empty if there is none, or if a tool's command line is the reproducer."""
    name: str = ""
    """The name that the report gives to the reproducer's file."""
    command: shell.Command | None = None
    """How the reporter started it."""
    tool: list[str] = field(default_factory=list)
    """A command such as `mypy a.py`, where the code is only that tool's input."""
    files: dict[str, str] = field(default_factory=dict)
    outputs: list[str] = field(default_factory=list)
    """Every block of actual output."""
    unlabelled_outputs: tuple[str, ...] = ()
    """The reproducer's outputs, if it is shown with several and none is called the wrong one."""
    expected: str = ""
    passages: list[Passage] = field(default_factory=list)
    inputs: list[Input] = field(default_factory=list)
    """Every input in the report, whether or not it belongs to the reproducer."""
    skipped: list[Skipped] = field(default_factory=list)


def from_json(text: str) -> str | None:
    """Rewrites the output of `gh issue view --json` as its plain output. None for other text."""
    try:
        issue = msgspec.json.decode(text, type=_Issue)
    except (msgspec.DecodeError, RecursionError):
        return None
    body = issue.body.replace("\r\n", "\n")
    return f"title:\t{' '.join(issue.title.split())}\nstate:\n--\n{body}"


def read(text: str) -> Document:
    document = Document()
    if (header := GH_HEADER.match(text)) and text.startswith("title"):
        document.title = header[1].strip()
        document.passages.append(Passage(document.title))
    text = GH_HEADER.sub("\n# Comment\n", text)
    sorter = _Sorter(document)
    for block in list(blocks(text, document.passages))[:_MOST_BLOCKS]:
        sorter.add(block)
    if not sorter.pieces:
        for passage in list(document.passages):
            if passage.is_prose and (code := _unfenced(passage.text)):
                sorter.add(Block(code, "", passage.heading, ""))
    if not sorter.pieces and any(quote.in_output(each).failed for each in document.outputs):
        prose = "\n".join(each.text for each in document.passages if each.is_prose)
        if found := _INLINE_IMPORT.search(prose):
            sorter.add(Block(found[1], "python", "", ""))
    sorter.finish()
    return document


def _unfenced(prose: str) -> str:
    """Code, a transcript or a list of commands that the reporter gave with no fence."""
    if transcript.has_prompts(prose):
        return prose
    if re.search(_ONE_LINER, prose):
        steps = re.sub(r"(?m)^ *(?:\d+[.)]|[-*]) +`?(.*?)`?$", r"$ \1", prose)
        return re.sub(r"(?m)^ *> (.*)|^(?!\$ ).*\n?", r"\1", steps)  # output is a quotation
    found = re.search(r"(?m)^(?:import [\w.]+(?: as \w+|, .*)?|from [\w.]+ import .+)$", prose)
    return prose[found.start() :] if found else ""


def _split_output(text: str) -> tuple[str, str]:
    """The code at the start of a block, and the rest, which is most often its output."""
    # The language a line too low, or the command that starts the prompt.
    text = re.sub(r"(?m)^i?python[\d.]* *\n(?=import |from )", "", text)
    start = quote.failure_start(text)
    code, output = (text, "") if start is None else (text[:start], text[start:])
    if start is not None and snippets.is_program(text) and "Traceback" in text and parse(text):
        code, output = text, ""  # the traceback is inside a string or a comment
    if snippets.is_python(replay.plain_python(code)):
        return code.rstrip(), output
    lines = code.split("\n")[:1000]
    for count in range(len(lines) - 1, 0, -1) if re.match(r"import |from |#", code) else ():
        if not lines[count][:1].isspace() and snippets.is_program("\n".join(lines[:count])):
            return "\n".join(lines[:count]).rstrip(), "\n".join([*lines[count:], output])
    return "", text


class _Sorter:
    """Sorts blocks into code, files, commands and output, and then picks the reproducer."""

    def __init__(self, document: Document) -> None:
        self._document = document
        self.pieces: list[_Piece] = []
        self._files: dict[str, str] = {}
        self._commands: list[shell.Command] = []
        self._defined: set[str] = set()
        self._imports_all = False

    def add(self, block: Block) -> None:
        is_python = bool(_PYTHON.fullmatch(block.language))
        may_be_python = is_python or block.language in _PLAIN | _SHELL
        named = re.match(rf"# *(?:\w+:? )?{_FILE} *\n", block.text)
        named = named or re.search(rf"{_FILE}[`*_:)\s]*(?:[a-z ]{{0,20}}:)?$", block.lead_in)
        name = named[1] if named and shell.is_file_name(named[1]) else ""
        code, output = _split_output(block.text) if may_be_python else ("", "")
        if transcript.has_prompts(block.text) and not snippets.is_program(block.text):
            self._add_transcript(block)
        elif name and not name.endswith(".py") and block.role != "output":
            self._files.setdefault(name, f"{block.text}\n")
        elif snippets.is_excerpt(code):
            self._document.skipped.append(Skipped.of(code, "part of a function, which is not run"))
        elif code and self._is_code(code, block):
            self._add_piece(_Piece([Input(code, output)], block, name))
            if output.strip() and quote.failure_start(output.strip()) != 0:
                reason = "not valid Python, so the block is taken as output from here on"
                self._document.skipped.append(Skipped.of(output, reason))
        elif shell.PROMPT.search(block.text) or self._is_commands(block):
            for command in shell.commands(block.text):
                self._add_command(command, block)
        elif is_python and block.role not in ("output", "expected") and _resembles_code(block.text):
            self._document.skipped.append(
                Skipped.of(block.text, "a block that is not valid Python")
            )
        elif may_be_python or block.role in ("output", "expected"):
            self._add_output(block.text, block)

    def _is_commands(self, block: Block) -> bool:
        starts = "|".join(["python[\\d.]*", "pip3?", "uv", "cat", "export", "pytest", *_TOOLS])
        pattern = rf"(?m)^(?:\w+=\S+ )*(?:{starts})(?: (?![ :=]|\d+\.\d)|$)"
        return block.language in _SHELL | _PLAIN and bool(re.search(pattern, block.text))

    def _is_code(self, code: str, block: Block) -> bool:
        """A lone expression is code if it uses what other blocks define, and output otherwise."""
        code = replay.plain_python(code)
        if block.language in _SHELL or (block.role == "output" and block.language in _PLAIN):
            has_import = snippets.is_program(code) and bool(snippets.imports(code))
            if has_import or block.language in _SHELL:
                return has_import
        if snippets.is_program(code):
            return not listings.read(code).pins or bool(snippets.imports(code))
        used = snippets.names(code).missing
        unknown = {name for name in used - self._defined if not snippets.usual_import(name)}
        is_known = bool(used) and (not unknown or self._imports_all)
        is_active = _PYTHON.fullmatch(block.language) or re.search(r"[(\[.]", code)
        is_output = block.role in ("output", "expected") or not is_active
        return is_known and not is_output

    def _add_transcript(self, block: Block) -> None:
        session = transcript.read(block.text)
        if snippets.is_program(session.text):  # a script, and then a session that uses it
            session.entries.insert(0, Input(session.text.strip("\n")))
        if session.entries:
            self._add_piece(_Piece(session.entries, block))

    def _add_piece(self, piece: _Piece) -> None:
        self._document.inputs += piece.entries
        if piece.block.role == "expected" and self.pieces:
            shown = "\n".join(entry.output for entry in piece.entries if entry.output)
            self._document.expected = self._document.expected or shown
        names = snippets.names(piece.code)
        self._defined |= names.defined
        self._imports_all |= names.imports_all
        self.pieces.append(piece)

    def _add_output(
        self, text: str, block: Block, piece: _Piece | None = None, *, is_of_script: bool = False
    ) -> None:
        is_listing = not quote.in_output(text).failed and (
            listings.read(text).pins or re.search(r"(?i)version|environment", block.heading)
        )
        if is_listing or not text.strip():
            return
        if block.role == "expected" or says_it_works(block.lead_in):
            self._document.expected = self._document.expected or text
            return
        self._document.outputs.append(text)
        before = [each for each in self.pieces if each.block.role not in ("expected", "aside")]
        if piece := piece or (before[-1] if before else None):
            is_labelled = _AN_OCCASION.search(block.lead_in or block.heading)
            piece.add_output(text, is_rerun=is_of_script or bool(is_labelled))

    def _add_command(self, command: shell.Command, block: Block) -> None:
        program, *arguments = command.words or [""]
        target = next((each for each in arguments if re.fullmatch(_FILE, each)), "")
        content = command.given or command.output
        if program == "python" and "-c" in arguments[:-1]:
            code = textwrap.dedent(arguments[arguments.index("-c") + 1]).strip("\n")
            bare = command._replace(words=["python"])
            self._add_piece(_Piece([Input(code, command.output)], block, command=bare))
        elif program == "python" and command.given:
            self._add_piece(_Piece([Input(command.given, command.output)], block))
        elif program in ("cat", "tee") and shell.is_file_name(target) and content.strip():
            if target.endswith(".py"):
                self._add_piece(_Piece([Input(content.strip("\n"))], block, target))
            else:
                self._files.setdefault(target, content.strip("\n") + "\n")
        else:
            self._commands.append(command)
            if program not in ("pip", "pip3", "conda") or "rror" in command.output:
                named = next((each for each in self.pieces if target and each.name == target), None)
                self._add_output(command.output, block, named, is_of_script=target.endswith(".py"))

    def finish(self) -> None:
        document = self._document
        files = self._files | {p.name: f"{p.code}\n" for p in reversed(self.pieces) if p.name}
        if self._take_tool(files):
            return
        imported = {m.partition(".")[0] for p in self.pieces for m in snippets.imports(p.code)}
        modules = [
            p for p in self.pieces if p.name and _module_of(p.name) in {*imported, "conftest"}
        ]
        candidates = [p for p in self.pieces if all(p is not each for each in modules)]
        scripts = _scripts(candidates)
        if not scripts:
            return
        chosen = max(scripts, key=_rank)
        while any(each.fails for each in chosen) and not chosen[-1].fails:
            chosen = chosen[:-1]
        document.entries = [entry for piece in chosen for entry in piece.entries]
        document.entries += _discussed_result(chosen, document.passages)
        document.unlabelled_outputs = _unlabelled_outputs(chosen[-1], candidates)
        if document.unlabelled_outputs:
            document.entries = [entry._replace(output="") for entry in document.entries]
            document.outputs.clear()
        document.name = next((piece.name for piece in chosen if piece.name), "")
        code = "\n".join(piece.code for piece in chosen)
        document.command = chosen[-1].command or self._command_for(document.name, code)
        words = document.command.words if document.command else []
        document.files = {piece.name: files[piece.name] for piece in modules} | {
            name: text for name, text in self._files.items() if name in code or name in words
        }
        for piece in candidates:
            if piece.code not in (each.code for each in chosen) and _does_something(piece):
                document.skipped.append(Skipped.of(piece.code, "other code, which is not run"))
        for command in self._commands:
            is_setup = command.words[:1] in ([], ["pip"], ["pip3"], ["cd"], ["source"], ["pytest"])
            is_run = words in (command.words, [*words[:2], *command.words[1:]])
            if not (is_setup or (words and is_run) or "pip" in command.words):
                line = shlex.join(command.words)
                document.skipped.append(Skipped.of(line, "a shell command, which is not run"))

    def _command_for(self, name: str, code: str) -> shell.Command | None:
        """The last command that starts the script, preferably one that was seen to fail.

        A program may also go by its file's name, or by that of the function that it calls last.
        """
        path = rf"(?:.*/)?{re.escape(name)}" if name else r".+\.py"
        programs = "|".join([path, *re.findall(r"(\w+)\(\)\s*$", code)])
        starts = []
        for each in self._commands:
            if re.fullmatch(f"python {path}", " ".join(each.words[:2])):
                starts.append(each)
            elif each.words and re.fullmatch(programs, each.words[0]):
                starts.append(each._replace(words=["python", *each.words]))
        failing = [each for each in starts if quote.in_output(each.output).failed]
        return next(reversed(failing or starts), None)

    def _take_tool(self, files: dict[str, str]) -> bool:
        """Takes a checker's or formatter's command as the reproducer, if its input is given."""
        unnamed = [piece for piece in self.pieces if not piece.name]
        for command in self._commands:
            words = command.words[2:] if command.words[:2] == ["python", "-m"] else command.words
            inputs = [word for word in words[1:] if re.fullmatch(_FILE, word)]
            lacking = [name for name in inputs if name not in files]
            if len(lacking) == 1 and unnamed and shell.is_file_name(lacking[0]):
                files, lacking = files | {lacking[0]: f"{unnamed[0].code}\n"}, []
            if words and words[0] in _TOOLS and inputs and not lacking:
                self._document.tool, self._document.files = words, files
                return True
        return False


def _discussed_result(script: list[_Piece], passages: list[Passage]) -> list[Input]:
    """An input that shows the variable that silent code sets last, if the prose speaks of it."""
    entries = [entry for piece in script for entry in piece.entries]
    tree = parse(script[-1].code)
    last = tree.body[-1] if tree and tree.body else None
    if not (isinstance(last, ast.Assign) and isinstance(last.targets[0], ast.Name)):
        return []
    name = last.targets[0].id
    is_named = any(f"`{name}`" in passage.text for passage in passages if passage.is_prose)
    speaks = re.search(r"\b(?:_echo\(|print\(|assert\b)", replay.build(entries).script)
    return [Input(name)] if is_named and not speaks and not any(e.output for e in entries) else []


def _unlabelled_outputs(piece: _Piece, pieces: list[_Piece]) -> tuple[str, ...]:
    """The outputs with which the same code is shown, if nothing says which of them is wrong."""
    twins = [
        each
        for each in pieces
        if each.code == piece.code and each.block.role != "expected"
        if not says_it_works(each.block.lead_in)
    ]
    shown = [text for t in twins for text in (replay.build(t.entries).quote.printed, *t.reruns)]
    outputs = tuple(dict.fromkeys(filter(None, map(str.strip, shown))))
    return outputs if len(outputs) > 1 and not piece.fails else ()


def _resembles_code(text: str) -> bool:
    has_statement = re.search(r"(?m)^(?:(?:import|from|def|class) \w|\w+ = )", text)
    return bool(has_statement) and quote.failure_start(text) is None


def _module_of(name: str) -> str:
    return name.removesuffix(".py").partition("/")[0]


def _does_something(piece: _Piece) -> bool:
    return bool(replay.build(piece.entries).code.strip())


def _scripts(pieces: list[_Piece]) -> list[list[_Piece]]:
    """Groups pieces into scripts. A piece continues the scripts that define the names it lacks."""
    scripts: list[list[_Piece]] = []
    known = {id(piece): snippets.names(piece.code) for piece in pieces}
    for piece in filter(_does_something, pieces):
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


def _rank(script: list[_Piece]) -> tuple[bool, ...]:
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
