"""Makes a Rust or a Julia script of the blocks of a report that has no Python code."""

import re
import tomllib
from collections.abc import Sequence
from typing import NamedTuple

import tomlkit

from compatlab.authoring.bug_report.markdown_blocks import Block

_TAGS = {"rust": "Rust", "rs": "Rust", "julia": "Julia", "jl": "Julia", "julia-repl": "Julia"}
_OTHER_TAGS = """
    c c++ cpp cs csharp cuda fortran go haskell java javascript js kotlin lua matlab perl php r ruby
    scala swift ts typescript
"""
_UNTAGGED = {
    "Rust": r"(?m)^fn main\(|^use \w+::.*;$",
    "Julia": r"(?m)^julia> |^using [A-Z]\w*(?:[,:] .*)?$",
}
_IN_RUST = "alloc core crate self std super bool char str clippy rustfmt"
_IN_JULIA = """
    Artifacts Base Base64 Core CRC32c Dates Distributed Downloads FileWatching InteractiveUtils
    Libdl LibGit2 LinearAlgebra Logging Main Markdown Mmap Pkg Printf Profile Random REPL
    Serialization SHA SharedArrays Sockets SparseArrays Statistics Tar Test TOML Unicode UUIDs
"""


class Program(NamedTuple):
    name: str
    code: str
    output: str
    """What its own transcript shows. Other blocks may have more."""
    axes: dict[str, str]
    """The packages that only an axis can ask for."""


def language_of(block: Block) -> str:
    """Return the programming language of a block, if it is not Python."""
    if block.is_diff:
        return ""
    if block.language in _OTHER_TAGS.split():
        return block.language
    told = (name for name, mark in _UNTAGGED.items() if re.search(mark, block.text))
    return _TAGS.get(block.language) or next(told, "")


def program(blocks: Sequence[Block], text: str) -> Program | None:
    """Return the reproducer among these blocks. `text` may give the versions of its packages."""
    blocks = [each for each in blocks if each.role not in ("expected", "aside")]
    rust = [each.text for each in blocks if language_of(each) == "Rust"]
    rust = [code for code in rust if re.search(r"(?m)^(?:fn main\b|let )|#\[test\]", code)]
    julia = [each for each in blocks if language_of(each) == "Julia"]
    if rust:
        code = max(rust, key=lambda each: "fn main" in each)
        return Program("repro.rs", _rust(code, blocks, text), "", {})
    code_blocks = [each.text for each in julia if each.role != "output" or "julia> " in each.text]
    return _julia(code_blocks[0], text) if code_blocks else None


def _release(name: str, text: str) -> re.Match[str] | None:
    """Find a package's name, as the text spells it, and the version beside it."""
    spelt = name.replace("_", "[-_]")
    return re.search(rf"(?i)(?<![\w-])({spelt})(?:\.jl)?`?[ =@:\"]+v?(\d+\.\d+(?:\.\d+)?)", text)


def _rust(code: str, blocks: Sequence[Block], text: str) -> str:
    """Return a lone file that lists its crates at the top."""
    if not re.search(r"\bfn main\b|#\[test\]", code):
        code = f"fn main() {{\n{code}\n}}"
    if code.startswith("---"):
        return f"{code}\n"
    crates = next(filter(None, (_dependencies(each.text) for each in blocks)), {})
    if not crates:
        own = re.findall(r"\b(?:mod|as) (\w+)|(?:::|[{,] ?)(\w+)(?=[,;}])", code)
        known = {*_IN_RUST.split(), *(a or b for a, b in own)}
        for name in re.findall(r"(?<![\w:.])(?![uif](?:\d+|size)::)([a-z]\w*)::(?!<)", code):
            if name not in known:
                found = _release(name, text)
                crates |= {found[1].lower(): f"={found[2]}"} if found else {name: "*"}
    header = f"---\n{tomlkit.dumps({'dependencies': crates})}---\n" if crates else ""
    return f"{header}{code}\n"


def _dependencies(manifest: str) -> dict[str, object]:
    try:
        table = tomllib.loads(manifest).get("dependencies")
    except (tomllib.TOMLDecodeError, RecursionError):
        return {}
    return table if isinstance(table, dict) else {}


def _julia(block: str, text: str) -> Program:
    code, output = block, ""
    if inputs := re.findall(r"(?m)^julia> (.*(?:\n {7}.*)*)((?:\n(?!julia> ).*)*)", block):
        code = "\n".join(_echoing(source, shown.strip()) for source, shown in inputs)
        output = "\n".join(filter(None, (shown.strip("\n") for _, shown in inputs)))
    elif error := re.search(r"(?m)^ERROR: ", block):
        code, output = block[: error.start()].rstrip(), block[error.start() :]
    lines = re.findall(r"(?m)^(?:using|import) ([\w., ]+)", code)
    names = [name for line in lines for name in re.findall(r"(?:^|,) *(\w+)", line)]
    releases = {name: _release(name, text) for name in names if name not in _IN_JULIA.split()}
    axes = {f"jl.{name}": found[2] if found else "latest" for name, found in releases.items()}
    return Program("repro.jl", f"{code}\n", output, {} if "Pkg.add(" in code else axes)


def _echoing(source: str, shown: str) -> str:
    """Return an input of Julia's prompt as a statement that shows its value as the prompt did."""
    source = source.replace("\n" + " " * 7, "\n")
    if not shown or shown.startswith("ERROR: ") or re.match(r"using |import |const ", source):
        return source
    return f"ans = begin\n{source}\nend\nans === nothing || display(ans)"
