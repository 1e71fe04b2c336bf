"""Builds the environment for a step's needs: a machine, then toolchains, then a device."""

from collections.abc import Sequence

from msgspec.structs import replace

from compatlab import machines
from compatlab.devices import DEVICES
from compatlab.machines.base import AgentOf
from compatlab.machines.local import HostSite
from compatlab.memo import Memo
from compatlab.model.availability import Unavailable
from compatlab.model.case import digest
from compatlab.model.outcome import Address, Conditions, Environment, Needs, Outcome
from compatlab.model.status import Evidence, Reason
from compatlab.packages.bundled import follows_device_axis
from compatlab.packages.lock import BuildTools, Target
from compatlab.packages.services import Services
from compatlab.toolchains import TOOLCHAINS, languages
from compatlab.toolchains.python import interpreters, venvs
from compatlab.toolchains.site import Site


class EnvironmentBuilder:
    """The one way to an environment, on every machine. Threads may share it."""

    def __init__(self, services: Services, agent_of: AgentOf) -> None:
        self._here = HostSite(services)
        self._agent_of = agent_of
        self._sites: Memo[str, Site | Unavailable] = Memo()
        self._conditions: Memo[Address, Conditions] = Memo()
        self._outcomes: Memo[str, Outcome] = Memo()

    def build(self, needs: Needs) -> Environment:
        """Raises `Unavailable`, `Unsupported` or `BuildFailed`."""
        site, device = self._site(needs), DEVICES[needs.device]
        complete = replace(needs, requires=needs.requires + device.requirements(site, needs))
        environment = _with_toolchains(site, complete)
        conditions = self._conditions.get(
            site.address, lambda: self._agent_of(site.address).conditions()
        )
        environment = _with_conditions(environment, needs, conditions)
        environment = device.add_to(environment, site, needs, self)
        if needs.compile_only:
            return replace(environment, evidence=Evidence.COMPILE_ONLY)
        return environment

    def target(self, needs: Needs) -> tuple[Target, BuildTools | None]:
        """Return what `build` would give the resolver, without installing any package."""
        site = self._site(needs)
        python = site.once(interpreters.find, needs.toolchain("python") or "system")
        others = tuple(pair for pair in needs.toolchains if pair[0] != "python")
        environment = _with_toolchains(site, replace(needs, toolchains=others))
        return venvs.install_target(environment, site, needs, python)

    def resolve_project(self, needs: Needs) -> dict[str, str]:
        """Return what `build` would measure of a project's packages, without compiling any."""
        site = self._site(needs)
        for axis, language in languages().items():
            if needs.script_project and needs.script_project.prefix == language.prefix:
                tool = site.once(language.find, needs.toolchain(axis) or language.default)
                return language.resolve(site, needs, tool)
        return {}

    def run_once(self, environment: Environment, argv: Sequence[str], label: str) -> Outcome:
        """Run a command in an environment, or return how it ended before."""

        def run() -> Outcome:
            with self._here.services.announce(label):
                return self._agent_of(environment.machine).run_once(environment, argv)

        key = digest(environment.machine, environment.identity, environment.variables, argv)
        return self._outcomes.get(key, run)

    def _site(self, needs: Needs) -> Site:
        """Reach the machine. One that is unavailable is not waited for a second time."""
        machine = machines.of(needs.platform)
        if DEVICES[needs.device].is_gpu and not machine.has_gpus:
            raise Unavailable(Reason.NO_HARDWARE, f"{needs.platform} has no {needs.device} device")
        machine.check(needs)

        def reach() -> Site | Unavailable:
            try:
                return machine.open(needs.platform, self._here, self._agent_of)
            except Unavailable as failure:
                return failure

        site = self._sites.get(needs.platform, reach)
        if isinstance(site, Unavailable):
            raise site.with_traceback(None)
        return site


def _with_toolchains(site: Site, needs: Needs) -> Environment:
    environment = site.base_environment(needs)
    # All are found before anything is installed or sent.
    tools = {axis: site.once(TOOLCHAINS[axis].find, value) for axis, value in needs.toolchains}
    for axis, toolchain in reversed(TOOLCHAINS.items()):
        if axis in tools:
            environment = toolchain.add_to(environment, site, needs, tools[axis])
        else:
            environment = toolchain.add_unrequested(environment, site, needs)
    return environment


def _with_conditions(environment: Environment, needs: Needs, conditions: Conditions) -> Environment:
    """Add what a cell takes from its machine besides tools: its limits, and perhaps a GPU."""
    notes = [
        f"a hard limit of {limit} applied, which the lab cannot raise"
        for limit in conditions.low_limits
    ]
    if warning := _device_warning(needs, conditions):
        notes.append(warning)
    device_unknown = conditions.has_gpu and not needs.device_named
    measured = {} if device_unknown else {"device": needs.device}
    return environment.extended(measured=measured, identity=conditions, notes=notes)


def _device_warning(needs: Needs, conditions: Conditions) -> str | None:
    """Return a note if the lab cannot know which device a script used."""
    is_known = needs.reads_device or follows_device_axis(needs.requires)
    if not needs.device_named or needs.compile_only or is_known:
        return None
    if needs.device != "cpu":
        return (
            f"the script was told to use {needs.device} through COMPATLAB_DEVICE; "
            "the lab cannot tell whether it did"
        )
    if conditions.has_gpu:
        return (
            "this machine has a GPU, which was hidden as far as drivers allow; the lab cannot "
            "tell whether the script still reached it, through Metal or its device files"
        )
    return None
