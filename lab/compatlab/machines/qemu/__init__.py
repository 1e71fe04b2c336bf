"""Another CPU, through qemu's user mode. It shares this machine's kernel, files and agent."""

from msgspec.structs import replace

from compatlab import host
from compatlab.machines import AgentOf, linux
from compatlab.machines.local import connect
from compatlab.machines.prober import Prober
from compatlab.machines.qemu import python, toolchain
from compatlab.machines.qemu.exec_wrapper import Kit, kit
from compatlab.machines.qemu.guest import FETCHED, PACKAGE, Guest, guest, installed
from compatlab.model.availability import Finding, Unavailable
from compatlab.model.case import digest
from compatlab.model.outcome import Environment, Needs
from compatlab.model.status import Evidence, Reason
from compatlab.packages import conda
from compatlab.packages.context import Context
from compatlab.provision import cross_install
from compatlab.toolchains import shims

__all__ = ["connect", "findings", "prepare"]

NOT_ANDROID = "not Android itself: the compiler targets Android, and its output runs on glibc"
HOST_PROGRAMS = "this machine's own programs, such as its shell, ran natively"


def prepare(context: Context, needs: Needs, agent_of: AgentOf) -> Environment:
    if needs.device not in ("cpu", "interp"):
        raise Unavailable(Reason.NO_HARDWARE, f"{needs.platform} has no {needs.device} device")
    emulated = guest(context, needs.platform)
    # Also with no `cc` axis, since this machine's compiler would build for this machine.
    compiler = toolchain.compiler(context, emulated, needs.cc or _default_cc(context, emulated))
    tools = kit(context, emulated, compiler, needs.private)
    names = toolchain.names(context, emulated, compiler, tools.features, needs.private)
    measured = _facts(emulated, tools) | (compiler.measured if needs.cc else {})
    stamps = [host.stamp(each)[1:] for each in (emulated.emulator, compiler.command[0])]
    notes = [NOT_ANDROID] * emulated.android
    notes += [HOST_PROGRAMS] * bool(emulated.root and not needs.python)
    environment = Environment(
        through=(host.which("sh") or "sh", "-c", 'exec "$@"', "sh"),
        path=(str(names.path), *host.search_path()),
        variables=shims.VARIABLES | tools.variables,
        measured=measured,
        evidence=Evidence.EMULATED,
        identity=digest(measured, compiler.measured, stamps, host.identity()),
        seals={str(entry.path): entry.seal for entry in (names, tools.entry)},
        notes=tuple(notes),
    )
    if needs.python is None:
        return environment
    return _with_python(context, needs, emulated, tools, environment, agent_of)


def findings(context: Context) -> list[Finding]:
    if host.system() != "linux":
        return [Finding("qemu", "absent", "qemu's user mode runs only on Linux")]
    found = []
    for arch, name in (("aarch64", "qemu-aarch64, android-aarch64"), ("x86_64", "qemu-x86_64:CPU")):
        if emulator := installed(arch):
            found.append(Finding(name, "present", emulator))
        elif arch in FETCHED:
            state = conda.cached(context, FETCHED[arch])
            found.append(Finding(name, "present" if state else "fetchable", "from conda-forge"))
        else:
            found.append(Finding(name, "absent", f"no qemu-{arch}", f"install {PACKAGE}"))
    return found


def _default_cc(context: Context, emulated: Guest) -> str:
    native = emulated.root is None and not emulated.android
    return toolchain.any_native(context).value if native else "system"


def _facts(emulated: Guest, tools: Kit) -> dict[str, str]:
    facts = host.facts() | {"arch": emulated.arch, "cpu": emulated.cpu}
    if emulated.root:
        facts["libc"] = f"glibc-{linux.GLIBC}"
    if tools.features:
        facts["cpu.features"] = " ".join(tools.features)
    return facts | {"emulator": emulated.version}


def _with_python(
    context: Context,
    needs: Needs,
    emulated: Guest,
    tools: Kit,
    environment: Environment,
    agent_of: AgentOf,
) -> Environment:
    value = needs.python or "system"
    program = python.program(context, emulated, value)
    prober = Prober(agent_of("host"), environment.path, environment.variables)
    command = (tools.emulate, program, program)
    probed = context.once(("emulated python", command), lambda: prober.interpreter(*command))
    if probed is None or not probed[0].answers_to(value):
        summary = f"Python {value} does not start on {needs.platform}"
        raise Unavailable(Reason.NO_TOOL, summary, prober.last_words)
    interpreter, facts = probed
    packages, notes = cross_install.install(
        context, needs, interpreter, facts, private=needs.private
    )
    venv = python.venv(context, tools, interpreter, packages, needs.private)
    measured: dict[str, str] = {key: facts[key] for key in ("arch", "libc") if key in facts}
    measured |= interpreter.measured | packages.measured
    stamp = host.stamp(program)[1:]
    return replace(
        environment,
        python=f"{venv.path}/bin/python",
        path=(f"{venv.path}/bin", *environment.path),
        variables=environment.variables | {"VIRTUAL_ENV": str(venv.path)},
        measured=environment.measured | measured,
        identity=digest(environment.identity, measured, stamp, packages.identity),
        seals=environment.seals | {str(venv.path): venv.seal, str(packages.folder): packages.seal},
        notes=environment.notes + notes,
    )
