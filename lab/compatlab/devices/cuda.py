"""CUDA, with the release of NVIDIA's wheels that suits the driver and the GPU."""

import re
from functools import cache
from typing import NamedTuple

from compatlab import host
from compatlab.agent.machine_info import nvidia_node
from compatlab.devices import Bench
from compatlab.devices.gpu import Api
from compatlab.model.availability import Finding, Unavailable
from compatlab.model.outcome import Environment, Needs
from compatlab.model.status import Reason
from compatlab.packages.context import Context

_ABSENT = "needs an NVIDIA GPU and its driver, and this machine shows none"
_INHERITED = ("CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER", "CUDA_HOME", "CUDA_PATH")


class _Toolkit(NamedTuple):
    """A major release of CUDA, with the oldest driver and compute capability that it supports."""

    major: int
    driver: int
    capability: float
    wheels: tuple[str, ...]


_NEWEST = _Toolkit(13, 580, 7.5, ("cuda-bindings>=13,<14", "nvidia-cuda-nvrtc>=13,<14"))
_OLDEST = _Toolkit(12, 525, 5.0, ("cuda-bindings>=12,<13", "nvidia-cuda-nvrtc-cu12"))


def requirements(needs: Needs) -> tuple[str, ...]:
    """The wheels that a cell needs. Declines before that large download if it is of no use."""
    if needs.platform == "host" and not nvidia_node():
        raise Unavailable(Reason.NO_HARDWARE, _ABSENT)
    return _api(needs).requirements(needs)


def attach(context: Context, needs: Needs, environment: Environment, bench: Bench) -> Environment:
    return _api(needs).attach(context, needs, environment, bench)


def findings(context: Context) -> list[Finding]:
    if not (node := nvidia_node()):
        return [Finding("cuda", "absent", f"{_ABSENT}; the compile-only subjects need neither")]
    try:
        major = _toolkit_for(_listed_gpus()).major
    except Unavailable as failure:
        return [Finding("cuda", "absent", failure.summary)]
    return [Finding("cuda", "present", f"a GPU driver is at {node}; cells get CUDA {major}")]


def _api(needs: Needs) -> Api:
    """Another machine gets the older wheels, which suit the most drivers."""
    toolkit = _toolkit_for(_listed_gpus()) if needs.platform == "host" else _OLDEST
    return Api(binding=toolkit.wheels, inherited=_INHERITED)


@cache
def _listed_gpus() -> str:
    """A line for each GPU. Drivers before 510 do not know the field `compute_cap`."""
    tool = host.which("nvidia-smi") or "nvidia-smi"
    queries = ("--query-gpu=driver_version,compute_cap", "--query-gpu=driver_version")
    answers = (host.output_of([tool, query, "--format=csv,noheader"]) for query in queries)
    return next(filter(None, answers), "")


def _toolkit_for(listed: str) -> _Toolkit:
    """The newest toolkit that supports all the GPUs, or else the oldest if it supports one."""
    gpus = re.findall(r"(?m)^(\d+)\.[\d.]+(?:, (\d+\.\d+))?", listed)

    def supported(toolkit: _Toolkit) -> list[bool]:
        return [
            int(driver) >= toolkit.driver and float(capability or "inf") >= toolkit.capability
            for driver, capability in gpus
        ]

    if all(supported(_NEWEST)):
        return _NEWEST
    if any(supported(_OLDEST)):
        return _OLDEST
    driver, capability = gpus[0]
    raise Unavailable(
        Reason.NO_HARDWARE,
        f"CUDA needs driver {_OLDEST.driver} or later and compute capability "
        f"{_OLDEST.capability} or later; this machine has driver {driver}"
        + (f" and capability {capability}" if capability else ""),
    )
