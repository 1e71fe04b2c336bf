"""This machine."""

import contextlib
import os
import sys

from compatlab.agent import Channel, ProcessChannel, agent_command
from compatlab.model.case import digest
from compatlab.model.outcome import Environment, Needs
from compatlab.provision import compilers, machine, packages, pythons, resolve, shims
from compatlab.provision.context import Context
from compatlab.provision.failures import BuildFailed, Unavailable
from compatlab.provision.finding import Finding
from compatlab.provision.lock import Target, Toolchain
from compatlab.provision.platforms import AgentOf


def prepare(context: Context, needs: Needs, agent_of: AgentOf) -> Environment:
    path, measured = machine.search_path(), dict(machine.facts())
    variables: dict[str, str] = {}
    seals: dict[str, str] = {}
    identity: list[object] = [machine.identity()]

    from_source = resolve.builds_from_source(needs)
    compiler = compilers.compiler(context, needs.cc) if needs.cc else None
    if compiler is None:  # a script may still call the system's, so a change in it counts
        with contextlib.suppress(Unavailable):
            compiler = compilers.compiler(context, "system")
    toolchain = Toolchain("none", {})
    if compiler:
        tool = digest(compiler.measured, machine.stamp(compiler.command[0])[1:])
        identity.append(tool)
        if needs.cc or from_source:
            names = shims.for_compiler(context, compiler, needs.private)
            path, variables = (str(names.path), *path), dict(shims.VARIABLES)
            toolchain = Toolchain(tool, {**variables, "PATH": os.pathsep.join(path)})
            seals[str(names.path)] = names.seal
            measured |= compiler.measured
        else:
            variables["CC"] = compiler.command[0]

    python = None
    notes: tuple[str, ...] = ()
    if needs.python:
        interpreter = pythons.interpreter(context, needs.python)
        measured |= interpreter.measured
        build = digest(interpreter.measured, machine.stamp(interpreter.executable)[1:])
        target = Target(interpreter.executable, build)
        try:
            lock = resolve.resolve(context, needs, target, toolchain if from_source else None)
            installed = packages.install(context, lock, target, private=needs.private)
        except BuildFailed as failure:
            if compiler is None:  # without one, a failed build says nothing about the package
                compilers.compiler(context, "system")
            raise BuildFailed(failure.output, measured | failure.measured) from None
        python, notes = f"{installed.folder}/bin/python", installed.notes
        path = (f"{installed.folder}/bin", *path)
        variables["VIRTUAL_ENV"] = str(installed.folder)
        seals[str(installed.folder)] = installed.seal
        measured |= installed.measured
        identity.append(installed.identity)

    return Environment(
        python=python,
        path=path,
        variables=variables,
        measured=measured,
        identity=digest(identity),
        seals=seals,
        notes=notes,
    )


def connect(context: Context, machine: str) -> Channel:
    kept = {
        name: os.environ[name]
        for name in ("PATH", "TMPDIR", "LD_LIBRARY_PATH")
        if name in os.environ
    }
    return ProcessChannel(agent_command(sys.executable), kept)


def findings(context: Context) -> list[Finding]:
    facts = machine.facts()
    detail = ", ".join(facts[key] for key in ("os.release", "arch", "libc") if key in facts)
    return [Finding("host", "present", f"{detail}; labelled {machine.host_label()}")]
