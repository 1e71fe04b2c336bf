"""OpenCL: the host's driver, or else PoCL."""

from compatlab import host
from compatlab.devices.gpu import Api, SoftwareDriver, registered
from compatlab.model.availability import Finding
from compatlab.packages.context import Context

_LOADER_VARIABLES = ("OCL_ICD_VENDORS", "OCL_ICD_FILENAMES", "OPENCL_VENDOR_PATH")
_API = Api(
    binding=("pyopencl",),
    inherited=(*_LOADER_VARIABLES, "CUDA_VISIBLE_DEVICES", "RUSTICL_ENABLE"),
    software=SoftwareDriver(
        label="PoCL",
        # It links each kernel, with the `ld` beside it or on PATH.
        specs=("pocl-cpu",) if host.which("ld") else ("pocl-cpu", "binutils"),
        adapters="portable computing|^cpu$",
        variable="OCL_ICD_VENDORS",
        manifest="etc/OpenCL/vendors",
    ),
)

requirements = _API.requirements
attach = _API.attach


def findings(context: Context) -> list[Finding]:
    drivers = registered(_LOADER_VARIABLES, ["etc/OpenCL/vendors/*.icd"])
    if host.system() == "macos":
        drivers = ["Apple's OpenCL"]
    return [_API.finding(context, "opencl", drivers)]
