"""Where kernels run. To add a device, write a `Device` and list it in `DEVICES`."""

from compatlab.devices.base import Device
from compatlab.devices.cuda import Cuda
from compatlab.devices.metal import Metal
from compatlab.devices.opencl import OpenCl
from compatlab.devices.processor import Processor
from compatlab.devices.webgpu import WebGpu
from compatlab.model.availability import Capability
from compatlab.toolchains.site import Site

DEVICES: dict[str, Device] = {
    "interp": Processor(),
    "cpu": Processor(),
    "opencl": OpenCl(),
    "webgpu": WebGpu(),
    "cuda": Cuda(),
    "metal": Metal(),
}
"""By the value of the `device` axis."""


def capabilities(here: Site) -> list[Capability]:
    """Return the lines of `compatlab doctor` for every device."""
    return [line for name, device in DEVICES.items() for line in device.capabilities(name, here)]
