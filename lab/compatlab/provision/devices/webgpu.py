"""WebGPU: the host's Vulkan or Metal, or else lavapipe."""

from compatlab.provision import machine
from compatlab.provision.context import Context
from compatlab.provision.devices.gpu import Api, SoftwareDriver, registered
from compatlab.provision.finding import Finding

_LOADER_VARIABLES = ("VK_DRIVER_FILES", "VK_ICD_FILENAMES", "VK_ADD_DRIVER_FILES")
_MANIFESTS = [f"{base}/vulkan/icd.d/*.json" for base in ("etc", "usr/share", "usr/local/share")]
_API = Api(
    binding=("wgpu",),
    inherited=(*_LOADER_VARIABLES, "__EGL_VENDOR_LIBRARY_FILENAMES"),
    software=SoftwareDriver(
        label="lavapipe",
        specs=("mesa-lavapipe", "libvulkan-loader"),
        adapters="llvmpipe",
        variable="VK_DRIVER_FILES",
        manifest="share/vulkan/icd.d/lvp_icd*.json",
    ),
)

requirements = _API.requirements
attach = _API.attach


def findings(context: Context) -> list[Finding]:
    on_mac = machine.system() == "macos"
    drivers = ["through Metal"] if on_mac else registered(_LOADER_VARIABLES, _MANIFESTS)
    return [_API.finding(context, "webgpu", drivers)]
