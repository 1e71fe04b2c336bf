"""Picks, among a report's shell commands, a program's command line that is the reproducer."""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from compatlab.authoring.bug_report import quote
from compatlab.authoring.bug_report.shell import FILE, Command, is_file_name
from compatlab.config import well_known

_MAKES_INPUT = {"cd", "mkdir", "touch", "echo", "printf", "export"}
_SYSTEM = """
    . activate apk apt apt-get bash brew cat chmod conda cp curl deactivate diff dnf docker env find
    git grep head less ln ls make mamba micromamba mv pip pip3 pipx pwd pyenv rm set sh source
    sudo tail tar tee tree uname unzip uv venv virtualenv wc wget where which yum
"""
"""These set up or inspect the reporter's machine, and are never the program under test."""


class CommandLine(NamedTuple):
    script: str
    command: Command
    """The last of the script, which shows the bug."""
    files: dict[str, str]
    lacks_input: bool
    """Whether it needs files or tests that the report does not give."""

    @property
    def project(self) -> str:
        """The project that provides the program, judging by its name."""
        return project_of(program_of(self.command))


def program_of(command: Command) -> str:
    """Return the program or the `-m` module that a command starts, unless it only sets up."""
    words = command.words[2:] if command.words[:2] == ["python", "-m"] else command.words
    program = "".join(words[:1])
    is_set_up = program in {"python", *_SYSTEM.split(), *_MAKES_INPUT} or words[1:2] == ["install"]
    is_name = re.fullmatch(r"[A-Za-z][\w.-]*", program) and not re.search(r"\.(py|sh)$", program)
    return program if is_name and not is_set_up else ""


def project_of(program: str) -> str:
    """Guess a program's project: `black` has its own name, and `sphinx-build` starts with it."""
    own, start = well_known.providers(program)[0], program.partition("-")[0]
    return start if own not in well_known.PROJECTS and start in well_known.PROJECTS else own


def choose(
    commands: Sequence[Command], files: Mapping[str, str], unnamed: str, *, needs_input: bool
) -> CommandLine | None:
    """Return the command that shows a failure, or else output, with the commands that prepare it.

    `unnamed` is a block of code that stands for one file that the command names. With
    `needs_input`, only a command that names a file is taken, since there is a script to run too.
    """
    found = []
    for index, command in enumerate(commands):
        named = [word for word in command.words[1:] if re.fullmatch(FILE, word)]
        script = _script(commands[: index + 1])
        lacking = [name for name in named if name not in files and script.count(name) == 1]
        stand_in = [name for name in lacking[:1] if unnamed and is_file_name(name)]
        lacking = [name for name in lacking if name not in stand_in]
        fails = quote.in_output(command.output).failed
        tells_version = {"--version", "-V", "version"} & {*command.words} and not fails
        if (
            program_of(command)
            and not tells_version
            and (not needs_input or (named and not lacking))
        ):
            given = {**files, **dict.fromkeys(stand_in, f"{unnamed}\n")}
            lacks_input = bool(lacking) or (program_of(command) == "pytest" and not given)
            following = [] if fails else commands[index + 1 : index + 2]
            shown = [_with_blanks_marked(each) for each in following if _shows_file(each, named)]
            script += "".join(f"{each.text}\n" for each in shown)
            whole = command._replace(output=shown[0].output) if shown else command
            rank = (fails, bool(whole.output.strip()), index)
            found.append((rank, CommandLine(script, whole, given, lacks_input)))
    return max(found, key=lambda each: each[0])[1] if found else None


def _shows_file(command: Command, names: Collection[str]) -> bool:
    return command.words[:1] == ["cat"] and command.words[-1] in names and bool(command.output)


def _with_blanks_marked(cat: Command) -> Command:
    """Return a `cat` that marks spaces and line ends, which a comparison of outputs overlooks."""
    lines = cat.output.rstrip().replace(" ", "·").split("\n")
    text = f"{cat.text} | sed 's/ /·/g; s/$/¶/'"
    return cat._replace(text=text, output="\n".join(f"{line}¶" for line in lines))


def not_run(commands: Sequence[Command], run: Collection[str]) -> list[str]:
    """Return the commands to name as left out. Installs are followed, and so are not named."""
    silent = {"pip", "pip3", "venv", "cd", "source", ".", "pytest"}
    texts = (each.text for each in commands if each.words and not silent & {*each.words[:3]})
    return [text for text in dict.fromkeys(texts) if text not in run]


def _script(commands: Sequence[Command]) -> str:
    """Return the last command, after those that make its input or start the same program."""
    last = commands[-1]
    lines = [
        each.text
        for each in commands
        if each is last
        or "".join(each.words[:1]) in _MAKES_INPUT
        or each.text.startswith("export ")
        or (program_of(each) == program_of(last) and not each.output.strip())
    ]
    return "".join(f"{line}\n" for line in dict.fromkeys(lines))
