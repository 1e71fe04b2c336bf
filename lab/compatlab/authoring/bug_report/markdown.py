"""Finds the reproducer in a Markdown report, among its outputs, commands and other code."""

import re
import textwrap
from dataclasses import dataclass, field

from compatlab.authoring.bug_report import (
    command_lines,
    installs,
    languages,
    named,
    pieces,
    quote,
    replay,
    shell,
    snippets,
    transcript,
)
from compatlab.authoring.bug_report.command_lines import CommandLine
from compatlab.authoring.bug_report.markdown_blocks import Block, blocks
from compatlab.authoring.bug_report.pieces import Piece
from compatlab.authoring.bug_report.shell import FILE
from compatlab.authoring.bug_report.stated import Passage, is_remedy, says_it_works
from compatlab.authoring.bug_report.transcript import Input
from compatlab.config import listings, well_known
from compatlab.config.suite import parse
from compatlab.model.package_list import Skipped

FENCE = re.compile(r"(?m)^[ \t>]*(?:```|~~~)")

_PYTHON = re.compile(r"i?py(?:thon)?[\d-]*|pycon|python-\w+")
_SHELL = {"bash", "sh", "shell", "zsh", "console", "shell-session", "powershell", "cmd", "terminal"}
_PLAIN = {"", "text", "txt", "plaintext", "plain", "none", "log", "output", "pytb", "code"}
_ONE_LINER = r"(?m)^ *(?:\d+[.)]|[-*]) +`?python3? -c "
_NAMES_A_RUN = re.compile(r"(?i)\d\.\d|\b(?:before|after|old(?:er)?|new(?:er)?|previous\w*|now)\b")
_COMMAND = re.compile(r"(?:\w+=\S+ )*([a-z][\w.-]*)(?: (?![ :=(]|v?\d+\.\d)|$)")
_UNMISTAKABLE = re.compile(rf"^(?:\w+=\S+ )*(?:pip3? |uv |[\w.-]+ (?:--?[a-z]|{FILE}))")
"""A command even where output is announced: an install, or a program with an option or a file."""
_MOST_BLOCKS = 500
_MOST_COMMANDS = 100


@dataclass
class Document:
    """A report's parts. At most one of `entries`, `command_line` and `program` is set."""

    entries: list[Input] = field(default_factory=list)
    """The reproducer, if it is Python."""
    command_line: CommandLine | None = None
    program: languages.Program | None = None
    name: str = ""
    """The name that the report gives to the reproducer's file."""
    command: shell.Command | None = None
    """How the reporter started that file."""
    files: dict[str, str] = field(default_factory=dict)
    outputs: list[str] = field(default_factory=list)
    """Every block of actual output."""
    unlabelled_outputs: tuple[str, ...] = ()
    """The reproducer's outputs, if it is shown with several and none is called the wrong one."""
    expected: list[str] = field(default_factory=list)
    passages: list[Passage] = field(default_factory=list)
    inputs: list[Input] = field(default_factory=list)
    """Every input in the report, whether or not it belongs to the reproducer."""
    skipped: list[Skipped] = field(default_factory=list)
    projects: list[str] = field(default_factory=list)
    """Those that it gives a version for."""


def read(text: str, title: str = "") -> Document:
    """Sort a report's blocks, and pick its reproducer."""
    document = Document(passages=[Passage(title)])
    found = list(blocks(text, document.passages))[:_MOST_BLOCKS]
    document.projects = named.projects(f"{title}\n{text}")
    sorter = _Sorter(document, found)
    for block in found:
        sorter.add(block)
    prose = [each for each in document.passages if each.is_prose]
    for passage in prose if not sorter.pieces else ():
        if code := _unfenced(passage.text):
            sorter.add(Block(code, "", passage.heading, ""))
    if not sorter.pieces and not any(map(command_lines.program_of, sorter.commands)):
        sorter.add_inline_code(prose)
    sorter.finish()
    if not (document.entries or document.command_line):
        document.program = languages.program(found, f"{title}\n{text}")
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

    def __init__(self, document: Document, found: list[Block]) -> None:
        self._document = document
        self.pieces: list[Piece] = []
        self.commands: list[shell.Command] = []
        self._files: dict[str, str] = {}
        self._leading_outputs: list[str] = []
        """Those that are labelled as output, and come before all code."""
        self._defined: set[str] = set()
        self._imports_all = False
        self._installed = " ".join(installs.typed(document.passages)).lower()
        # Beside another language, an untagged block is Python only if something shows that it is.
        self._is_python = not any(map(languages.language_of, found)) or any(
            _PYTHON.fullmatch(each.language)
            or transcript.has_prompts(each.text)
            or (each.language in _PLAIN and parse(each.text) and snippets.imports(each.text))
            for each in found
        )

    def add(self, block: Block) -> None:
        is_python = bool(_PYTHON.fullmatch(block.language))
        is_text = is_python or block.language in _PLAIN | _SHELL
        is_output = block.role in ("output", "expected")
        label = re.match(rf"# *(?:\w+:? )?{FILE} *\n", block.text)
        label = label or re.search(rf"{FILE}[`*_:)\s]*(?:[a-z ]{{0,20}}:)?$", block.lead_in)
        name = label[1] if label and shell.is_file_name(label[1]) else ""
        language = "" if is_python else languages.language_of(block)
        may_be_python = is_text and self._is_python and not (language or block.is_diff)
        code, output = _split_output(block.text) if may_be_python else ("", "")
        is_session = transcript.has_prompts(block.text) and not snippets.is_program(block.text)
        if is_session and not (language or block.is_diff):
            self._add_transcript(block)
        elif name and not name.endswith(".py") and not is_output and not self._is_commands(block):
            self._files.setdefault(name, f"{block.text}\n")
        elif snippets.is_excerpt(code):
            self._skip(code, "part of a function, which is not run")
        elif code and self._is_code(code, block):
            self._add_code(code, output, block, name)
        elif self._is_commands(block):
            self._add_commands(block)
        elif is_python and not is_output and self._resembles_code(block.text):
            self._skip(block.text, "a block that is not valid Python")
        elif (language or block.is_diff) and not is_output:
            self._skip(block.text, f"{language} code" if language else "a diff")
        elif is_text or is_output:
            self._add_output(block.text, block)

    def add_inline_code(self, prose: list[Passage]) -> None:
        """Take an import or a command in a sentence, if the report also quotes what came of it."""
        text = "\n".join(each.text for each in prose)
        if not (self._document.outputs or re.search(r"(?:Error|Exception|Interrupt): ", text)):
            return
        lines = [line for line in text.splitlines() if not is_remedy(line)]
        for span in (each for line in lines for each in line.split("`")[1::2]):
            if re.match(r"import |from ", span) and parse(span) and snippets.imports(span):
                self._add_piece(Piece([Input(span)], Block(span, "python", "", "")))
                return
            if " " in span and self._is_known_program(span):
                self._add_commands(Block(span, "sh", "", ""))

    def _add_code(self, code: str, rest: str, block: Block, name: str) -> None:
        """Add code with the rest of its block, which is its output or a statement cut short."""
        has_failure = quote.failure_start(rest) is not None
        if not has_failure and snippets.is_cut_off(rest.strip(), snippets.names(code).defined):
            self._add_piece(Piece([Input(code)], block, name, is_cut_off=True))
            self._skip(rest, "a statement that is cut off")
            return
        self._add_piece(Piece([Input(code, rest)], block, name))
        if rest.strip() and quote.failure_start(rest.strip()) != 0:
            self._skip(rest, "not valid Python, so the block is taken as output from here on")

    def _skip(self, text: str, reason: str) -> None:
        self._document.skipped.append(Skipped.of(text, reason))

    def _resembles_code(self, text: str) -> bool:
        has_statement = re.search(r"(?m)^(?:(?:import|from|def|class) \w|\w+ = )", text)
        starts_with_call = re.split(r"[.(]", text)[0] in self._defined
        return bool(has_statement or starts_with_call) and quote.failure_start(text) is None

    def _is_known_program(self, line: str) -> bool:
        """Whether a line starts Python's own tools, or a project that is known or installed."""
        if not (found := _COMMAND.match(line)):
            return False
        project = command_lines.project_of(found[1])
        is_installed = project in re.findall(r"[\w-]+", self._installed)
        is_tooling = re.fullmatch(r"python[\d.]*|pip3?|uvx?|cat|export", found[1])
        return bool(is_tooling or is_installed or project in well_known.PROJECTS)

    def _is_commands(self, block: Block) -> bool:
        if shell.PROMPT.search(block.text):
            return True
        lines = [line for line in block.text.split("\n") if line and not line.startswith("#")]
        if block.language not in _SHELL | _PLAIN or not lines:
            return False
        is_shell = block.language in _SHELL and _COMMAND.match(lines[0])
        if block.role in ("output", "expected") or listings.read(block.text).pins:
            lines, is_shell = [line for line in lines if _UNMISTAKABLE.search(line)], False
        return bool(is_shell) or any(map(self._is_known_program, lines))

    def _add_commands(self, block: Block) -> None:
        """Without prompts, a failure's start tells where the commands end."""
        end = None if shell.PROMPT.search(block.text) else quote.failure_start(block.text)
        for command in shell.commands(block.text[:end]):
            self._add_command(command, block)
        if end is not None:
            self._add_output(block.text[end:], block._replace(lead_in="", heading=""))

    def _is_code(self, code: str, block: Block) -> bool:
        """A lone expression is code if it uses only packages and what other blocks define."""
        code = replay.plain_python(code)
        if block.language in _SHELL or (block.role == "output" and block.language in _PLAIN):
            has_import = snippets.is_program(code) and bool(snippets.imports(code))
            if has_import or block.language in _SHELL:
                return has_import
        if snippets.is_program(code):
            return not listings.read(code).pins or bool(snippets.imports(code))
        used = snippets.names(code).missing
        unknown = {name for name in used - self._defined if not snippets.usual_import(name)}
        unknown -= snippets.unimported(code, self._document.projects)
        is_known = bool(used) and (not unknown or self._imports_all)
        is_active = _PYTHON.fullmatch(block.language) or re.search(r"[(\[.]", code)
        is_output = block.role in ("output", "expected") or not is_active
        return is_known and not is_output

    def _add_transcript(self, block: Block) -> None:
        session = transcript.read(block.text)
        if snippets.is_program(session.text):  # a script, and then a session that uses it
            session.entries.insert(0, Input(session.text.strip("\n")))
        if session.entries:
            self._add_piece(Piece(session.entries, block))

    def _add_piece(self, piece: Piece) -> None:
        self._document.inputs += piece.entries
        if piece.block.role == "expected" and self.pieces:
            shown = "\n".join(entry.output for entry in piece.entries if entry.output)
            self._document.expected += filter(None, [shown])
        names = snippets.names(piece.code)
        self._defined |= names.defined
        self._imports_all |= names.imports_all
        self.pieces.append(piece)

    def _add_output(
        self, text: str, block: Block, piece: Piece | None = None, *, is_of_script: bool = False
    ) -> None:
        is_listing = not quote.in_output(text).failed and (
            listings.read(text).pins or re.search(r"(?i)version|environment", block.heading)
        )
        if is_listing or not text.strip():
            return
        if block.role == "expected" or says_it_works(block.lead_in):
            self._document.expected.append(text)
            return
        self._document.outputs.append(text)
        before = [each for each in self.pieces if each.block.role not in ("expected", "aside")]
        if piece := piece or (before[-1] if before else None):
            is_labelled = _NAMES_A_RUN.search(block.lead_in or block.heading)
            piece.add_output(text, is_rerun=is_of_script or bool(is_labelled))
        elif block.role == "output":
            self._leading_outputs.append(text)

    def _add_command(self, command: shell.Command, block: Block) -> None:
        program, *arguments = command.words or [""]
        target = next((each for each in arguments if re.fullmatch(FILE, each)), "")
        content = command.given or command.output
        if program == "python" and "-c" in arguments[:-1]:
            code = textwrap.dedent(arguments[arguments.index("-c") + 1]).strip("\n")
            bare = command._replace(words=["python"])
            self._add_piece(Piece([Input(code, command.output)], block, command=bare))
        elif program == "python" and command.given:
            self._add_piece(Piece([Input(command.given, command.output)], block))
        elif program == "cat" and command.output.strip() and self._was_given_to_program(target):
            self.commands.append(command)  # it shows what the program made of the file
        elif program in ("cat", "tee") and shell.is_file_name(target) and content.strip():
            if target.endswith(".py"):
                self._add_piece(Piece([Input(content.strip("\n"))], block, target))
            else:
                self._files.setdefault(target, content.strip("\n") + "\n")
        else:
            self.commands += [] if is_remedy(block.lead_in) or block.role == "aside" else [command]
            if program not in ("pip", "pip3", "conda") or "rror" in command.output:
                piece = next((each for each in self.pieces if target and each.name == target), None)
                self._add_output(command.output, block, piece, is_of_script=target.endswith(".py"))

    def _was_given_to_program(self, name: str) -> bool:
        """Whether the last command named a file whose text the report had already shown."""
        is_shown = name in self._files or any(name == each.name for each in self.pieces)
        last = self.commands[-1] if name and is_shown and self.commands else None
        return bool(last and command_lines.program_of(last) and name in last.words)

    def finish(self) -> None:
        document = self._document
        files = self._files | {p.name: f"{p.code}\n" for p in reversed(self.pieces) if p.name}
        imported = {m.partition(".")[0] for p in self.pieces for m in snippets.imports(p.code)}
        modules = [
            p for p in self.pieces if p.name and _module_of(p.name) in {*imported, "conftest"}
        ]
        candidates = [p for p in self.pieces if all(p is not each for each in modules)]
        chosen = max(pieces.as_scripts(candidates), key=pieces.rank, default=[])
        while any(each.fails for each in chosen) and not chosen[-1].fails:
            chosen = chosen[:-1]
        code = "\n".join(piece.code for piece in chosen)
        document.name = next((piece.name for piece in chosen if piece.name), "")
        command = (chosen[-1].command or self._command_for(document.name, code)) if chosen else None
        # The lab runs tests itself, and code with a command of its own is no program's input.
        others = [each for each in self.commands if not (chosen and "pytest" in each.words[:3])]
        unnamed = next((piece.code for piece in self.pieces if not piece.name), "")
        needs_input = bool(chosen) and not document.name
        line = command_lines.choose(
            others[:_MOST_COMMANDS], files, unnamed, needs_input=needs_input
        )
        if line and not (command and (command.output or not line.command.output)):
            document.command_line, document.files = line, line.files
            run = [each.text for each in self.commands if each.text in line.script]
        elif chosen:
            self._take_script(chosen, candidates)
            document.command, words = command, command.words if command else []
            document.files = {piece.name: files[piece.name] for piece in modules} | {
                name: text for name, text in self._files.items() if name in code or name in words
            }
            run = [
                c.text for c in self.commands if words and words[2:] in (c.words[1:], c.words[2:])
            ]
        else:
            return
        for text in command_lines.not_run(self.commands, run):
            self._skip(text, "a shell command, which is not run")

    def _take_script(self, chosen: list[Piece], candidates: list[Piece]) -> None:
        document = self._document
        document.entries = [entry for piece in chosen for entry in piece.entries]
        document.entries += pieces.echo_of_result(chosen, document.passages)
        document.unlabelled_outputs = pieces.unlabelled_outputs(chosen[-1], candidates)
        if document.unlabelled_outputs:
            document.entries = [entry._replace(output="") for entry in document.entries]
            document.outputs.clear()
        elif self._leading_outputs and not any(entry.output for entry in document.entries):
            document.entries[-1] = document.entries[-1]._replace(output=self._leading_outputs[0])
        for piece in candidates:
            if piece.code not in (each.code for each in chosen) and pieces.has_code(piece):
                self._skip(piece.code, "other code, which is not run")

    def _command_for(self, name: str, code: str) -> shell.Command | None:
        """The last command that starts the script, preferably one that was seen to fail.

        A program may also go by its file's name, or by that of the function that it calls last.
        """
        path = rf"(?:.*/)?{re.escape(name)}" if name else r".+\.py"
        programs = "|".join([path, *re.findall(r"(\w+)\(\)\s*$", code)])
        starts = []
        for each in self.commands:
            if re.fullmatch(f"python {path}", " ".join(each.words[:2])):
                starts.append(each)
            elif each.words and re.fullmatch(programs, each.words[0]):
                starts.append(each._replace(words=["python", *each.words]))
        failing = [each for each in starts if quote.in_output(each.output).failed]
        return next(reversed(failing or starts), None)


def _module_of(name: str) -> str:
    return name.removesuffix(".py").partition("/")[0]
