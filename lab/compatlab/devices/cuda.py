"""CUDA, with the release of NVIDIA's wheels that suits the driver and the GPU."""

import re
from functools import cache
from typing import NamedTuple

from compatlab import host
from compatlab.devices.gpu import Gpu
from compatlab.model.availability import Capability, Unavailable
from compatlab.model.outcome import Needs
from compatlab.model.status import Reason
from compatlab.toolchains.site import Site


class _Toolkit(NamedTuple):
    """A major release of CUDA, with the oldest driver and compute capability that it supports."""

    major: int
    driver: int
    capability: float
    wheels: tuple[str, ...]


_NEWEST = _Toolkit(13, 580, 7.5, ("cuda-bindings>=13,<14", "nvidia-cuda-nvrtc>=13,<14"))
_OLDEST = _Toolkit(12, 525, 5.0, ("cuda-bindings>=12,<13", "nvidia-cuda-nvrtc-cu12"))


class Cuda(Gpu):
    inherited = ("CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER", "CUDA_HOME", "CUDA_PATH")

    def binding_for(self, site: Site, needs: Needs) -> tuple[str, ...]:
        return _toolkit_on(site).wheels

    def capabilities(self, name: str, here: Site) -> list[Capability]:
        try:
            major = _toolkit_on(here).major
        except Unavailable as failure:
            detail = f"{failure.summary}; the compile-only subjects need no GPU"
            return [Capability(name, "absent", detail)]
        return [Capability(name, "present", f"a GPU driver is installed; cells get CUDA {major}")]


def _toolkit_on(site: Site) -> _Toolkit:
    """Return the toolkit for a machine. Any but the host gets the one that suits most drivers."""
    if not site.info.nvidia:
        summary = f"needs an NVIDIA GPU and its driver, and {site.label} shows none"
        raise Unavailable(Reason.NO_HARDWARE, summary)
    return _toolkit_for(_listed_gpus()) if site.is_host else _OLDEST


@cache
def _listed_gpus() -> str:
    """Return a line for each GPU. Drivers before 510 do not know the field `compute_cap`."""
    tool = host.which("nvidia-smi") or "nvidia-smi"
    queries = ("--query-gpu=driver_version,compute_cap", "--query-gpu=driver_version")
    answers = (host.output_of([tool, query, "--format=csv,noheader"]) for query in queries)
    return next(filter(None, answers), "")


def _toolkit_for(listed: str) -> _Toolkit:
    """Return the newest toolkit if it supports all the GPUs, or the oldest if it supports one."""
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
