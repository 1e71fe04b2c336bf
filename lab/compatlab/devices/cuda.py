"""CUDA, through the machine's toolkit, or else NVIDIA's wheels that suit its driver and GPU."""

import os
import re
from functools import cache
from pathlib import Path
from typing import NamedTuple

from packaging.requirements import Requirement

from compatlab import host
from compatlab.devices.gpu import Gpu
from compatlab.model.availability import Capability, Unavailable
from compatlab.model.outcome import Needs
from compatlab.model.status import Reason
from compatlab.packages import layers
from compatlab.toolchains.python import existing
from compatlab.toolchains.site import Site


class _Toolkit(NamedTuple):
    """A major release of CUDA, with the oldest driver and compute capability that it supports."""

    major: int
    driver: int
    capability: float
    compiler: str
    """The wheel with its NVRTC."""

    @property
    def binding(self) -> str:
        return f"cuda-bindings>={self.major},<{self.major + 1}"


_NEWEST = _Toolkit(13, 580, 7.5, "nvidia-cuda-nvrtc>=13,<14")
_OLDEST = _Toolkit(12, 525, 5.0, "nvidia-cuda-nvrtc-cu12")
_USUAL_HOMES = ("/usr/local/cuda", "/opt/cuda")
_LIBRARIES = ("lib64", "lib", "lib/*-linux-gnu")


class Cuda(Gpu):
    inherited = ("CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER", "CUDA_HOME", "CUDA_PATH")
    plain_probe = "cuda_driver"

    def binding_for(self, site: Site, needs: Needs) -> tuple[str, ...]:
        """Of the releases that the driver can run, take the one that needs the fewest wheels."""
        newest, own = _toolkit_on(site), existing.of(site, needs)
        installed = _installed_toolkits() if site.is_host else {}
        choices = [
            (each.binding,) if each.major in installed else (each.binding, each.compiler)
            for each in (newest, _OLDEST)
        ]

        def lacking(wheels: tuple[str, ...]) -> int:
            return sum(not (own and layers.meets(own, Requirement(each))) for each in wheels)

        return min(choices, key=lacking)

    def variables_on(self, site: Site) -> dict[str, str]:
        """The binding looks for a toolkit's NVRTC in CUDA_HOME."""
        variables = super().variables_on(site)
        homes = list(_installed_toolkits().values()) if site.is_host else []
        is_named = variables.keys() & {"CUDA_HOME", "CUDA_PATH"}
        return variables | {"CUDA_HOME": str(homes[0])} if homes and not is_named else variables

    def capabilities(self, name: str, here: Site) -> list[Capability]:
        try:
            major = _toolkit_on(here).major
        except Unavailable as failure:
            detail = f"{failure.summary}; the compile-only subjects need no GPU"
            return [Capability(name, "absent", detail)]
        return [Capability(name, "present", f"a GPU driver is installed; cells get CUDA {major}")]


def _installed_toolkits() -> dict[int, Path]:
    """Return the folder of the host's toolkit, by each major release of NVRTC that it holds."""
    named = [os.environ[name] for name in ("CUDA_HOME", "CUDA_PATH") if os.environ.get(name)]
    nvcc = host.which("nvcc")
    usual = [*([Path(nvcc).resolve().parents[1]] if nvcc else []), *map(Path, _USUAL_HOMES)]
    for home in map(Path, named[:1]) if named else usual:
        found = (path for it in _LIBRARIES for path in home.glob(f"{it}/libnvrtc.so.[0-9][0-9]"))
        if majors := {int(each.suffix[1:]) for each in found}:
            return dict.fromkeys(majors, home)
    return {}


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
