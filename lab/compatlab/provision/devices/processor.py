"""`cpu` and `interp`, which every machine has."""

from compatlab.model.outcome import Environment, Needs
from compatlab.provision import machine
from compatlab.provision.context import Context
from compatlab.provision.devices import Bench
from compatlab.provision.finding import Finding


def requirements(needs: Needs) -> tuple[str, ...]:
    return ()


def attach(context: Context, needs: Needs, environment: Environment, bench: Bench) -> Environment:
    return environment


def findings(context: Context) -> list[Finding]:
    return [Finding("cpu, interp", "present", machine.facts().get("cpu", machine.arch()))]
