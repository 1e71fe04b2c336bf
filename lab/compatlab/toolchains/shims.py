"""A folder in which every usual name of a compiler leads to the cell's own."""

import os
import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

from compatlab import host
from compatlab.cache import Entry
from compatlab.packages.context import Context
from compatlab.toolchains.cc import Compiler

C_NAMES = ("cc", "gcc", "clang")
CXX_NAMES = ("c++", "g++", "clang++")
VARIABLES = {"CC": "cc", "CXX": "c++"}
NO_CXX = re.compile(r"(?<=c\+\+: )\S+ has no C\+\+ driver here")
"""What the C++ names say where the compiler has only its C half."""


def for_compiler(context: Context, compiler: Compiler, private: str | None = None) -> Entry:
    lines = lines_for(compiler, cxx_command(compiler), start_with(host.search_path()))
    return folder_of(context, f"names for {compiler.value}", lines, private)


def start_with(path: Sequence[str]) -> str:
    """With the plain PATH back in place, a wrapper such as ccache cannot find the shims again."""
    return f"PATH={shlex.quote(os.pathsep.join(path))} exec "


def lines_for(compiler: Compiler, cxx: Sequence[str] | None, start: str) -> dict[str, str]:
    """The text of the script for each name. `start` stands before the command."""
    absent = f"echo {shlex.quote(f'c++: {compiler.value} has no C++ driver here')} >&2; exit 127"
    lines = dict.fromkeys(C_NAMES, f'{start}{shlex.join(compiler.command)} "$@"')
    return lines | dict.fromkeys(CXX_NAMES, f'{start}{shlex.join(cxx)} "$@"' if cxx else absent)


def folder_of(
    context: Context, label: str, lines: Mapping[str, str], private: str | None = None
) -> Entry:
    """A cached folder of shell scripts, from each one's name and text."""

    def build(folder: Path) -> None:
        for name, text in lines.items():
            (folder / name).write_text(f"#!{host.which('sh')}\n{text}\n")
            (folder / name).chmod(0o755)

    def obtain() -> Entry:
        return context.cache.obtain("shims", lines, label, build, private=private)

    return context.once(("shims", tuple(lines.items()), private), obtain)


def cxx_command(compiler: Compiler) -> list[str] | None:
    program, *flags = compiler.command
    if "clang" in compiler.value:
        return [program, "--driver-mode=g++", *flags]
    real = Path(os.path.realpath(program))
    sibling = real.with_name(re.sub(r"gcc(?=[-.0-9]*$)", "g++", real.name))
    return [str(sibling), *flags] if sibling != real and sibling.exists() else None
