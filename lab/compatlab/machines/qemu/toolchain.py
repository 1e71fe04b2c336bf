"""A compiler that runs on this machine, at full speed, and builds for the emulated one."""

from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from compatlab import axes, host
from compatlab.cache import Entry
from compatlab.machines import linux
from compatlab.machines.qemu.guest import Guest
from compatlab.model.availability import Unavailable
from compatlab.model.status import Reason
from compatlab.packages import conda
from compatlab.packages.context import Context
from compatlab.toolchains import cc, shims
from compatlab.toolchains.cc import Compiler

ANDROID_TARGET = "aarch64-linux-android24"

_ANDROID_START_FILES = {  # bionic's names, as linker scripts that lead to glibc's files
    "crtbegin_dynamic.o": "Scrt1.o crti.o crtbeginS.o",
    "crtend_android.o": "crtendS.o crtn.o",
    "crtbegin_so.o": "crti.o crtbeginS.o",
    "crtend_so.o": "crtendS.o crtn.o",
}
_REWRITE = """for word; do
  shift
  case $word in
{cases}
    *) set -- "$@" "$word" ;;
  esac
done
"""


def compiler(context: Context, guest: Guest, value: str) -> Compiler:
    return context.once(("cc for", guest, value), lambda: _find(context, guest, value))


def any_native(context: Context) -> Compiler:
    try:
        return cc.compiler(context, "system")
    except Unavailable:
        return cc.compiler(context, "clang")


def names(
    context: Context, guest: Guest, found: Compiler, features: Sequence[str], private: str | None
) -> Entry:
    """The compiler under its usual names, with `native` standing for the emulated CPU."""
    if guest.arch == "x86_64":
        flags = " ".join(["-march=x86-64", *(f"-m{feature}" for feature in features)])
        meanings = {"-march=native": flags, "-mtune=native": "-mtune=generic"}
    else:
        # Every CPU of qemu's that has LSE implements Armv8.2 or later.
        march = "+".join(["-march=armv8.2-a" if "lse" in features else "-march=armv8-a", *features])
        is_model = guest.cpu.startswith(("cortex", "neoverse")) and "," not in guest.cpu
        meanings = {
            "-mcpu=native": f"-mcpu={guest.cpu}" if is_model else march,
            "-mtune=native": f"-mtune={guest.cpu if is_model else 'generic'}",
        }
        if not found.answers_to("clang<15"):  # those refuse it on a real Arm machine too
            meanings["-march=native"] = march
    cases = [f'    {flag}) set -- "$@" {meaning} ;;' for flag, meaning in meanings.items()]
    start = _REWRITE.format(cases="\n".join(cases))
    start += f"COMPATLAB_NATIVE=1 LD_PRELOAD= {shims.start_with(host.search_path())}"
    lines = shims.lines_for(found, shims.cxx_command(found), start)
    return shims.folder_of(context, f"names for {found.value} on {guest.cpu}", lines, private)


def _find(context: Context, guest: Guest, value: str) -> Compiler:
    if guest.root is None and not guest.android:
        return cc.compiler(context, value)
    if not value.startswith("gcc"):
        clang = cc.compiler(context, "clang" if value == "system" else value)
        command = (*clang.command[:1], *_cross_flags(context, guest, clang))
        target = host.output_of([*command, "-dumpmachine"]) or ""
        return replace(clang, command=command, target=target.strip())
    if guest.android:
        raise Unavailable(Reason.NO_TOOL, "only clang targets Android")
    return _cross_gcc(context, guest, value)


def _cross_gcc(context: Context, guest: Guest, value: str) -> Compiler:
    release, subdir = axes.split("cc", value), linux.SUBDIRS[guest.arch]
    wanted = f" {release.version}.*" if release and release.version else ""
    specs = [f"gxx_impl_{subdir}{wanted}", f"sysroot_{subdir} {linux.GLIBC}.*"]
    prefix = conda.prefix(context, f"{value} for {guest.arch}", specs)
    triple = f"{guest.arch}-conda-linux-gnu"
    # Its libstdc++ and libgcc_s, which lie in one place or the other, by release.
    runtimes = [*prefix.glob(f"lib/gcc/{triple}/*"), prefix / triple / "lib"]
    command = (str(prefix / "bin" / f"{triple}-gcc"), *(f"-Wl,-rpath,{each}" for each in runtimes))
    if identified := cc.identify(host.output_of([command[0], *cc.MACROS]) or ""):
        found = Compiler(command, *identified, triple)
        if found.answers_to(value):
            return found
    raise Unavailable(Reason.NO_TOOL, f"what was fetched as {value} is not it, or won't run")


def _cross_flags(context: Context, guest: Guest, clang: Compiler) -> list[str]:
    subdir, triple = linux.SUBDIRS[guest.arch], f"{guest.arch}-conda-linux-gnu"
    specs = [f"libgcc-devel_{subdir} 13.*", f"libstdcxx-devel_{subdir} 13.*", "libgcc", "libstdcxx"]
    prefix = conda.prefix(context, f"a compiler runtime for {guest.arch}", specs, subdir)
    runtime = next(prefix.glob(f"lib/gcc/{triple}/*"))
    linker = host.which("ld.lld") or conda.prefix(context, "lld", ["lld"]) / "bin" / "ld.lld"
    flags = [
        f"--sysroot={linux.sysroot(context, guest.arch)}",
        *("-fuse-ld=lld", f"--ld-path={linker}", "--rtlib=libgcc"),
        *(f"-B{runtime}", f"-L{runtime}", f"-L{prefix / 'lib'}", f"-Wl,-rpath,{prefix / 'lib'}"),
        *("-stdlib=libstdc++", f"-stdlib++-isystem{runtime}/include/c++"),
        f"-stdlib++-isystem{runtime}/include/c++/{triple}",
    ]
    if guest.android:
        flags += [
            f"-B{_android_start_files(context)}",
            f"-Wl,--dynamic-linker=/lib/{linux.LOADERS[guest.arch]},--pack-dyn-relocs=none",
            *("-Wl,--as-needed,-lgcc_s,--no-as-needed", "--unwindlib=none"),
        ]
    target = f"--target={ANDROID_TARGET if guest.android else f'{guest.arch}-linux-gnu'}"
    if clang.answers_to("clang<14"):
        return [target, "-Qunused-arguments", *flags]
    return [target, "--start-no-unused-arguments", *flags, "--end-no-unused-arguments"]


def _android_start_files(context: Context) -> Path:
    def build(folder: Path) -> None:
        for name, files in _ANDROID_START_FILES.items():
            (folder / name).write_text(f"INPUT({files})\n")

    return context.cache.obtain("shims", _ANDROID_START_FILES, "start files", build).path
