"""OpenCL: the host's driver, or else PoCL."""

from compatlab.provision import machine
from compatlab.provision.context import Context
from compatlab.provision.devices.gpu import Api, SoftwareDriver, registered
from compatlab.provision.finding import Finding

_LOADER_VARIABLES = ("OCL_ICD_VENDORS", "OCL_ICD_FILENAMES", "OPENCL_VENDOR_PATH")
_API = Api(
    binding=("pyopencl",),
    inherited=(*_LOADER_VARIABLES, "CUDA_VISIBLE_DEVICES", "RUSTICL_ENABLE"),
    software=SoftwareDriver(
        label="PoCL",
        # It links each kernel, with the `ld` beside it or on PATH.
        specs=("pocl-cpu",) if machine.which("ld") else ("pocl-cpu", "binutils"),
        adapters="portable computing|^cpu$",
        variable="OCL_ICD_VENDORS",
        manifest="etc/OpenCL/vendors",
    ),
)

requirements = _API.requirements
attach = _API.attach


def findings(context: Context) -> list[Finding]:
    drivers = registered(_LOADER_VARIABLES, ["etc/OpenCL/vendors/*.icd"])
    if machine.system() == "macos":
        drivers = ["Apple's OpenCL"]
    return [_API.finding(context, "opencl", drivers)]
