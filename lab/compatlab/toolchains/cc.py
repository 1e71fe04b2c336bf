"""Finds the compiler that a `cc` value names, and measures it."""

import os
import re
import shlex
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec
from msgspec import Struct
from packaging.version import Version

from compatlab import axes, host
from compatlab.axes import Release
from compatlab.axes.selector import fits_value
from compatlab.model.availability import Unavailable
from compatlab.model.status import Reason
from compatlab.packages import conda
from compatlab.packages.context import Context

MACROS = ("-dM", "-E", "-x", "c", os.devnull)
"""Flags whose output `identify` reads. A name or a banner can lie; these macros do not."""

_PROGRAM = re.compile(r"cc|(?:gcc|clang)(?:-[0-9.]+)?")
_TRIVIAL_PROGRAM = '#include <stdio.h>\nint main(void) { return puts("") < 0; }\n'
_PREAMBLE = re.compile(r"warning:|^In file included from|^\s|^$")
_FETCHED_CLANG = 19
"""The release that plain `clang` stands for on a machine that has none."""
_APPLE_LINKER = """\
#!/bin/sh
previous=
for argument do
  shift
  if [ "$argument" != -lto_library ] && [ "$previous" != -lto_library ]; then
    set -- "$@" "$argument"
  fi
  previous=$argument
done
exec {linker} "$@"
"""
"""Calls Apple's linker without `-lto_library FILE`. conda-forge's clang passes a file named
libLTO.N.dylib on every link, and Apple's linker refuses any name but libLTO.dylib."""
_INSTALL_APPLE_TOOLS = "run `xcode-select --install`"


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


def first_error(output: str) -> str:
    """The line of a failed build that gives the cause. The last only says that linking failed."""
    return next((line for line in output.splitlines() if not _PREAMBLE.search(line)), output)


def _find(context: Context, value: str) -> Compiler:
    if value == "system":
        return _system(context)
    release = axes.split("cc", value)
    if release is None:
        raise Unavailable(Reason.NETWORK, f"the releases in cc={value} cannot be looked up")
    failure = Unavailable(Reason.NO_TOOL, f"{value} is not on this machine, and cannot be fetched")
    for found in on_host(context):
        if found.answers_to(value):
            if (output := _build_error(context, found.command)) is None:
                return found
            failure = _cannot_build(f"this machine's {found.value}", output)
    if release.family == "apple-clang" or (release.family, host.system()) == ("gcc", "macos"):
        raise failure

    failure = Unavailable(Reason.NO_TOOL, f"what was fetched as {value} is not that compiler")
    fetch = _fetch_gcc if release.family == "gcc" else _fetch_clang
    for command in fetch(context, value, release):
        fetched = _probe(context, command)
        if (output := _build_error(context, command)) is not None:
            failure = _cannot_build(f"the fetched {value}", output)
        elif fetched and fetched.answers_to(value):
            return fetched
    raise failure


def _system(context: Context) -> Compiler:
    for path in filter(None, map(host.which, ("cc", "gcc", "clang"))):
        if found := _probe(context, [path]):
            if (output := _build_error(context, found.command)) is None:
                return found
            raise _cannot_build(f"this machine's {found.value}", output)
    advice = f"; {_INSTALL_APPLE_TOOLS}" if host.system() == "macos" else ""
    raise Unavailable(Reason.NO_TOOL, f"this machine has no C compiler of its own{advice}")


def _fetch_clang(context: Context, value: str, release: Release) -> Iterator[list[str]]:
    """Fetches the bare package, a tenth of `clang`, and yields the command lines to try.

    It links with the host's tools. Where Linux has none, those are fetched too.
    """
    version = release.version or Version(str(_FETCHED_CLANG))
    name = f"clang-{version.major}"
    apple_tools = _apple_tools(context, value) if host.system() == "macos" else None
    command = [str(conda.prefix(context, value, [f"{name} {version}.*"]) / "bin" / name)]
    if apple_tools:
        yield [*command, *_optional(apple_tools, version)]
        return
    yield command
    subdir, triple = conda.host_subdir(), f"{host.arch()}-conda-linux-gnu"
    specs = [
        f"binutils_impl_{subdir}",
        f"sysroot_{subdir}",
        f"libgcc-devel_{subdir} 13.*",
        "libgcc",
    ]
    tools = conda.prefix(context, "a linker and C library", specs)
    runtime = next(tools.glob(f"lib/gcc/{triple}/*"), tools)
    flags = [
        f"--sysroot={tools / triple / 'sysroot'}",
        f"--ld-path={tools / 'bin' / triple}-ld",
        *(f"-B{runtime}", f"-L{runtime}", f"-L{tools / 'lib'}"),
    ]
    yield [*command, *_optional(flags, version)]


def _optional(flags: Sequence[str], version: Version) -> list[str]:
    """Wraps flags so that clang does not warn of them when it only compiles."""
    if version.major < 14:
        return ["-Qunused-arguments", *flags]
    return ["--start-no-unused-arguments", *flags, "--end-no-unused-arguments"]


def _apple_tools(context: Context, value: str) -> list[str]:
    """The flags that give a fetched clang Apple's SDK and linker."""
    sdk = (host.output_of(["xcrun", "--show-sdk-path"]) or "").strip()
    linker = (host.output_of(["xcrun", "--find", "ld"]) or "").strip()
    if not (sdk and linker):
        summary = f"{value} needs Apple's SDK and linker; {_INSTALL_APPLE_TOOLS}"
        raise Unavailable(Reason.NO_TOOL, summary)
    script = _APPLE_LINKER.format(linker=shlex.quote(linker))

    def build(folder: Path) -> None:
        (folder / "ld").write_text(script)
        (folder / "ld").chmod(0o755)

    wrapper = context.cache.obtain("shims", script, "wrapper of Apple's linker", build).path
    return ["-isysroot", sdk, f"--ld-path={wrapper / 'ld'}"]


def _fetch_gcc(context: Context, value: str, release: Release) -> Iterator[list[str]]:
    wanted = f" {release.version}.*" if release.version else ""
    folder = conda.prefix(context, value, [f"gxx_impl_{conda.host_subdir()}{wanted}"])
    yield from ([str(path)] for path in sorted(folder.glob("bin/*-linux-gnu-gcc")))


def _programs() -> Iterator[Path]:
    kegs = [*Path("/usr/lib").glob("llvm-*/bin"), *Path("/opt/homebrew/opt").glob("llvm*/bin")]
    for folder in [*host.search_path(), *map(str, sorted(kegs))]:
        if os.access(folder, os.R_OK | os.X_OK) and os.path.isdir(folder):
            names = sorted(filter(_PROGRAM.fullmatch, os.listdir(folder)))
            yield from (Path(folder, name) for name in names)


def _memo_key(command: Sequence[str]) -> object:
    """None for a wrapper such as ccache, whose answer may change while its file does not."""
    stamp = host.stamp(command[0])
    plain = host.is_binary(command[0]) and re.search("gcc|clang", Path(stamp[0]).name)
    return (command, stamp) if plain else None


def _probe(context: Context, command: Sequence[str]) -> Compiler | None:
    try:
        key = _memo_key(command)
        if key and (known := context.cache.recall(("compiler", key))):
            return msgspec.convert(known, Compiler)
    except (OSError, msgspec.ValidationError):
        return None
    identified = identify(host.output_of([*command, *MACROS]) or "")
    if identified is None:
        return None
    target = (host.output_of([*command, "-dumpmachine"]) or "").strip()
    found = Compiler(tuple(command), *identified, target)
    if key:
        context.cache.remember(("compiler", key), found)
    return found


def _build_error(context: Context, command: Sequence[str]) -> str | None:
    """What a compiler says when it cannot build a trivial program, or None if it can.

    Such a compiler would fail every cell for a fault of the machine.
    """
    linker = host.which("ld")
    try:
        key = ("links", command, host.stamp(command[0]), linker and host.stamp(linker))
        if context.cache.recall(key):
            return None
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "probe.c").write_text(_TRIVIAL_PROGRAM)
            done = subprocess.run(
                [*command, "probe.c", "-o", "probe"],
                cwd=folder,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                errors="replace",
                timeout=60,
            )
    except (OSError, subprocess.TimeoutExpired) as error:
        return str(error)
    if done.returncode:
        return done.stdout.strip() or f"exit status {done.returncode}"
    context.cache.remember(key, True)
    return None


def _cannot_build(name: str, output: str) -> Unavailable:
    summary = f"{name} cannot build a program: {first_error(output)}"
    return Unavailable(Reason.NO_TOOL, summary, output)
