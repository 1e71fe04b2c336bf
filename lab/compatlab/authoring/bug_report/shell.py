"""Reads pasted shell commands for what they install, write and start. It runs none of them."""

import re
import shlex
from collections.abc import Iterator
from typing import NamedTuple

PROMPT = re.compile(
    r"(?m)^(?:\([\w.-]+\) ?)?(?:(?:\[?[\w.-]+@[^\n$#%]{1,80}|[~/][^\s$]{0,80} ?)?[$❯➜] "
    r"|[\w.-]+@[^\n$#%]{1,80}[#%] |% |(?:PS )?[A-Z]:\\[^>\n]{0,200}> ?|> (?=python|pip))"
)

FILE = r"([\w/-]+\.(?:pyi?|pyx|csv|tsv|json|toml|ya?ml|ini|cfg|txt|xml|html|md|rst|sql|j2))\b"
"""The name of a file whose text a report may spell out."""

_PIPELINE = re.compile(r"""(?:"(?:\\.|[^"\\])*"|'[^']*'|(?!&&|\|\||;|\s#)[^\n])+|\s#.*""")
_LAUNCHER = re.compile(
    r"(?<!\S)(?:(?:uv|poetry|pipx|pdm) run |uvx |\S*/bin/(?=\w))|(?<=\bpython)[\d.]+(?= )"
)
"""What ties a command to the reporter's environment."""
_HEREDOC = re.compile(r"<<-? ?['\"]?(\w+)['\"]?")
_INSTALL = re.compile(r"\b(?:pip[\d.]* install|uv add|poetry add) ((?:\\\n|[^\n`])+)")
_TAKES_A_VALUE = re.compile(
    r"-[rcefitp]|--(?:requirement|constraint|editable|(?:extra-)?index(?:-url)?|find-links|target"
    r"|python(?:-version)?|(?:no|only)-binary|trusted-host|prefix|upgrade-strategy|group|platform"
    r"|exclude-newer|resolution|config-settings|timeout|cache-dir)"
)
_PYTHON = re.compile(r"(?:\S*[/\\])?(?:python[\d.]*|py)(?:\.exe)?")


class Command(NamedTuple):
    words: list[str]
    """Without variables, `uv run` or redirections. Any interpreter is spelled `python`."""
    variables: dict[str, str]
    given: str
    """The text of its here-document."""
    output: str
    text: str
    """The whole pipeline that it is part of, as a cell's shell can run it."""


def is_file_name(name: str) -> bool:
    """Whether a report may create a file of this name: relative, not hidden, and never above."""
    return len(name) < 200 and bool(re.fullmatch(r"(?:\w[\w.-]*/)*\w[\w.-]*", name))


def commands(text: str) -> Iterator[Command]:
    """The commands of a block. If it shows prompts, the lines between them are output."""
    has_prompts = bool(PROMPT.search(text))
    lines = text.split("\n")[::-1]
    while lines:
        line = lines.pop()
        prompt = PROMPT.match(line)
        if has_prompts and not prompt:
            continue
        line = line[prompt.end() :] if prompt else line
        while lines and (line.endswith("\\") or (" -c " in line and _words(line) is None)):
            line = line[:-1] + lines.pop() if line.endswith("\\") else f"{line}\n{lines.pop()}"
        given, output = [], []
        if heredoc := _HEREDOC.search(line):
            while lines and (each := lines.pop()).strip() != heredoc[1]:
                given.append(each)
        while has_prompts and lines and not PROMPT.match(lines[-1]):
            output.append(lines.pop())
        body = "\n".join(["", *given, heredoc[1]]) if heredoc else ""
        pipelines = [each.strip(" &|") for each in _PIPELINE.findall(line)]
        parts = [
            (words, _LAUNCHER.sub("", pipeline) + (body if "<<" in pipeline else ""))
            for pipeline in pipelines
            if not pipeline.startswith("#")
            for words in _split(_words(_HEREDOC.sub("", pipeline) if heredoc else pipeline) or [])
        ]
        for part in parts:
            shown = "\n".join(output) if part is parts[-1] else ""
            yield Command(*_started(part[0]), "\n".join(given), shown, part[1])


def installs(text: str) -> list[str]:
    """What the `pip install` commands in a text ask for, as lines of a requirements file."""
    wanted = []
    for found in _INSTALL.finditer(text):
        line = found[1].replace("\\\n", " ")
        words = iter(_split(_words(line, operators=";&|") or [])[0])
        for word in words:
            if _TAKES_A_VALUE.fullmatch(word):
                value = next(words, "")
                is_named = re.fullmatch(r"-[rcefi]|.*(?:req|constr|edit|index|links).*", word)
                wanted += [f"{word} {value}"] if is_named else []
            elif re.match(r"\d?>|<|(?:and|then|to|or|in|on|with|fails|works|gives)$", word):
                break
            elif not word.startswith("-"):
                wanted.append(word)
    return wanted


def _words(line: str, operators: str = ";&|<>") -> list[str] | None:
    lexer = shlex.shlex(re.sub(r"\s#[^'\"\n]*$", "", line), posix=True, punctuation_chars=operators)
    lexer.whitespace_split, lexer.commenters = True, ""
    try:
        return list(lexer)
    except ValueError:
        return None


def _split(words: list[str]) -> list[list[str]]:
    parts: list[list[str]] = [[]]
    for word in words:
        if word in ("&&", "||", ";", "|", "&"):
            parts.append([])
        else:
            parts[-1].append(word)
    return parts


def _started(words: list[str]) -> tuple[list[str], dict[str, str]]:
    """Return the program with its arguments, and the variables that are set for it."""
    words = list(words)
    variables: dict[str, str] = {}
    while words and (words[0] in ("env", "export", "time") or re.match(r"\w+=", words[0])):
        name, is_set, value = words.pop(0).partition("=")
        variables |= {name: value} if is_set else {}
    if words[1:2] == ["run"] and words[0] in ("uv", "poetry", "pipx", "pdm"):
        del words[:2]
        words = ["python", *words] if words and words[0].endswith(".py") else words
    words = words[1:] if words[:1] == ["uvx"] else words
    words[:1] = [each.rpartition("/bin/")[2] for each in words[:1]]
    if words and _PYTHON.fullmatch(words[0]):
        words[0] = "python"
    if words[:1] != ["cat"] and (cut := [i for i, w in enumerate(words) if w[:1] in ("<", ">")]):
        del words[cut[0] - (words[cut[0] - 1] == "2") :]
    return words, variables
