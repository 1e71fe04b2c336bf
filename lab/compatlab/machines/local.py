"""This machine."""

import contextlib
import os
import sys

from compatlab import host
from compatlab.agent_client import Channel, ProcessChannel, agent_command
from compatlab.machines import AgentOf
from compatlab.model.availability import BuildFailed, Finding, Unavailable
from compatlab.model.case import digest
from compatlab.model.outcome import Environment, Needs
from compatlab.packages import install, resolve
from compatlab.packages.context import Context
from compatlab.packages.lock import Target, Toolchain
from compatlab.toolchains import cc, shims
from compatlab.toolchains import python as pythons


def prepare(context: Context, needs: Needs, agent_of: AgentOf) -> Environment:
    path, measured = host.search_path(), dict(host.facts())
    variables: dict[str, str] = {}
    seals: dict[str, str] = {}
    identity: list[object] = [host.identity()]

    from_source = resolve.builds_from_source(needs)
    compiler = cc.compiler(context, needs.cc) if needs.cc else None
    if compiler is None:  # a script may still call the system's, so a change in it counts
        with contextlib.suppress(Unavailable):
            compiler = cc.compiler(context, "system")
    toolchain = Toolchain("none", {})
    if compiler:
        tool = digest(compiler.measured, host.stamp(compiler.command[0])[1:])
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
        build = digest(interpreter.measured, host.stamp(interpreter.executable)[1:])
        target = Target(interpreter.executable, build)
        try:
            lock = resolve.resolve(context, needs, target, toolchain if from_source else None)
            installed = install.install(context, lock, target, private=needs.private)
        except BuildFailed as failure:
            if compiler is None:  # without one, a failed build says nothing about the package
                cc.compiler(context, "system")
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
    facts = host.facts()
    detail = ", ".join(facts[key] for key in ("os.release", "arch", "libc") if key in facts)
    return [Finding("host", "present", f"{detail}; labelled {host.host_label()}")]
