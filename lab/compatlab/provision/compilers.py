"""Finds the compiler that a `cc` value names, and measures it."""

import os
import re
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec
from msgspec import Struct
from packaging.version import Version

from compatlab.model import axes
from compatlab.model.axes import Release
from compatlab.model.selector import fits_value
from compatlab.model.status import Reason
from compatlab.provision import conda, machine
from compatlab.provision.context import Context
from compatlab.provision.failures import Unavailable

MACROS = ("-dM", "-E", "-x", "c", os.devnull)
"""Flags whose output `identify` reads. A name or a banner can lie; these macros do not."""

_PROGRAM = re.compile(r"cc|(?:gcc|clang)(?:-[0-9.]+)?")
_FETCHED_CLANG = 19
"""The release that plain `clang` stands for on a machine that has none."""


class Compiler(Struct, frozen=True):
    command: tuple[str, ...]
    value: str
    """As the axis spells it, to the patch release: clang-18.1.8."""
    build: str
    target: str

    @property
    def measured(self) -> dict[str, str]:
        return {"cc": self.value, "cc.build": self.build, "cc.target": self.target}

    def answers_to(self, value: str) -> bool:
        if value == "clang":
            return "clang" in self.value
        return value == "system" or bool(fits_value("cc", value, self.value))


def compiler(context: Context, value: str) -> Compiler:
    return context.once(("cc", value), lambda: _find(context, value))


def on_host(context: Context) -> list[Compiler]:
    """The compilers that this machine has, in the order of PATH."""

    def find() -> list[Compiler]:
        programs: dict[str, str] = {}
        for path in _programs():
            programs.setdefault(os.path.realpath(path), str(path))
        return [found for path in programs.values() if (found := _probe(context, [path]))]

    return context.once("compilers", find)


def identify(macros: str) -> tuple[str, str] | None:
    """A compiler's value and build, from what it prints for `MACROS`."""
    defined = dict(re.findall(r"^#define (\w+) (.*)$", macros, re.MULTILINE))
    if "__clang_major__" in defined:
        family = "apple-clang" if "__apple_build_version__" in defined else "clang"
        names = ("__clang_major__", "__clang_minor__", "__clang_patchlevel__")
    elif "__GNUC__" in defined:
        family, names = "gcc", ("__GNUC__", "__GNUC_MINOR__", "__GNUC_PATCHLEVEL__")
    else:
        return None
    version = ".".join(defined.get(name, "0") for name in names)
    build = re.sub(r"\s*\(\w+://.*", "", defined.get("__VERSION__", "").strip('"'))
    return f"{family}-{version}", build.strip()


def _find(context: Context, value: str) -> Compiler:
    if value == "system":
        return _system(context)
    release = axes.split("cc", value)
    if release is None:
        raise Unavailable(Reason.NETWORK, f"the releases in cc={value} cannot be looked up")
    for found in on_host(context):
        if found.answers_to(value) and _links(context, found):
            return found
    if release.family == "apple-clang" or (release.family, machine.system()) == ("gcc", "macos"):
        raise Unavailable(Reason.NO_TOOL, f"{value} is not on this machine, and cannot be fetched")

    fetch = _fetch_gcc if release.family == "gcc" else _fetch_clang
    for command in fetch(context, value, release):
        fetched = _probe(context, command)
        if fetched and fetched.answers_to(value) and _links(context, fetched):
            return fetched
    raise Unavailable(Reason.NO_TOOL, f"{value} was fetched, but cannot build a program here")


def _system(context: Context) -> Compiler:
    for path in filter(None, map(machine.which, ("cc", "gcc", "clang"))):
        if found := _probe(context, [path]):
            if _links(context, found):
                return found
            summary = f"this machine's {found.value} lacks a linker or the C library's headers"
            raise Unavailable(Reason.NO_TOOL, summary)
    raise Unavailable(Reason.NO_TOOL, "this machine has no C compiler of its own")


def _fetch_clang(context: Context, value: str, release: Release) -> Iterator[list[str]]:
    """The bare package, which is a tenth of `clang`. It links with the host's tools, if any."""
    version = release.version or Version(str(_FETCHED_CLANG))
    name = f"clang-{version.major}"
    command = [str(conda.prefix(context, value, [f"{name} {version}.*"]) / "bin" / name)]
    if machine.system() == "macos":
        sdk = (machine.output_of(["xcrun", "--show-sdk-path"]) or "").strip()
        yield [*command, "-isysroot", sdk]
        return
    yield command
    subdir, triple = conda.host_subdir(), f"{machine.arch()}-conda-linux-gnu"
    specs = [
        f"binutils_impl_{subdir}",
        f"sysroot_{subdir}",
        f"libgcc-devel_{subdir} 13.*",
        "libgcc",
    ]
    tools = conda.prefix(context, "a linker and C library", specs)
    runtime = next(tools.glob(f"lib/gcc/{triple}/*"), tools)
    yield [
        *command,
        "--start-no-unused-arguments" if version.major >= 14 else "-Qunused-arguments",
        f"--sysroot={tools / triple / 'sysroot'}",
        f"--ld-path={tools / 'bin' / triple}-ld",
        *(f"-B{runtime}", f"-L{runtime}", f"-L{tools / 'lib'}"),
        *(["--end-no-unused-arguments"] if version.major >= 14 else []),
    ]


def _fetch_gcc(context: Context, value: str, release: Release) -> Iterator[list[str]]:
    wanted = f" {release.version}.*" if release.version else ""
    folder = conda.prefix(context, value, [f"gxx_impl_{conda.host_subdir()}{wanted}"])
    yield from ([str(path)] for path in sorted(folder.glob("bin/*-linux-gnu-gcc")))


def _programs() -> Iterator[Path]:
    kegs = [*Path("/usr/lib").glob("llvm-*/bin"), *Path("/opt/homebrew/opt").glob("llvm*/bin")]
    for folder in [*machine.search_path(), *map(str, sorted(kegs))]:
        if os.access(folder, os.R_OK | os.X_OK) and os.path.isdir(folder):
            names = sorted(filter(_PROGRAM.fullmatch, os.listdir(folder)))
            yield from (Path(folder, name) for name in names)


def _memo_key(command: Sequence[str]) -> object:
    """None for a wrapper such as ccache, whose answer may change while its file does not."""
    stamp = machine.stamp(command[0])
    plain = machine.is_binary(command[0]) and re.search("gcc|clang", Path(stamp[0]).name)
    return (command, stamp) if plain else None


def _probe(context: Context, command: Sequence[str]) -> Compiler | None:
    try:
        key = _memo_key(command)
        if key and (known := context.cache.recall(("compiler", key))):
            return msgspec.convert(known, Compiler)
    except (OSError, msgspec.ValidationError):
        return None
    identified = identify(machine.output_of([*command, *MACROS]) or "")
    if identified is None:
        return None
    target = (machine.output_of([*command, "-dumpmachine"]) or "").strip()
    found = Compiler(tuple(command), *identified, target)
    if key:
        context.cache.remember(("compiler", key), found)
    return found


def _links(context: Context, found: Compiler) -> bool:
    """A compiler that cannot build anything would fail every cell for a fault of the machine."""
    linker = machine.which("ld")
    key = ("links", found, machine.stamp(found.command[0]), linker and machine.stamp(linker))
    if context.cache.recall(key):
        return True
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "probe.c")
        source.write_text('#include <stdio.h>\nint main(void) { return puts("") < 0; }\n')
        works = (
            machine.output_of([*found.command, str(source), "-o", f"{folder}/probe"]) is not None
        )
    context.cache.remember(key, works)
    return works
