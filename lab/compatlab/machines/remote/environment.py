"""An environment on another machine."""

from compatlab.machines import AgentOf
from compatlab.machines.remote import system_packages
from compatlab.machines.remote.site import Delivered, Parcel, Site
from compatlab.machines.remote.tools import Tools
from compatlab.machines.tree import Link, Tree
from compatlab.model.availability import NoWheel, Unavailable
from compatlab.model.case import digest
from compatlab.model.outcome import Environment, Needs
from compatlab.model.status import Reason
from compatlab.packages.context import Context
from compatlab.packages.install import Installed
from compatlab.provision import cross_install
from compatlab.toolchains import shims
from compatlab.toolchains.python import Interpreter


def prepare_on(context: Context, site: Site, needs: Needs, agent_of: AgentOf) -> Environment:
    _check_hardware(site, needs)
    survey, tools = site.survey, Tools(context, site, agent_of)
    path, variables, measured = survey.path, dict(site.variables), dict(survey.facts)
    identity: list[object] = [survey.fine_print, site.variables]
    delivered: dict[str, Delivered] = {}

    # Both are looked for before anything is sent.
    compiler = tools.compiler(needs.cc) if needs.cc else tools.default_compiler()
    found = tools.interpreter(needs.python) if needs.python else None

    if compiler:
        identity += [compiler.measured, survey.programs[compiler.command[0]]]
        if needs.cc:
            names = tools.names_for(compiler)
            parcel = Parcel(digest(names), f"names for {compiler.value}", lambda _: names)
            delivered["shims"] = site.deliver(parcel)
            path = (delivered["shims"].path, *path)
            variables |= shims.VARIABLES
            measured |= compiler.measured
        else:
            variables["CC"] = compiler.command[0]

    python = None
    notes: tuple[str, ...] = ()
    if found:
        interpreter, facts, stamp = found
        installed, notes, links = _install(context, needs, tools, interpreter, facts)
        parcel = Parcel(
            digest(installed.identity, interpreter, survey.sh),
            "packages",
            lambda folder: cross_install.venv(installed, interpreter, folder, survey.sh) | links,
        )
        delivered["env"] = site.deliver(parcel)
        folder = variables["VIRTUAL_ENV"] = delivered["env"].path
        python, path = f"{folder}/bin/python", (f"{folder}/bin", *path)
        measured |= facts | interpreter.measured | installed.measured
        identity += [stamp, installed.identity]

    measured |= site.measured
    folders = {each.path: f"<cache>/{kind}" for kind, each in delivered.items()}
    if survey.home.count("/") > 1:  # it holds the user's name
        folders[survey.home] = "<home>"
    return Environment(
        machine=site.machine,
        python=python,
        path=path,
        variables=variables,
        measured=measured,
        evidence=site.evidence,
        identity=digest(identity, measured),
        seals={each.path: each.seal for each in delivered.values() if each.seal},
        folders=folders,
        notes=notes,
    )


def _install(
    context: Context, needs: Needs, tools: Tools, python: Interpreter, facts: dict[str, str]
) -> tuple[Installed, tuple[str, ...], Tree]:
    """Installs the packages. Where no wheel fits, as in Termux, it uses the machine's own build."""
    taken: dict[str, system_packages.Package] = {}
    while True:
        constraints = system_packages.constraints(context, list(taken.values()))
        try:
            installed, notes = cross_install.install(
                context, needs, python, facts, constraints=constraints
            )
            break
        except NoWheel as failure:
            own = [] if needs.build else tools.compiled_packages(python)
            lacking = system_packages.named(own, set(failure.names) - taken.keys())
            if not lacking:
                raise
            taken |= lacking
            no_wheel = failure
        except Unavailable as failure:
            if taken and failure.reason is not Reason.NETWORK:  # its own is not a version that fits
                raise no_wheel from None
            raise
    used = system_packages.among(installed, list(taken.values()))
    notes += tuple(
        f"{each.name} has no wheel for it, so the machine's own was used" for each in used
    )
    site = cross_install.site_packages(python)
    links: Tree = {
        f"{site}/{name}": Link(path) for each in used for name, path in each.tops.items()
    }
    return installed, notes, links


def _check_hardware(site: Site, needs: Needs) -> None:
    """Declines before a GPU's binding is looked for in vain."""
    facts = site.survey.facts
    if needs.device == "metal" and facts["os"] != "macos":
        summary = f"needs a Mac; {site.name} is {facts['os']} {facts['arch']}"
        raise Unavailable(Reason.NO_HARDWARE, summary)
    if needs.device == "cuda" and not site.survey.nvidia:
        summary = f"needs an NVIDIA GPU and its driver, and {site.name} shows none"
        raise Unavailable(Reason.NO_HARDWARE, summary)
