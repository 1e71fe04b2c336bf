"""The `cc` axis: a C and C++ compiler, which every usual name on the cell's PATH leads to."""

import os
import posixpath
import re
import shlex
from collections.abc import Mapping

from packaging.version import Version

from compatlab import host
from compatlab.model.availability import Capability, Unavailable
from compatlab.model.case import Subject, digest
from compatlab.model.outcome import Environment, Needs
from compatlab.packages import bundled
from compatlab.packages.conda import host_subdir
from compatlab.toolchains.base import Toolchain, conda_versions
from compatlab.toolchains.cc import compilers, cross
from compatlab.toolchains.cc.compilers import C_NAMES, SCHEME, Compiler
from compatlab.toolchains.site import Link, Parcel, Site, Tree, script

_CXX_NAMES = ("c++", "g++", "clang++")


class CCompiler(Toolchain[Compiler]):
    scheme = SCHEME
    title = "Compilers"
    fetchable = "clang, and on Linux gcc, by release"
    synonyms = ("compiler", "clang", "gcc")
    cpu_only = True
    overridden_by = ("CC", "CXX", "PATH")

    def is_implied(self, subject: Subject, needs: Needs, values: Mapping[str, str]) -> bool:
        if "env.CC" in values or "env.PATH" in values:
            return False  # the cell chooses its own
        if values.get("device") == "cpu" and bundled.compiles_on_cpu(needs.requires):
            return True
        if subject.suite and subject.suite.tool == "cmake":
            return True
        return (subject.script or "").lower().endswith((".c", ".cc", ".cpp"))

    def find(self, site: Site, value: str) -> Compiler:
        if site.guest:
            return site.host.once(cross.find, site.guest, value)
        return site.once(compilers.find, value)

    def add_to(
        self, environment: Environment, site: Site, needs: Needs, tool: Compiler
    ) -> Environment:
        return _with_shims(environment, site, needs, tool).extended(measured=tool.measured)

    def add_unrequested(self, environment: Environment, site: Site, needs: Needs) -> Environment:
        """A script may still call the machine's compiler, so a change in it counts."""
        from compatlab.packages.resolve import builds_from_source  # slow to import

        if site.is_windows:
            return environment
        if site.guest:  # the host's compiler would build for the host
            compiler = site.host.once(cross.find, site.guest, None)
            return _with_shims(environment, site, needs, compiler)
        own = site.once(_system_or_none)
        if own is None:
            return environment
        if site.is_host and builds_from_source(needs):
            return self.add_to(environment, site, needs, own)
        return environment.extended(variables={"CC": own.command[0]}, identity=_identity(site, own))

    def releases(self, site: Site, family: str) -> list[Version]:
        package = {"clang": "clang", "gcc": f"gxx_impl_{host_subdir()}"}.get(family)
        versions = conda_versions(site, package) if package else []
        for each in compilers.installed(site):
            if (own := SCHEME.parse(each.value)) and own.version and own.family == family:
                versions.append(own.version)
        return [each for each in versions if not each.is_prerelease]

    def capabilities(self, site: Site) -> list[Capability]:
        (own,) = super().capabilities(site)
        if own.state == "absent":
            on_mac = host.system() == "macos"
            own = own._replace(
                remedy="xcode-select --install" if on_mac else "install gcc or clang"
            )
        found = compilers.installed(site)
        return [own, *(Capability(each.value, "present", each.command[0]) for each in found)]


def _system_or_none(site: Site) -> Compiler | None:
    try:
        return site.once(compilers.find, "system")
    except Unavailable:
        return None


def _identity(site: Site, compiler: Compiler) -> object:
    return compiler.measured, site.stamp(compiler.command[0])


def _with_shims(
    environment: Environment, site: Site, needs: Needs, compiler: Compiler
) -> Environment:
    """Put a folder first on PATH in which every usual name of a compiler leads to this one."""
    sh = site.info.sh
    tree: Tree = dict.fromkeys(C_NAMES, Link(compiler.command[0]))
    missing = {}
    if sh:
        # With the plain PATH back in place, a wrapper such as ccache cannot find the shims again.
        start = f"PATH={shlex.quote(os.pathsep.join(site.info.path))} exec "
        if site.guest:
            features = environment.measured.get("cpu.features", "").split()
            start = cross.shim_preamble(site.guest, compiler, features) + start
        lines = dict.fromkeys(C_NAMES, f'{start}{shlex.join(compiler.command)} "$@"')
        if cxx := _cxx_command(site, compiler):
            lines |= dict.fromkeys(_CXX_NAMES, f'{start}{shlex.join(cxx)} "$@"')
        else:
            reason = f"{compiler.value} has no C++ driver here"
            missing = {f"c++: {reason}": reason}
            lines |= dict.fromkeys(_CXX_NAMES, f"echo {shlex.quote(*missing)} >&2; exit 127")
        tree = {name: script(f"#!{sh}\n{line}\n") for name, line in lines.items()}
    parcel = Parcel("shims", digest(tree), f"shims for {compiler.value}", lambda _: tree)
    folder = site.deliver(parcel, needs.private)
    return environment.extended(
        path=[folder.path],
        variables={"CC": "cc", "CXX": "c++"},
        identity=_identity(site, compiler),
        folders=[folder],
        missing_tools=missing,
    )


def _cxx_command(site: Site, compiler: Compiler) -> list[str] | None:
    """Return the command of the compiler's C++ driver, if it has one."""
    program, *flags = compiler.command
    if "clang" in compiler.value:
        return [program, "--driver-mode=g++", *flags]
    if site.is_remote:
        drivers = site.programs(r"g\+\+(-[0-9.]+)?")
        measured = filter(None, (compilers.measure(site, [path]) for path in drivers))
        return next(([*each.command] for each in measured if each.value == compiler.value), None)
    folder, name = posixpath.split(os.path.realpath(program))
    driver = f"{folder}/{re.sub(r'gcc(?=[-.0-9]*$)', 'g++', name)}"
    return [driver, *flags] if not driver.endswith(f"/{name}") and os.path.exists(driver) else None
