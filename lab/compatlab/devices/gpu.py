"""What the GPU devices share: asking refrt what is there, and recording its answer."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from compatlab import host
from compatlab.devices import Bench
from compatlab.errors import LabError
from compatlab.model.availability import Finding, Unavailable
from compatlab.model.case import digest
from compatlab.model.outcome import Environment, Needs
from compatlab.model.status import Evidence, Reason
from compatlab.packages import conda
from compatlab.packages.context import Context

_ABSENT = 77
_ERROR_PREFIX = "refrt: error: "
_OPTIONS = ("adapter", "language")
_EVIDENCE = {"software": Evidence.SOFTWARE_GPU, "virtual": Evidence.VIRTUAL_GPU}


class Report(Struct):
    """The output of `refrt probe`."""

    name: str
    driver: str
    kind: Literal["hardware", "software", "virtual"]
    advertised: dict[str, Any]
    probed: dict[str, bool]


class SoftwareDriver(Struct, frozen=True, kw_only=True):
    """A driver on conda-forge that computes on the CPU."""

    label: str
    specs: tuple[str, ...]
    adapters: str
    """A pattern for the values of `opt.adapter` that mean it."""
    variable: str
    """Tells the loader to use this driver alone."""
    manifest: str
    """A glob for that variable's value, within the prefix."""


class Api(Struct, frozen=True, kw_only=True):
    binding: tuple[str, ...]
    inherited: tuple[str, ...] = ()
    """The user's variables that say where the host's driver is."""
    software: SoftwareDriver | None = None

    def requirements(self, needs: Needs) -> tuple[str, ...]:
        """Any subject but refrt brings its own way to the device, and keeps its own packages."""
        return self.binding if "refrt" in needs.requires else ()

    def attach(
        self, context: Context, needs: Needs, environment: Environment, bench: Bench
    ) -> Environment:
        prober = environment
        if not self.requirements(needs):
            own = Needs(platform=needs.platform, requires=("refrt", *self.binding))
            prober = bench.prepare(own.with_toolchain("python", "system"))
        options = {
            f"COMPATLAB_OPT_{name.upper()}": value
            for name, value in needs.options
            if name in _OPTIONS
        }

        def probe(variables: Mapping[str, str]) -> Report:
            place = replace(prober, variables={**prober.variables, **variables, **options})
            key = ("probe", needs.device, place.machine, place.identity, digest(variables, options))
            return context.once(key, lambda: _probe(context, needs.device, place, bench))

        on_host = needs.platform == "host"
        names = ("LD_LIBRARY_PATH", *self.inherited) if on_host and self.inherited else ()
        variables = {name: os.environ[name] for name in names if name in os.environ}
        try:
            report = probe(variables)
        except Unavailable:
            driver, adapter = self.software, dict(needs.options).get("adapter")
            if not (driver and on_host and host.system() == "linux"):
                raise
            if adapter and not re.search(driver.adapters, adapter, re.IGNORECASE):
                raise
            prefix = conda.prefix(context, driver.label, driver.specs)
            variables = _variables(driver, prefix)
            if (prefix / "bin/ld").exists():  # ctypes.util.find_library needs it too
                environment = replace(environment, path=(*environment.path, str(prefix / "bin")))
            report = probe(variables)
        return record(environment, report, variables)

    def finding(self, context: Context, name: str, drivers: Sequence[str]) -> Finding:
        """For `doctor`, given the drivers that the host has registered."""
        if drivers:
            return Finding(name, "present", ", ".join(drivers))
        assert self.software
        detail = f"no driver here; {self.software.label} stands in, on the CPU"
        state = conda.cached(context, self.software.specs)
        return Finding(name, "present" if state else "fetchable", detail)


def record(environment: Environment, report: Report, variables: Mapping[str, str]) -> Environment:
    measured = {"device.name": report.name, "device.driver": report.driver}
    for source, facts in (("advertised", report.advertised), ("probed", report.probed)):
        measured |= {f"device.{source}.{name}": _text(fact) for name, fact in facts.items()}
    return replace(
        environment,
        variables={**environment.variables, **variables, "COMPATLAB_DEVICE_NAME": report.name},
        measured=environment.measured | measured,
        evidence=_EVIDENCE.get(report.kind, environment.evidence),
        identity=digest(environment.identity, measured),
        gpu=None if report.kind == "software" else report.name,
    )


def registered(variables: Sequence[str], patterns: Sequence[str]) -> list[str]:
    """The drivers that a loader would find: those that a variable names, or else the system's."""
    if named := [f"{name}={os.environ[name]}" for name in variables if os.environ.get(name)]:
        return named
    return sorted({path.stem for pattern in patterns for path in Path("/").glob(pattern)})


def _text(fact: object) -> str:
    if isinstance(fact, list):
        return ", ".join(map(str, fact))
    return str(fact).lower() if isinstance(fact, bool) else str(fact)


def _probe(context: Context, device: str, environment: Environment, bench: Bench) -> Report:
    assert environment.python
    with context.announce(f"probing {device}"):
        outcome = bench.run(environment, [environment.python, "-m", "refrt", "probe", device])
    lines = outcome.output.strip().splitlines() or ["it printed nothing"]
    said = next((line for line in lines if line.startswith(_ERROR_PREFIX)), lines[-1])
    said = said.removeprefix(_ERROR_PREFIX)
    if outcome.exit_code == _ABSENT:
        raise Unavailable(Reason.NO_HARDWARE, said, outcome.output)
    # Drivers write to the same output, before the report and after it.
    reports = [line for line in lines if line.startswith('{"name"')]
    if not outcome.succeeded() or not reports:
        raise LabError(f"the {device} device does not work: {outcome.signal or said}")
    return msgspec.json.decode(reports[-1], type=Report)


def _variables(driver: SoftwareDriver, prefix: Path) -> dict[str, str]:
    # The whole folder, since the driver needs a newer libstdc++ than a wheel may load first.
    return {
        driver.variable: str(next(prefix.glob(driver.manifest))),
        "LD_LIBRARY_PATH": str(prefix / "lib"),
    }
