"""Reads an interactive session, `>>>`, IPython or a notebook, as inputs with their outputs."""

import re
import textwrap
from typing import NamedTuple

import msgspec
from msgspec import Struct

from compatlab.authoring.bug_report import quote, shell, snippets
from compatlab.config.suite import parse
from compatlab.errors import BadInput

PYTHON_PROMPT = re.compile(r"(?m)^[ \t]*>>>(?: |$|(?=[A-Za-z_]))")
IPYTHON_PROMPT = re.compile(r"(?m)^[ \t]*In ?\[([\d *]*)\]: ?")

_PYTHON_MORE = re.compile(r"[ \t]*(?:\.\.\.|…)(?: |$)")
_IPYTHON_MORE = re.compile(r"[ \t]*\.{3,}:(?: |$)")
_OUT = re.compile(r"(?m)^Out ?\[\d+\]: ?\n?")
_SENTENCE = re.compile(r"\n\n(?=#+ |(?:[A-Za-z][a-z']*,? ){3}\S)")
_BANNER = re.compile(r"\s*(?:$|I?Python \d|Type ['\"]|\[\w|Tip: |\S+ +-> |i?python[\d.]*$)")
_MOST_UNMARKED_LINES = 200


class Input(NamedTuple):
    """One input, and what the reporter got for it."""

    source: str
    output: str = ""
    prompt: str = ""
    """`python` or `ipython`, which echo values differently. Empty for a block of plain code."""
    number: str = ""
    """IPython's count, by which later inputs can refer to its value."""


class Transcript(NamedTuple):
    entries: list[Input]
    text: str
    """What stood around the inputs, such as the interpreter's banner or a notebook's prose."""


def has_prompts(text: str) -> bool:
    return bool(PYTHON_PROMPT.search(text) or IPYTHON_PROMPT.search(text))


def is_bare(text: str) -> bool:
    """Whether a text is a session and nothing else: at most a banner comes before its prompts."""
    first = PYTHON_PROMPT.search(text) or IPYTHON_PROMPT.search(text)
    if first is None or re.search(r"(?m)^[ \t]*```|^#{2,} ", text):
        return False
    before = text[: first.start()].split("\n")
    return all(_BANNER.match(line) or shell.PROMPT.match(line) for line in before)


def read(text: str) -> Transcript:
    """The inputs of a pasted session. Whatever follows an input is its output."""
    is_ipython = bool(IPYTHON_PROMPT.search(text))
    prompt = IPYTHON_PROMPT if is_ipython else PYTHON_PROMPT
    starts = list(prompt.finditer(text))
    around, entries = [text[: starts[0].start()]], []
    for start, end in zip(starts, [*(each.start() for each in starts[1:]), len(text)], strict=True):
        margin = start[0][: len(start[0]) - len(start[0].lstrip())]
        first, *rest = text[start.end() : end].split("\n")
        source, rest = _input(first, [line.removeprefix(margin) for line in rest], is_ipython)
        output = _OUT.sub("", "\n".join(rest)).strip("\n")
        failure = quote.in_output(output).exception.partition("\n")[0]
        if sentence := _SENTENCE.search(output, max(output.rfind(failure), 0) if failure else 0):
            around.append(output[sentence.end() :])
            output = output[: sentence.start()]
        if source.strip():
            kind, number = ("ipython", start[1].strip(" *")) if is_ipython else ("python", "")
            entries.append(Input(source, output.rstrip(), kind, number))
    return Transcript(_joined(entries), "\n".join(around))


def _input(first: str, rest: list[str], is_ipython: bool) -> tuple[str, list[str]]:
    """Splits an input from its output. Lines pasted at a prompt may have no `...` before them."""
    more = _IPYTHON_MORE if is_ipython else _PYTHON_MORE
    lines = [first]
    for line in rest:
        if not (found := more.match(line)):
            break
        lines.append(line[found.end() :])
    rest = rest[len(lines) - 1 :]
    source = textwrap.dedent("\n".join(lines)).rstrip() if is_ipython else "\n".join(lines).rstrip()
    if len(lines) == 1 and (not source or parse(source) is None) and source[:1] not in ("%", "!"):
        for count in range(1, min(len(rest), _MOST_UNMARKED_LINES) + 1):
            longer = "\n".join([source, *rest[:count]]).strip("\n")
            goes_on = source.endswith(":") and "".join(rest[count : count + 1])[:1].isspace()
            if longer and not goes_on and parse(longer) is not None:
                return longer, rest[count:]
    return source, rest


def _joined(entries: list[Input]) -> list[Input]:
    """Joins the lines of one statement, where someone typed `>>>` before each of them."""
    joined: list[Input] = []
    for entry in entries:
        last = joined[-1] if joined else None
        if last and entry.prompt == "python" and not last.output and _continues(last, entry):
            joined[-1] = entry._replace(source=f"{last.source}\n{entry.source}")
        else:
            joined.append(entry._replace(source=entry.source.lstrip(" ")))
    return joined


def _continues(last: Input, entry: Input) -> bool:
    code = re.sub(r"#.*", "", last.source).rstrip()
    if not snippets.is_python(last.source):
        is_open = sum(map(code.count, "([{")) > sum(map(code.count, ")]}"))
        return is_open or code.endswith((":", "\\")) or code.startswith(("@", "try:"))
    is_inside = re.match(r"\s|(?:else|elif|except|finally)\b", entry.source)
    return bool(is_inside and re.search(r"(?m):$", code))


_Text = str | list[str]


class _Data(Struct, rename={"plain": "text/plain"}):
    plain: _Text = ""


class _Output(Struct):
    text: _Text = ""
    data: _Data | None = None
    ename: str = ""
    evalue: str = ""
    traceback: list[str] = []


class _Cell(Struct):
    cell_type: str
    source: _Text = ""
    execution_count: int | None = None
    outputs: list[_Output] = []


class _Language(Struct):
    name: str = "python"
    version: str = ""


class _Metadata(Struct):
    language_info: _Language | None = None


class _Notebook(Struct):
    cells: list[_Cell]
    metadata: _Metadata | None = None


def read_notebook(text: str) -> Transcript:
    """The code cells of a Jupyter notebook, from top to bottom, with their saved outputs."""
    try:
        notebook = msgspec.json.decode(text, type=_Notebook)
    except (msgspec.DecodeError, RecursionError) as error:
        raise BadInput(f"not a notebook of format 4 ({error}); save it again in Jupyter") from None
    language = (notebook.metadata and notebook.metadata.language_info) or _Language()
    if language.name.lower() != "python":
        raise BadInput(f"the notebook's language is {language.name!r}; only Python can be read")
    entries = [
        Input(source, _shown(cell.outputs), "ipython", str(cell.execution_count or ""))
        for cell in notebook.cells
        if cell.cell_type == "code" and (source := textwrap.dedent(_text(cell.source)).strip("\n"))
    ]
    prose = [_text(cell.source) for cell in notebook.cells if cell.cell_type == "markdown"]
    return Transcript(entries, "\n\n".join([f"python: {language.version}", *prose]))


def _text(text: _Text) -> str:
    return "".join(text).replace("\r\n", "\n")


def _shown(outputs: list[_Output]) -> str:
    parts = []
    for output in outputs:
        if output.ename:
            header = f"{output.ename} Traceback (most recent call last)"
            lines = quote.without_colours("\n".join(output.traceback)).strip()
            parts.append(lines if "Traceback" in lines else f"{header}\n{lines}")
            if not re.search(rf"(?m)^{re.escape(output.ename)}:", lines):
                parts.append(f"{output.ename}: {output.evalue}")
        else:
            parts.append(_text(output.data.plain if output.data else output.text).rstrip("\n"))
    return "\n".join(filter(None, parts))
